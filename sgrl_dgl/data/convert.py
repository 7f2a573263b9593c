"""From what users pass in Python to the matrix and the features that training takes."""

import dataclasses
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl import _dgl, graphs, memory
from sgrl_dgl.data import load
from sgrl_dgl.data.graph_data import GraphData, Timeline
from sgrl_dgl.data.sources import Sources
from sgrl_dgl.data.targets import TAGS
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.assembly import Part, Provenance
from sgrl_dgl.io.ids import IntegerIds, places
from sgrl_dgl.io.names import is_named_as_id
from sgrl_dgl.io.networks import is_networkx
from sgrl_dgl.io.node_features import NodeTable
from sgrl_dgl.io.nodes import ids_beside_row_numbers
from sgrl_dgl.io.table import Column, Table, as_text, listing
from sgrl_dgl.matrices import FeatureMatrix, as_features, from_torch, row_slices, to_dense
from sgrl_dgl.messages import arg
from sgrl_dgl.sides import Sides

MOST_NUMBERED = 50_000_000  # In a frame of edges, larger numbers can only be ids.


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that training may see, which excludes the labels."""

    matrix: sp.csr_array  # A: symmetric, without loops.
    features: FeatureMatrix | None
    feature_names: list[str] | None = None
    provenance: Provenance | None = None
    ids: pd.Index | None = None  # As the caller gave them, if the nodes have more than numbers.
    flow: np.ndarray | None = None  # As `graphs.flow` gives it.
    sides: Sides | None = None
    timeline: Timeline | None = None

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of nodes, undirected edges and features."""
        columns = 0 if self.features is None else self.features.shape[1]
        return self.matrix.shape[0], self.matrix.nnz // 2, columns

    def why_it_would_collapse(self) -> str | None:
        (n, edges, _), x = self.sizes, self.features
        if n > 1 and edges == 0:
            return "the graph has no edges"
        if n == 1 or x is None:
            return None
        first = to_dense(x[:1])
        differs = any((to_dense(x[rows]) != first).any() for rows in row_slices(x))
        return None if differs else f"all nodes have the same features; leave out {arg('features')}"

    def with_edges(self, matrix: sp.csr_array) -> "Inputs":
        """Nothing is left of the others, not even their direction."""
        return dataclasses.replace(self, matrix=matrix, flow=None, timeline=None)

    def encoded(self) -> "Inputs":
        """For training, with encoders fitted on any table. A model brings its own."""
        return load.encoded(self)


def as_inputs(graph: Any, features: Any = None, by_id: bool = False) -> Inputs:
    """Neither argument is changed. Without `features`, those that the graph carries are used.

    With `by_id`, whole numbers in a frame of edges are ids, unless a bare matrix makes them rows.
    """
    if isinstance(graph, GraphData) and isinstance(ids := graph.node_ids, IntegerIds):
        told = graph.feature_names, graph.provenance, pd.Index(ids.numbers), graph.flow, graph.sides
        return Inputs(graph.links, graph.features, *told)  # It was read in pieces, and is checked.
    if isinstance(graph, pd.DataFrame):
        if isinstance(features, pd.DataFrame):
            features = _indexed_by_id(
                features, as_text(pd.Index(graph.iloc[:, :2].stack().unique()))
            )
        if not _holds_numbers(graph, features, by_id):
            return _of_frames(graph, features)
    if isinstance(features, pd.Series):
        features = features.to_frame()
    is_frame = isinstance(features, pd.DataFrame)
    features = features if is_frame or features is None else as_features(features)
    inputs = of_graph(graph, None if features is None else features.shape[0])
    if (n := inputs.matrix.shape[0]) == 0:
        raise InputError("the graph has no nodes")
    if is_frame:
        return _with_frame(inputs, features)
    if features is not None:
        inputs = dataclasses.replace(inputs, features=features, feature_names=None, provenance=None)
    elif inputs.features is not None:
        inputs = dataclasses.replace(inputs, features=as_features(inputs.features))
    if inputs.provenance is not None and not inputs.provenance.describes(inputs.features):
        inputs = dataclasses.replace(inputs, provenance=None)
    if inputs.features is not None and inputs.features.shape[0] != n:
        raise InputError(
            f"the graph has {n} nodes, but the features {inputs.features.shape[0]} rows"
        )
    return inputs


