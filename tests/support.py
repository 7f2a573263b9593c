import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.linear_model import LogisticRegression

from sgrl_dgl import GraphData, _dgl, graphs, load_graph, pipeline

needs_dgl = pytest.mark.skipif(not _dgl.installed(), reason="needs DGL")
dgl = _dgl.load("the tests") if _dgl.installed() else None
ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def require(available, what):
    """Skips a test that lacks a tool, except in CI, where nothing may go untested."""
    if not available and os.environ.get("SGRL_REQUIRE_TOOLS") == "1":
        pytest.fail(f"needs {what}")
    if not available:
        pytest.skip(f"needs {what}")


def logistic_regression(c, **arguments):
    penalty = {"alpha": 1 / c} if hasattr(LogisticRegression(), "alpha") else {"C": c}
    return LogisticRegression(**penalty, **arguments)


def small_graph(nodes=120, width=30, seed=0, density=0.2):
    """A graph with three planted classes, and counts as features."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % 3
    source = rng.integers(nodes, size=3 * nodes)
    target = (source + 3 * rng.integers(nodes // 3, size=3 * nodes)) % nodes
    rates = density * np.where(np.arange(width) % 3 == labels[:, None], 2, 0.5)
    graph = graphs.undirected_adjacency(nodes, source, target)
    features = sp.csr_array(rng.poisson(rates).astype(np.float32))
    return GraphData.from_arrays("small", graph, features, labels, [f"n{i}" for i in range(nodes)])


def begun(data, device="cpu", **chosen):
    """A model before any step, its trainer, and the graph on the device."""
    plan = pipeline.plan_training(data, chosen, torch.device(device))
    return *pipeline.start_training(plan), plan.graph


def replaced(data, **changes):
    """A copy with another `adjacency` or other `features`."""
    parts = {"adjacency": data.adjacency, "features": data.features} | changes
    return GraphData.from_arrays(data.name, **parts, labels=data.labels, node_ids=data.node_ids)


def edges_of(data):
    """{(id, id): weight}, with each pair in the nodes' order."""
    links, ids = sp.triu(data.adjacency).tocoo(), data.node_ids
    return {(ids[i], ids[j]): w for i, j, w in zip(links.row, links.col, links.data, strict=True)}


def load_and_encode(*sources, **options):
    """`load_graph` leaves a table's columns, and so their faults, until they are first used."""
    data = load_graph(*sources, **options)
    data.encode()
    return data
