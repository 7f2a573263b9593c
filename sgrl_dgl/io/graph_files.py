"""Files that hold a whole graph, with its nodes numbered from 0."""

import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import scipy.sparse as sp

from sgrl_dgl import _dgl, graphs
from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays
from sgrl_dgl.matrices import as_features, validated

DGL = (0xDD2E4FF046B4A13F).to_bytes(8, "little")
_TRIAL = """
import sys, sgrl_dgl, dgl
for graph in dgl.load_graphs(sys.argv[1])[0]:
    graph.is_homogeneous and (graph.edges(), dict(graph.ndata), dict(graph.edata))
"""


class WholeGraph(NamedTuple):
    nodes: int
    edges: tuple  # The sources, the targets and any weights.
    features: Any
    labels: Any


def read_benchmark_npz(path: Path, content: bytes, weighted: bool = True) -> WholeGraph:
    """The layout of gnn-benchmark (Shchur, Mumme, Bojchevski and Günnemann, 2018)."""
    with arrays.reading(path, "a graph in gnn-benchmark's .npz layout"):
        file = arrays.Archive(path, content)

        def csr(key: str) -> sp.csr_array:
            parts = tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
            return validated(sp.csr_array(parts, shape=file.shape(f"{key}_shape")), key)

        links = csr("adj").tocoo()
        if links.shape[0] != links.shape[1]:
            raise InputError(f"the adjacency must be square, got {links.shape}")
        links.eliminate_zeros()
        weight = links.data if weighted and (links.data != 1).any() else None
        features = file.get("attr_matrix")
        features = csr("attr") if "attr_data" in file else features
        labels = file.get("labels")
        return _checked(links.shape[0], (links.row, links.col, weight), features, labels)


def read_dgl_file(path: Path) -> WholeGraph:
    """A file written by `dgl.save_graphs`."""
    dgl = _dgl.load(f"reading {path}")
    # DGL's reader trusts the sizes in a file, and can abort its process, so another tries it first.
    command = [sys.executable, "-c", _TRIAL, str(path)]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace")
    with arrays.reading(path, "a file from dgl.save_graphs"):
        if trial.returncode != 0:
            raise ValueError(
                "DGL fails on it: "
                + trial.stderr.partition("Stack trace")[0].strip().rpartition("\n")[2][:200]
            )
        found = dgl.load_graphs(str(path))[0]
        if len(found) != 1:
            raise InputError(f"it holds {len(found)} graphs; save one, or join them with dgl.batch")
        graph = found[0]
        arrays.check_shape(path, (graph.num_nodes(),))
        edges, labels = graphs.edge_arrays(graph), graphs.node_data(graph, ("label", "labels", "y"))
        return _checked(graph.num_nodes(), edges, graphs.node_data(graph), labels)


def _checked(n: int, edges: tuple, features: Any, labels: Any) -> WholeGraph:
    features = None if features is None else as_features(features)
    for what, part in {"feature rows": features, "labels": labels}.items():
        if part is not None and part.shape[0] != n:
            raise InputError(f"there are {n} nodes, but {part.shape[0]} {what}")
    return WholeGraph(n, edges, features, labels)
