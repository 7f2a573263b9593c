"""From what users pass in Python to the matrix and the features that training takes."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl import _dgl, graphs, memory
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.errors import InputError
from sgrl_dgl.io.named import NamedFeatures, Provenance, numbered
from sgrl_dgl.io.tables.features import read_wide
from sgrl_dgl.io.tables.parse import column_of
from sgrl_dgl.io.tables.table import Column, Table
from sgrl_dgl.matrices import FeatureMatrix, as_features, from_torch


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that training may see, which excludes the labels."""

    matrix: sp.csr_array  # A: symmetric, without loops.
    features: FeatureMatrix | None
    feature_names: list[str] | None = None
    provenance: Provenance | None = None

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of nodes, undirected edges and features."""
        columns = 0 if self.features is None else self.features.shape[1]
        return self.matrix.shape[0], self.matrix.nnz // 2, columns


def as_inputs(graph: Any, features: Any = None) -> Inputs:
    """Neither argument is changed. Without `features`, those that the graph carries are used."""
    if isinstance(graph, GraphData) and features is None and graph.features is not None:
        own = as_inputs(graph, graph.features)
        return Inputs(own.matrix, own.features, graph.feature_names, graph.provenance)
    if not isinstance(features, pd.DataFrame | None):
        features = as_features(features)
    matrix, node_ids, carried = parts_of(graph, None if features is None else features.shape[0])
    if matrix.shape[0] == 0:
        raise InputError("the graph has no nodes")
    if isinstance(features, pd.DataFrame):
        return Inputs(matrix, *_frame(features, node_ids, matrix.shape[0]))
    if features is None and carried is not None:
        features = as_features(carried)
    if features is not None:
        _check_rows(features.shape[0], matrix.shape[0])
    return Inputs(matrix, features)


def _check_rows(rows: int, nodes: int) -> None:
    if rows != nodes:
        raise InputError(f"the graph has {nodes} nodes, but the features {rows} rows")


def parts_of(graph: Any, rows: int | None) -> tuple[sp.csr_array, list[str] | None, Any]:
    """The matrix, the nodes' ids if they have any, and the features that came with the graph."""
    if isinstance(graph, GraphData):
        carried = graphs.node_data(graph.links) if _dgl.is_graph(graph.links) else None
        return graph.adjacency, graph.node_ids, carried
    if _dgl.is_graph(graph):
        return graphs.to_matrix(graph), None, graphs.node_data(graph)
    if sp.issparse(graph):
        return graphs.to_matrix(graph), None, None
    if "networkx" in sys.modules and isinstance(graph, sys.modules["networkx"].Graph):
        return *_networkx(graph), None
    if hasattr(graph, "edge_index") and hasattr(graph, "num_nodes"):  # PyG's Data
        weight, x = getattr(graph, "edge_weight", None), getattr(graph, "x", None)
        return _edge_index(graph.edge_index, graph.num_nodes, weight), None, x
    return _edge_index(graph, rows, None), None, None


def _networkx(graph: Any) -> tuple[sp.csr_array, list[str]]:
    nodes = list(graph)
    if set(nodes) == set(range(len(nodes))):
        nodes.sort()
    number = {node: i for i, node in enumerate(nodes)}
    edges = [(number[u], number[v], w) for u, v, w in graph.edges(data="weight")]
    ends = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2).T
    weight = None
    if any(w is not None for *_, w in edges):
        weight = np.array([1 if w is None else w for *_, w in edges], np.float64)
        if not graph.is_directed():  # Parallel edges then add up, whichever way they are listed.
            ends = np.sort(ends, axis=0)
    return graphs.undirected(len(nodes), ends[0], ends[1], weight), [str(node) for node in nodes]


def _edge_index(edges: Any, nodes: int | None, weight: Any) -> sp.csr_array:
    ends = np.asarray(from_torch(edges))
    if ends.ndim != 2 or 2 not in ends.shape or (ends.dtype.kind not in "iu" and ends.size):
        raise InputError(
            "a graph must be a GraphData, a DGL or NetworkX graph, a PyG Data, a SciPy sparse "
            f"matrix, or node numbers of shape [2, E]; got {type(edges).__name__} of {ends.dtype} "
            f"and shape {list(ends.shape)}. For files, or ids that are text, use load_graph"
        )
    ends = ends if ends.shape[0] == 2 else ends.T
    nodes = int(ends.max(initial=0)) + 1 if nodes is None else nodes
    if ends.size and (ends.min() < 0 or ends.max() >= nodes):
        raise InputError(
            f"the edges name nodes from {ends.min()} to {ends.max()}, but there are {nodes} nodes, "
            "numbered from 0"
        )
    memory.require(100 * nodes, f"a graph of {nodes:,} nodes", "number them from 0, without gaps")
    weight = None if weight is None else np.ravel(from_torch(weight))
    if weight is not None and len(weight) != ends.shape[1]:
        raise InputError(f"there are {ends.shape[1]} edges, but {len(weight)} weights")
    return graphs.undirected(nodes, ends[0], ends[1], weight)


def _frame(
    frame: pd.DataFrame, node_ids: list[str] | None, n: int
) -> tuple[FeatureMatrix, list[str], Provenance]:
    """Rows are joined by index where it holds the nodes' ids, and are otherwise taken in order."""
    nodes = pd.Index(node_ids or numbered(n), dtype=object)
    ids, names = np.array([str(i) for i in frame.index], object), [str(c) for c in frame.columns]
    strangers = ids[nodes.get_indexer(ids) < 0] if nodes.is_unique else ids
    if len(strangers):
        if node_ids is not None and not frame.index.equals(pd.RangeIndex(len(frame))):
            raise InputError(
                f"the features' index has {strangers[0]!r}, which is not a node of the graph; "
                f"drop that row"
            )
        _check_rows(len(frame), n)
        nodes = pd.Index(ids := np.array(numbered(n), object), dtype=object)
    elif node_ids is None:
        _check_rows(len(frame), n)
    for what, given in {"index": pd.Index(ids), "columns": pd.Index(names)}.items():
        if given.has_duplicates or given.empty:
            raise InputError(f"the features' {what} must be distinct, and not empty")

    if all(dtype.kind in "buif" for dtype in frame.dtypes):
        values = frame.to_numpy(np.float64, na_value=np.nan)
        as_features(np.where(np.isnan(values), 0, values))
        named = NamedFeatures(ids, names, values, [], sp.csr_array((len(ids), 0)))
    else:
        columns = [column_of(frame.iloc[:, i], name) for i, name in enumerate(names)]
        index = Column.of_text(ids, "index")
        table = Table(Path("features"), [index, *columns], np.arange(len(ids)), None)
        named = read_wide(table, table.columns[0], columns)
    return named.joined(nodes, sort=False)
