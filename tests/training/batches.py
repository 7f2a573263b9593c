"""Float64 models and batches, on a weighted graph with a hub and isolated nodes.

Under torchrun, `-m tests.training.batches FILE` saves the gradients of a batch that ranks share.
"""

import sys

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs
from sgrl_dgl.features.structure import Unchanged
from sgrl_dgl.methods.fast_format_1 import BlendModel
from sgrl_dgl.nn import Encoder, Predictor, SGRLModel
from sgrl_dgl.nn.batch import SampledBatch
from sgrl_dgl.training import distributed, recipes
from sgrl_dgl.training.sampling import SampledBatches, Sampler

DOUBLE = torch.empty(0, dtype=torch.float64)
_rng = np.random.default_rng(0)
_ends = np.hstack([_rng.integers(110, size=(2, 300)), [np.zeros(60, int), np.arange(60)]])
A = graphs.undirected(120, *_ends, _rng.uniform(0.5, 2, 360))
X = {
    "dense": _rng.normal(size=(120, 30)),
    "sparse": sp.random_array((120, 30), density=0.03, format="csr", rng=0),
}


def make(recipe="paper", reach=1, **chosen):
    """The fast recipe is that of format 1, whose steps draw no walks and so can be compared."""
    chosen |= {"recipe": recipe, "hidden_dim": 8, "batch_size": 7, "fanout": -1}
    settings = recipes.resolve(chosen, (120, A.nnz // 2, 30), retired=True)
    torch.manual_seed(0)
    online, target = (Encoder(30, 8, settings.layers, settings.encoder) for _ in range(2))
    if recipe == "paper":
        return SGRLModel(online, target, Predictor(8, 8)).double(), settings
    return BlendModel(online, target, torch.nn.Identity(), 0.9, 0.5, reach).double(), settings


def sampled(settings, nodes, x):
    blocks, inputs = Sampler(A, DOUBLE).blocks(nodes, settings.fanout, 0)
    return SampledBatch.of_blocks(blocks, x[inputs], nodes, settings.layers, settings.hops)


def gradients(method, losses):
    method.zero_grad()
    sum(losses.values()).backward()
    grads = {name: parameter.grad.clone() for name, parameter in method.named_parameters()}
    return {name: loss.detach() for name, loss in losses.items()} | grads


def first_steps(ranks):
    """Of either recipe, on a batch of 7 nodes."""
    found = {}
    for recipe in "paper", "fast":
        method, settings = make(recipe, reach=2)
        batch = SampledBatches(
            Sampler(A, DOUBLE), X["dense"], Unchanged(30), settings, ranks.rank, ranks.count
        )(0, 0)
        losses = distributed.averaged_losses(method, ranks)
        found[recipe] = gradients(method, losses(batch))
    return found, batch.share


if __name__ == "__main__":
    with distributed.joined({"device": "cpu"}) as ranks:
        torch.save(first_steps(ranks), f"{sys.argv[1]}{ranks.rank}")
