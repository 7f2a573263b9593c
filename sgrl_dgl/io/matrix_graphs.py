"""Files that hold a graph as arrays: .npz layouts, Matrix Market, MATLAB's and DGL's."""

import io
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from sgrl_dgl import _dgl, graphs
from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays
from sgrl_dgl.io.edges import Edges, edges_of_matrix
from sgrl_dgl.io.files import File, reading
from sgrl_dgl.io.ids import numbered
from sgrl_dgl.io.table import Column, listing
from sgrl_dgl.matrices import as_features, checked_csr, from_torch
from sgrl_dgl.messages import note

DGL = (0xDD2E4FF046B4A13F).to_bytes(8, "little")
_TRIAL = """
import sys, sgrl_dgl, dgl
for graph in dgl.load_graphs(sys.argv[1])[0]:
    graph.is_homogeneous and (graph.edges(), dict(graph.ndata), dict(graph.edata))
"""
# The usual names of a graph's parts, in lower case.
_MATRIX = ("network", "adj", "adjacency", "adj_matrix", "a", "w", "net", "homo")
_FEATURES = ("node_features", "attr_matrix", "attributes", "attrb", "features", "feature", "x")
_LABELS = ("node_labels", "labels", "label", "group", "gnd", "y")


@dataclass
class MatrixGraph:
    """The rows of its features and labels are its nodes, in order."""

    edges: Edges
    features: Any = None
    labels: Any = None

    def __post_init__(self) -> None:
        n = len(self.edges.source.values)
        self.features = None if self.features is None else as_features(self.features)
        for what, part in {"feature rows": self.features, "labels": self.labels}.items():
            if part is not None and (part.shape[0] != n or self.edges.kinds):
                raise InputError(f"there are {n} nodes, but {part.shape[0]} {what}")


def read_npz(archive: arrays.Archive) -> MatrixGraph:
    """The layout of gnn-benchmark (Shchur et al., 2018), or that of Platonov et al., 2023."""

    def csr(key: str) -> sp.csr_array:
        parts = tuple(archive[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
        return checked_csr(sp.csr_array(parts, shape=archive.shape(f"{key}_shape")), key)

    features, labels = (
        next((archive[k] for k in keys if k in archive), None) for keys in (_FEATURES, _LABELS)
    )
    features = csr("attr") if "attr_data" in archive else features
    if "adj_data" in archive:
        return MatrixGraph(edges_of_matrix(csr("adj")), features, labels)
    if not (key := next((key for key in ("edges", "edge_index") if key in archive), None)):
        raise InputError(
            f"it is an archive of {listing(list(archive.members))}; expected a sparse matrix, a "
            "graph's `edges` or `adj_data`, or a single file. Unpack it, and name one"
        )
    ends = archive[key] if key == "edges" and archive[key].shape[1] == 2 else archive[key].T
    nodes = max(
        [ends.max() + 1, *(part.shape[0] for part in (features, labels) if part is not None)]
    )
    if ends.shape[1] != 2 or ends.dtype.kind not in "iu" or ends.min() < 0:
        raise InputError(f"`{key}` must be pairs of node numbers, from 0")
    return MatrixGraph(_numbered(archive.path, nodes, *ends.T), features, labels)


def _numbered(
    path: Path, nodes: int, source: np.ndarray, target: np.ndarray, weight: Any = None
) -> Edges:
    arrays.check_shape(path, (nodes,))
    ids = np.array(numbered(nodes), object)
    return Edges(Column(source, ids), Column(target, ids), weight)


def read_matrix_market(file: File) -> MatrixGraph:
    """Its nodes are numbered from 1, as in the file."""
    content = b"%%MatrixMarket" + file.text.lstrip("% \n")[len("MatrixMarket") :].encode()
    with reading(file.path, "a Matrix Market file"):
        rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
        arrays.check_shape(file.path, (rows, columns))
        if entries > len(content):
            raise ValueError(f"it declares {entries:,} entries")
        return MatrixGraph(edges_of_matrix(scipy.io.mmread(io.BytesIO(content)), first=1))


def read_mat(file: File) -> MatrixGraph:
    with reading(file.path, "a MATLAB file with a graph"):
        for _, shape, _ in scipy.io.whosmat(io.BytesIO(file.content)):
            arrays.check_shape(file.path, shape)
        held = scipy.io.loadmat(io.BytesIO(file.content), simplify_cells=True)
        held = held["Problem"] if isinstance(held.get("Problem"), dict) else held  # SuiteSparse's
        parts = {
            k.lower(): v
            for k, v in held.items()
            if getattr(v, "ndim", 0) and v.dtype.kind in "buif"
        }
        square = [
            k
            for k, v in parts.items()
            if v.ndim == 2 and (v.shape[0] == v.shape[1] or len(parts) == 1)
        ]
        if len(found := [name for name in _MATRIX if name in square][:1] or square) != 1:
            raise InputError(
                f"can't tell which of {listing(list(parts))} is the adjacency; name it A"
            )
        edges = edges_of_matrix(parts.pop(found[0]))
        x, y = (
            next((parts.pop(k) for k in keys if k in parts), None) for keys in (_FEATURES, _LABELS)
        )
        note(
            f"{file.path.name}: edges from {found[0]!r}"
            + f"; not used: {listing(list(parts))}" * bool(parts)
        )
        if y is not None and y.ndim == 2:  # A column for each class.
            marks = (y.toarray() if sp.issparse(y) else y) != 0
            y = np.where(marks.any(axis=1), marks.argmax(axis=1), -1)
            if marks.sum(axis=1).max() > 1:
                note(
                    f"{file.path.name}: its labels are not used, since nodes have several",
                    repair=True,
                )
                y = None
        return MatrixGraph(edges, x, y)


def read_dgl(path: Path) -> MatrixGraph:
    """A file written by `dgl.save_graphs`."""
    dgl = _dgl.load(f"reading {path}")
    # DGL's reader trusts the sizes in a file, and can abort its process, so another tries it first.
    command = [sys.executable, "-c", _TRIAL, str(path)]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace")
    with reading(path, "a file from dgl.save_graphs"):
        if trial.returncode != 0:
            said = trial.stderr.partition("Stack trace")[0].strip().rpartition("\n")[2]
            raise ValueError(f"DGL fails on it: {said}")
        found = dgl.load_graphs(str(path))[0]
        if len(found) != 1:
            raise InputError(f"it holds {len(found)} graphs; save one, or join them with dgl.batch")
        ends, labels = graphs.edge_arrays(found[0]), graphs.node_data(found[0], _LABELS)
        edges = _numbered(path, found[0].num_nodes(), *ends)
        return MatrixGraph(edges, graphs.node_data(found[0]), from_torch(labels))
