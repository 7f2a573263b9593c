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
from sgrl_dgl.distributed import Group
from sgrl_dgl.distributed.launch import join_ranks
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.preprocessing import NoPreprocessing
from sgrl_dgl.nn.batch import SampledBatch
from sgrl_dgl.nn.seeding import CPU, seeded
from sgrl_dgl.training.loop import Trainer
from sgrl_dgl.training.sampling import NeighbourSampler, SampledBatches
from tests.support import begun

DOUBLE = torch.empty(0, dtype=torch.float64)
_rng = np.random.default_rng(0)
_ends = np.hstack([_rng.integers(110, size=(2, 300)), [np.zeros(60, int), np.arange(60)]])
A = graphs.undirected_adjacency(120, *_ends, _rng.uniform(0.5, 2, 360))
X = {
    "dense": _rng.normal(size=(120, 30)),
    "sparse": sp.random_array((120, 30), density=0.03, format="csr", rng=0),
}


def make(recipe="paper", **chosen):
    """The networks that `SGRL` would build for 30 preprocessed features, and their settings."""
    width = 8 if recipe == "paper" else 192  # Enough for every view.
    chosen |= {"recipe": recipe, "hidden_dim": width, "batch_size": 7, "fanout": -1}
    features = X["dense"] if recipe == "paper" else X["dense"][:, :29]  # It adds a constant one.
    model, _, _ = begun(GraphData.from_arrays("weighted", A, features), **chosen)
    assert recipe == "paper" or model.method.own is not None
    return model.method.double(), model.settings


def sampled(settings, nodes, x):
    """The batch of these nodes, and the numbers of its input nodes."""
    blocks, inputs = NeighbourSampler(HostGraph(A), DOUBLE).sample_blocks(nodes, settings.fanout, 0)
    return SampledBatch.from_blocks(
        blocks, x[inputs], nodes, settings.layers, settings.hops
    ), inputs


def gradients(method, losses):
    method.zero_grad()
    sum(losses.values()).backward()
    grads = {name: parameter.grad.clone() for name, parameter in method.named_parameters()}
    return {name: loss.detach() for name, loss in losses.items()} | grads


def sampled_batches(method, settings, group):
    """This rank's part of each batch of 7 nodes. Every rank holds the whole graph."""
    graph = HostGraph(A)
    graph.group = group
    sampler = NeighbourSampler(graph, DOUBLE)
    return SampledBatches(type(method), settings, sampler, X["dense"], NoPreprocessing(30))


def first_step(recipe, group):
    method, settings = make(recipe)
    batches = sampled_batches(method, settings, group)
    trainer = Trainer(method, batches, settings, parallelise=group.data_parallel)
    with seeded(CPU, 0):
        return gradients(method, trainer.compute_losses(batches.batch(0, 0)))


def first_step_in_threads(recipe, ranks):
    """The same parts in one process, where plain autograd sees every average across them."""
    method, settings = make(recipe)
    groups = [type("Member", (Group,), {"rank": i, "world_size": ranks})() for i in range(ranks)]
    batches = [sampled_batches(method, settings, group).batch(0, 0) for group in groups]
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
    with join_ranks("cpu", {}) as ranks:
        found = {recipe: first_step(recipe, ranks) for recipe in ("paper", "fast")}
        torch.save(found, f"{sys.argv[1]}{ranks.rank}")