def of_graph(graph: Any, rows: int | None) -> Inputs:
    """With the features that the graph carries, unchecked. An edge index has `rows` nodes."""
    if isinstance(graph, GraphData):
        x, ids = graph.features, pd.Index(graph.node_ids, dtype=object)
        x = graphs.node_data(graph.links) if x is None and _dgl.is_graph(graph.links) else x
        a, flow = graph.adjacency, graph.flow
        if flow is None or len(flow) != a.shape[0]:  # Its DGL graph may be its owner's.
            flow = graphs.flow_of(graph.links) if _dgl.is_graph(graph.links) else None
        told = (
            (graph.sides, graph.timeline)
            if sp.issparse(graph.links) or len(ids) == a.shape[0]
            else ()
        )
        return Inputs(a, x, graph.feature_names, graph.provenance, ids, flow, *told)
    if _dgl.is_graph(graph) or sp.issparse(graph):
        a, x = graphs.to_matrix(graph), None if sp.issparse(graph) else graphs.node_data(graph)
        return Inputs(a, x, flow=graphs.flow_of(graph))
    if is_networkx(graph):
        return _of_networkx(graph, warn=rows is None)
    if hasattr(graph, "edge_types"):
        raise InputError("a graph must have one type of node; call to_homogeneous() on this one")
    if hasattr(graph, "edge_index") and hasattr(graph, "num_nodes"):  # PyG's Data
        weight = getattr(graph, "edge_weight", None)
        unused = [
            name for name in ("edge_attr", "weight") if getattr(graph, name, None) is not None
        ]
        if weight is None and unused:
            warnings.warn(f"{unused[0]} is not used; weights go into edge_weight", stacklevel=4)
        inputs = _of_edge_index(graph.edge_index, graph.num_nodes, weight)
        return dataclasses.replace(inputs, features=getattr(graph, "x", None))
    return _of_edge_index(graph, rows, None)


def _holds_numbers(edges: pd.DataFrame, features: Any, by_id: bool) -> bool:
    """Whether it is an edge index, in which node i is row i of the features and of the result."""
    if 2 not in edges.shape or any(dtype.kind not in "iu" for dtype in edges.dtypes) or edges.empty:
        return False
    if edges.shape[1] != 2 and not edges.columns.equals(pd.RangeIndex(edges.shape[1])):
        return False
    low, high = edges.min().min(), edges.max().max()
    if isinstance(features, pd.DataFrame | pd.Series):
        index = features.index
        is_foreign = index.dtype.kind in "iu" and set(index) != set(range(len(index)))
        return low >= 0 and high < len(index) and not is_foreign
    if features is None and low >= 0 and high < MOST_NUMBERED and not by_id:
        if (used := len(pd.unique(edges.to_numpy().ravel()))) < high / 2:
            said = (
                f"row i of the result is node i, though only {used:,} of 0 to {high:,} have edges"
            )
            warnings.warn(f"{said}; for ids, use load_graph or set_output", stacklevel=4)
        return True
    return features is not None and not isinstance(features, Mapping)


def _of_frames(edges: pd.DataFrame, features: Any) -> Inputs:
    """As `load_graph` reads them, but under the ids' own types."""
    is_tabular = isinstance(features, pd.DataFrame | pd.Series | Mapping | None)
    data = load.joined(Sources(edges, features if is_tabular else as_features(features)))
    ids = pd.Index(data.node_ids, dtype=object)
    ends = [edges.iloc[:, i] for i in range(edges.shape[1])]
    ends += [features.index] if isinstance(features, pd.DataFrame | pd.Series) else []
    original = ids.to_numpy().copy()
    for values in (pd.Index(end.unique()) for end in reversed(ends) if end.dtype.kind in "iuO"):
        found = ids.get_indexer(as_text(values))
        original[found[found >= 0]] = values.to_flat_index().to_numpy(object)[found >= 0]
    return Inputs(
        data.adjacency,
        None,
        None,
        data.provenance,
        pd.Index(original, tupleize_cols=False).infer_objects(),
        data.flow,
        data.sides,
    )


def _of_networkx(graph: Any, warn: bool) -> Inputs:
    nodes = list(graph)
    if set(nodes) == set(range(len(nodes))):
        nodes.sort()
    if warn and (keys := dict.fromkeys(key for _, own in graph.nodes(data=True) for key in own)):
        said = f"the nodes' attributes ({listing(list(map(repr, keys)))}) are not used"
        warnings.warn(f"{said}; load_graph(graph) makes features of them", stacklevel=5)
    number = {node: i for i, node in enumerate(nodes)}
    edges = [(number[u], number[v], w) for u, v, w in graph.edges(data="weight")]
    ends = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2).T
    weight = None
    if any(w is not None for *_, w in edges):
        try:
            weight = np.array([1 if w is None else float(w) for *_, w in edges])
        except (TypeError, ValueError) as error:
            raise InputError(f"an edge's weight must be a number: {error}") from error
        if not graph.is_directed():  # Parallel edges then add up, whichever way they are listed.
            ends = np.sort(ends, axis=0)
    matrix = graphs.undirected(len(nodes), ends[0], ends[1], weight)
    flow = graphs.flow(len(nodes), ends[0], ends[1]) if graph.is_directed() else None
    return Inputs(matrix, None, ids=pd.Index(nodes, tupleize_cols=False), flow=flow)


