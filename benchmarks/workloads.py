"""The paper's graphs where their files are present, and generated ones of their sizes otherwise."""

import functools
import os
from pathlib import Path

import numpy as np
import pooch
import scipy.sparse as sp

from sgrl_dgl import graphs, load_dataset
from sgrl_dgl.data.datasets import FILES

# Nodes, undirected edges, features, and features present in a node.
SIZES = {
    "photo": (7_650, 119_081, 745, 259),
    "computers": (13_752, 245_861, 767, 267),
    "cs": (18_333, 81_894, 6_805, 60),
    "physics": (34_493, 247_962, 8_415, 33),
}


def is_real(name):
    folder = Path(os.environ.get("SGRL_DATA_DIR") or pooch.os_cache("sgrl_dgl"))
    return (folder / FILES[name].name).is_file()


def label(name):
    return name if is_real(name) else f"{name}-sized (generated)"


@functools.cache
def inputs(name):
    """The matrix A and the raw features. Nothing is downloaded."""
    if is_real(name):
        real = load_dataset(name)
        return real.adjacency, real.features
    nodes, edges, features, present = SIZES[name]
    rng = np.random.default_rng(0)
    x = sp.random_array((nodes, features), density=present / features, format="csr", rng=rng)
    return power_law_graph(nodes, edges), x


def power_law_graph(nodes, edges):
    """A Chung-Lu graph with exponent 2.5. It has hubs, and no communities for a cache
    to exploit."""
    rng = np.random.default_rng(0)
    weights = rng.permutation((np.arange(nodes) + 5.0) ** (-2 / 3))
    return graphs.undirected_adjacency(
        nodes, *rng.choice(nodes, (2, edges), p=weights / weights.sum())
    )
