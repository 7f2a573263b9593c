"""Float64 models and batches, on a weighted graph with a hub and isolated nodes.

Under torchrun, `-m tests.training.batches FILE` saves the gradients of a batch that ranks share.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import GraphData, graphs
from sgrl_dgl.features.structure import Unchanged
from sgrl_dgl.nn.batch import SampledBatch
from sgrl_dgl.nn.draws import CPU, seeded
from sgrl_dgl.training import distributed
from sgrl_dgl.training.sampling import SampledBatches, Sampler
from tests.support import begun

DOUBLE = torch.empty(0, dtype=torch.float64)
_rng = np.random.default_rng(0)
_ends = np.hstack([_rng.integers(110, size=(2, 300)), [np.zeros(60, int), np.arange(60)]])
A = graphs.undirected(120, *_ends, _rng.uniform(0.5, 2, 360))
X = {
    "dense": _rng.normal(size=(120, 30)),
    "sparse": sp.random_array((120, 30), density=0.03, format="csr", rng=0),
}


def make(recipe="paper", **chosen):
    """The networks that `SGRL` would build for 30 preprocessed features, and their settings."""
    width = 8 if recipe == "paper" else 192  # Enough for every view.
    chosen |= {"recipe": recipe, "hidden_dim": width, "batch_size": 7, "fanout": -1}
    features = X["dense"] if recipe == "paper" else X["dense"][:, :29]  # It adds a constant one.
    model, _, _ = begun(GraphData("weighted", A, features), **chosen)
    assert recipe == "paper" or model.method.own is not None
    return model.method.double(), model.settings


def sampled(settings, nodes, x):
    """The batch of these nodes, and the numbers of its input nodes."""
    blocks, inputs = Sampler(A, DOUBLE).blocks(nodes, settings.fanout, 0)
    return SampledBatch.of_blocks(blocks, x[inputs], nodes, settings.layers, settings.hops), inputs


def gradients(method, losses):
    method.zero_grad()
    sum(losses.values()).backward()
    grads = {name: parameter.grad.clone() for name, parameter in method.named_parameters()}
    return {name: loss.detach() for name, loss in losses.items()} | grads


def first_batch(settings, rank, ranks):
    sampler = Sampler(A, DOUBLE)
    return SampledBatches(sampler, X["dense"], Unchanged(30), settings, rank, ranks)(0, 0)


def first_step(recipe, ranks):
    """On this rank's part of a batch of 7 nodes."""
    method, settings = make(recipe)
    batch = first_batch(settings, ranks.rank, ranks.count)
    losses = distributed.averaged_losses(method, ranks)
    with seeded(CPU, 0):
        return gradients(method, losses(batch))


def first_step_in_threads(recipe, ranks):
    """The same parts in one process, where plain autograd sees every average across them."""
    method, settings = make(recipe)
    batches = [first_batch(settings, rank, ranks) for rank in range(ranks)]
    parts, barrier = [None] * ranks, threading.Barrier(ranks, timeout=60)

    def losses(rank):
        def average(mean):
            parts[rank] = mean * len(batches[rank].nodes) / 7
            barrier.wait()
            total = sum(parts)
            barrier.wait()
            return total

        vars(batches[rank])["average"] = average
        with seeded(CPU, 0):
            return method.loss(batches[rank])

    with ThreadPoolExecutor(ranks) as pool:
        first, *_ = pool.map(losses, range(ranks))
    return gradients(method, first)


if __name__ == "__main__":
    with distributed.joined({"device": "cpu"}) as ranks:
        found = {recipe: first_step(recipe, ranks) for recipe in ("paper", "fast")}
        torch.save(found, f"{sys.argv[1]}{ranks.rank}")