def _of_edge_index(edges: Any, nodes: int | None, weight: Any) -> Inputs:
    try:
        ends = np.asarray(from_torch(edges))
    except ValueError:  # Rows of different lengths.
        ends = np.asarray(edges, object)
    if ends.ndim != 2 or 2 not in ends.shape or (ends.dtype.kind not in "iu" and ends.size):
        raise InputError(
            "a graph must be a GraphData, a frame of edges, a DGL or NetworkX graph, a PyG Data, a "
            f"SciPy sparse matrix, or node numbers of shape [2, E]; got {type(edges).__name__} of "
            f"{ends.dtype} and shape {list(ends.shape)}. For files, use load_graph"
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
    if weight is not None and (len(weight) != ends.shape[1] or weight.dtype.kind not in "buif"):
        raise InputError(
            f"there are {ends.shape[1]} edges, but {len(weight)} weights of {weight.dtype}"
        )
    ends = ends.astype(np.int32, copy=False)
    matrix = graphs.undirected(nodes, ends[0], ends[1], weight)
    return Inputs(matrix, None, flow=graphs.flow(nodes, ends[0], ends[1]))


def _with_frame(graph: Inputs, frame: pd.DataFrame) -> Inputs:
    """Its rows are joined to the nodes by its index."""
    n = graph.matrix.shape[0]
    if graph.ids is None and len(frame) != n:
        raise InputError(f"the graph has {n} nodes, but the features {len(frame)} rows")
    if len(set(map(str, frame.columns))) < frame.shape[1]:
        raise InputError("the features' columns must have distinct names")
    if graph.ids is not None:
        frame = _indexed_by_id(frame, as_text(graph.ids))
    else:
        # Such a graph's nodes are 0 to N-1, so only a column of just those can hold its ids.
        for name in frame.columns:
            is_candidate = is_named_as_id(str(name)) and frame.index.name is None
            if is_candidate and np.array_equal(frame[name].sort_values(), np.arange(n)):
                frame = frame.set_index(name)
    nodes = places(frame.index, graph.ids, n, "features")
    source = NodeTable(nodes, Table.of_frame(Path("features"), frame))
    provenance = Provenance(n, [Part(source, nodes, n - len(nodes))], in_order=True)
    ids = frame.index[np.argsort(nodes)] if graph.ids is None else graph.ids
    return dataclasses.replace(
        graph, features=None, feature_names=None, provenance=provenance, ids=ids
    )


def _indexed_by_id(frame: pd.DataFrame, node_ids: pd.Index) -> pd.DataFrame:
    """Return the frame indexed by its column of ids, if its own index only numbers the rows."""
    if frame.index.name is not None or frame.index.dtype.kind not in "iu" or frame.shape[1] < 2:
        return frame
    table = Table.of_frame(Path("features"), frame)
    index = Column.of(frame.index, "index")
    table = dataclasses.replace(table, columns=[index, *table.columns])
    cure = "say which with set_index, or name the index with rename_axis"
    found = ids_beside_row_numbers(table, index, node_ids.unique(), cure)
    return (
        frame if found is None else frame.set_index(frame.columns[table.columns.index(found) - 1])
    )


def labels_of(labels: Any, ids: pd.Index | None, nodes: int, task: str | None = None) -> Any:
    """A Series or a frame is joined by its index. A node that it lacks has no label."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if not isinstance(labels, pd.Series | pd.DataFrame):
        return labels
    if task == TAGS and isinstance(labels, pd.Series) and labels.index.has_duplicates:
        labels = labels.groupby(level=0, sort=False).agg(list)
    rows = places(labels.index, ids, nodes, "labels")
    if ids is None and len(rows) == nodes and (rows != np.arange(nodes)).any():
        said = "the labels are joined to the row numbers by their index"
        warnings.warn(f"{said}; pass an array to take them in order", stacklevel=3)
    joined = np.full((nodes, *labels.shape[1:]), None, object)
    joined[rows] = labels.to_numpy(object, na_value=None)
    return joined if joined.ndim == 1 else pd.DataFrame(joined, columns=labels.columns)


def ids_of(embeddings: Any) -> pd.Index | None:
    """A frame's index, unless that only numbers its rows."""
    is_frame = isinstance(embeddings, pd.DataFrame)
    return (
        embeddings.index
        if is_frame and not embeddings.index.equals(pd.RangeIndex(len(embeddings)))
        else None
    )
