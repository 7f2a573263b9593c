"""`load_graph`: a user's own files and frames, joined by id."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from sgrl_dgl.data import targets
from sgrl_dgl.data.builder import EdgeChunk, EdgeSet, Timeline, build_edges
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.data.kinds import NO_KIND
from sgrl_dgl.data.node_sources import KindIds, KindLabels, NodeSources
from sgrl_dgl.data.sources import FilePath, Sources, read_graph
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.raw import FeatureArray, FeatureTables, KindFeatures
from sgrl_dgl.io.edge_list import Edges
from sgrl_dgl.io.ids import note_lookalikes, positions_in, sorted_ids, union
from sgrl_dgl.io.node_features import NodeFeatures, NodeMatrix
from sgrl_dgl.io.table import ColumnChoice
from sgrl_dgl.messages import arg, collect_notes, note
from sgrl_dgl.sides import Sides

if TYPE_CHECKING:
    import networkx as nx

Tabular: TypeAlias = FilePath | pd.DataFrame | pd.Series


def load_graph(
    edges: "FilePath | pd.DataFrame | nx.Graph | Sequence[FilePath | pd.DataFrame]",
    features: Tabular | Mapping[str, Tabular] | None = None,
    labels: Tabular | Mapping[str, Tabular] | None = None,
    *,
    ids: FilePath | None = None,
    source_column: ColumnChoice = None,
    target_column: ColumnChoice = None,
    weight_column: ColumnChoice = None,
    id_column: ColumnChoice = None,
    label_column: ColumnChoice = None,
    label_id_column: ColumnChoice = None,
    header: bool | None = None,
    mmap: bool = False,
    kinds: tuple[str, str] | None = None,
    encoding: str | None = None,
    use_columns: Sequence[str | int] | None = None,
    drop_columns: Sequence[str | int] | None = None,
    task: str | None = None,
    time_column: ColumnChoice = None,
    date_order: str | None = None,
) -> GraphData:
    """Read a graph with its features and labels, from files or from pandas' objects.

    Tables are joined by id. Ids are text, and the nodes are sorted by them. The graph is made
    undirected. A column is given by its name, or by its position from 1 (from -1 at the right).

    Parameters
    ----------
    edges : path, DataFrame, NetworkX graph, or a list of paths and frames
        An edge list (text, Parquet, Excel, JSON or .npy) or a graph file (GraphML, GEXF, GML,
        Pajek, Matrix Market, .mat, .npz or DGL's). The edges of a list's files are joined.
    features : path, DataFrame or Series, optional
        A table with a row for each node, or a matrix in .npy or .npz. Numbers, dates, categories,
        tags and text all become features. With `kinds`, it may be a dictionary of one for each.
    labels : path, DataFrame or Series, optional
        A table of ids and labels, which may be the same as `features`. Labels are for scores and
        predictions, and never reach training. With `kinds`, it may be a dictionary.
    ids : path, optional
        The id of each row of a bare matrix of features: one a line, or a JSON list.
    source_column, target_column : str or int, optional
        The columns of the edges' ends. By default, those named like them, or else the first two.
    weight_column : str or int, optional
        The column of the edges' weights, or "none" to ignore them. By default, one named "weight",
        or a numeric third column in a file without a header.
    id_column, label_id_column : str or int, optional
        The column of node ids in `features` and `labels`, and in `labels` where it differs. With
        "none", the rows stand for the nodes 0 to N-1, or 1 to N.
    label_column : str or int, optional
        The column of labels. For several labels a node, also columns of 0 and 1, as "A,B,C".
    header : bool, optional
        Whether a text table's first row names its columns. By default, its content tells.
    mmap : bool, default False
        Leave features in an .npy file on disk. The nodes then keep the order of its rows.
    kinds : (str, str), optional
        The two ends are different kinds of node, such as ("user", "movie"). Ids become "user:1".
        The same name twice, such as ("node", "node"), declares one kind, with plain ids.
    encoding : str, optional
        Of text files. By default UTF-8, UTF-16, UTF-32 or Windows-1252.
    use_columns, drop_columns : list of str or int, optional
        Make features of only these columns, or of none of these.
    task : {"classification", "regression", "multilabel"}, optional
        Whether a label is a class (the default), a number or several tags.
    time_column : str or int, optional
        The column of the edges' times. `evaluate_links` then holds out the latest edges.
    date_order : {"dmy", "mdy"}, optional
        Whether 01/02/2024 has its day or its month first. It is needed if no date shows that.

    Returns
    -------
    GraphData
        Its `notes` tell what was read, and every repair.

    Raises
    ------
    InputError
        If a file can't be read as given. The message names the line and the cure. If it can be read
        in several ways, the message has the argument for each.

    Examples
    --------
    >>> import pandas as pd
    >>> edges = pd.DataFrame({"source": ["ann", "bo"], "target": ["bo", "cy"]})
    >>> people = pd.DataFrame({"id": ["ann", "bo", "cy"], "age": [31, 45, 27]})
    >>> data = load_graph(edges, people)
    >>> data.node_ids, data.feature_names
    (['ann', 'bo', 'cy'], ['age'])
    """
    sources = Sources(**locals())
    with collect_notes() as notes:
        data = read_sources(sources)
    return dataclasses.replace(data, reading_notes=notes)


class NodeNumbers:
    """Numbers the nodes: one kind after the other, each in the order of its ids."""

    def __init__(self, ids_by_kind: dict[str, pd.Index]) -> None:
        self.ids_by_kind = ids_by_kind
        self.first_of_kind = {}
        self.count = 0
        for kind, ids in ids_by_kind.items():
            self.first_of_kind[kind] = self.count
            self.count += len(ids)

    def numbers(self, kind: str, ids: np.ndarray) -> np.ndarray:
        """Return the number of each of these nodes."""
        return (self.first_of_kind[kind] + positions_in(self.ids_by_kind[kind], ids)).astype(
            np.int32
        )

    def index(self) -> pd.Index:
        """Return the ids of all nodes, each after the name of its kind if it has one."""
        if NO_KIND in self.ids_by_kind:
            return self.ids_by_kind[NO_KIND]
        prefixed = []
        for kind, ids in self.ids_by_kind.items():
            prefixed += [_prefix(kind) + node_id for node_id in ids]
        return pd.Index(prefixed, dtype=object)


class NodeLabels(NamedTuple):
    labels: np.ndarray | None = None  # In a form of targets.py.
    class_names: list[str] | None = None


def read_sources(sources: Sources) -> GraphData:
    """Read every source whole, and join them. The tables of features stay as they were read."""
    node_sources = NodeSources(sources)
    edges, carried = read_graph(sources, node_sources.likely_ids())
    ends_by_kind = _ends_by_kind(edges)
    labels_by_kind = node_sources.labels(ends_by_kind, carried)
    features_by_kind = node_sources.features(ends_by_kind, carried)

    ids_by_kind = {}
    for kind, ends in ends_by_kind.items():
        ids_by_kind[kind] = _ids_of_kind(sources, ends.ids, features_by_kind.get(kind))
        note_lookalikes(ids_by_kind[kind].tolist(), f"{kind} id(s)".lstrip())
    if edges.kinds:
        counts = [f"{len(ids):,} {kind!r}" for kind, ids in ids_by_kind.items()]
        note(f"two kinds of node: {' and '.join(counts)}")
    nodes = NodeNumbers(ids_by_kind)
    edge_set = _build_edge_set(edges, nodes)

    feature_data: FeatureTables | FeatureArray | None = None
    if features_by_kind:
        feature_data = _join_features(features_by_kind, nodes, sources.maps_features)
    elif carried.features is not None:
        feature_data = FeatureArray(carried.features)

    node_labels = NodeLabels()
    if labels_by_kind:
        node_labels = join_labels(labels_by_kind, nodes, sources.task)
    elif carried.labels is not None:
        node_labels = encode_label_array(carried.labels, sources.task)
    return GraphData(
        name=sources.name,
        edges=edge_set,
        index=nodes.index(),
        feature_data=feature_data,
        labels=node_labels.labels,
        class_names=node_labels.class_names,
        task=sources.task,
    )


def _prefix(kind: str) -> str:
    return "" if kind == NO_KIND else f"{kind}:"


def _ends_by_kind(edges: Edges) -> dict[str, KindIds]:
    """Return the ids that the edges name, for each kind of node."""
    if not edges.kinds:
        return {NO_KIND: KindIds(union([edges.source.values, edges.target.values]), None)}
    ends = zip(edges.kinds, (edges.source, edges.target), strict=True)
    return {kind: KindIds(pd.Index(end.values, object), end.name) for kind, end in ends}


def _ids_of_kind(sources: Sources, in_edges: pd.Index, features: NodeFeatures | None) -> pd.Index:
    """Return the ids of one kind of node, from its edges and its features, sorted.

    Memory-mapped features can't be reordered, so there the nodes keep the order of the rows.
    """
    if features is None:
        return pd.Index(sorted_ids(in_edges.to_numpy()), dtype=object)
    in_features = pd.Index(features.ids, dtype=object)
    without_row = in_edges[positions_in(in_features, in_edges) < 0]
    if len(without_row) and isinstance(features, NodeMatrix) and features.numbered:
        raise InputError(
            f"{sources.name} has the node {without_row[0]!r}, but the features' rows stand for the "
            f"nodes 0 to {len(in_features) - 1}; list their ids in a file for {arg('ids')}"
        )
    if len(without_row) == len(in_edges):
        raise InputError(
            f"{sources.name} (ids such as {in_edges[0]!r}) shares no id with its features (such as "
            f"{in_features[0]!r}); spell them alike, or set {arg('id_column')}"
        )
    if not sources.maps_features:
        all_ids = np.concatenate([features.ids, without_row.to_numpy()])
        return pd.Index(sorted_ids(all_ids), dtype=object)
    if len(without_row):
        raise InputError(
            f"{sources.name} has the node {without_row[0]!r}, which {sources.ids} lacks; "
            "memory-mapped features need a row for every node"
        )
    return in_features


def _build_edge_set(edges: Edges, nodes: NodeNumbers) -> EdgeSet:
    source_kind, target_kind = edges.kinds or (NO_KIND, NO_KIND)
    source = nodes.numbers(source_kind, edges.source.values)[edges.source.codes]
    target = nodes.numbers(target_kind, edges.target.values)[edges.target.codes]
    chunk = EdgeChunk(source, target, edges.weight)
    edge_set = build_edges(nodes.count, [chunk], note_repairs=True)
    if edges.kinds:
        is_target_kind = np.arange(nodes.count) >= nodes.first_of_kind[target_kind]
        sides = Sides(is_target_kind.astype(np.int8), edges.kinds)
        edge_set = dataclasses.replace(edge_set, sides=sides)
    if edges.time is not None:
        edge_set = dataclasses.replace(edge_set, timeline=Timeline(source, target, edges.time))
    return edge_set


def _join_features(
    features_by_kind: dict[str, NodeFeatures], nodes: NodeNumbers, is_mapped: bool
) -> FeatureTables | FeatureArray:
    plain = features_by_kind.get(NO_KIND)
    if is_mapped and isinstance(plain, NodeMatrix):
        return FeatureArray(plain.matrix, plain.names)
    kinds = []
    for kind, source in features_by_kind.items():
        num_without_row = len(nodes.ids_by_kind[kind]) - len(source.ids)
        numbers = nodes.numbers(kind, source.ids)
        kinds.append(KindFeatures(source, numbers, num_without_row, _prefix(kind)))
    return FeatureTables(nodes.count, kinds)


def join_labels(
    labels_by_kind: dict[str, KindLabels], nodes: NodeNumbers, task: str | None
) -> NodeLabels:
    """Return a label for each node, from tables that have one for some ids."""
    values = np.full(nodes.count, None, object)
    for kind, (table, by_id, ids_are_index) in labels_by_kind.items():
        ids = nodes.ids_by_kind[kind]
        positions = positions_in(ids, by_id.index)
        is_node = positions >= 0
        unknown_ids = by_id.index[~is_node]
        cure = f"whose ids are like {ids[0]!r}; match them, or set {arg('label_id_column')}"
        if not is_node.any():
            raise table.error(None, f"no label is for a node of the graph, {cure}")
        if len(unknown_ids) and ids_are_index:
            fault = f"its index has {unknown_ids[0]!r}, which is not a node of the graph"
            raise table.error(None, f"{fault}, {cure}")
        if len(unknown_ids):
            ignored = f"{len(unknown_ids):,} label(s) of ids that are not nodes"
            note(f"{table.path.name}: ignored {ignored}")
        values[nodes.first_of_kind[kind] + positions[is_node]] = by_id.to_numpy()[is_node]

    node_labels = _encode_labels(values, task)
    _note_labels(node_labels)
    return node_labels


def encode_label_array(labels: np.ndarray, task: str | None) -> NodeLabels:
    """Encode the labels that a graph carries: one a node, or a row of marks for each node."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 2:
        return _encode_labels(labels, task)
    is_marked = labels != 0
    if task == targets.MULTILABEL or (task is None and is_marked.sum(axis=1).max() > 1):
        return _encode_labels(is_marked.astype(np.int8), targets.MULTILABEL)
    if is_marked.sum(axis=1).max() > 1:
        raise InputError(f"some nodes have several labels; set {arg('task', targets.MULTILABEL)}")
    return _encode_labels(np.where(is_marked.any(axis=1), is_marked.argmax(axis=1), -1), task)


def _encode_labels(values: np.ndarray, task: str | None) -> NodeLabels:
    """Without a task, labels are classes. But quantities stay numbers, so that whatever reads them
    asks for the task."""
    labels, names = targets.as_targets(values, task or targets.CLASSIFICATION)
    if task is None and targets.are_quantities(names, int(np.sum(labels >= 0))):
        labels, names = targets.as_targets(values, targets.REGRESSION)
    return NodeLabels(labels, [str(name) for name in names] or None)


def _note_labels(node_labels: NodeLabels) -> None:
    labels = node_labels.labels
    assert labels is not None
    note_lookalikes(node_labels.class_names or [], "class(es)")
    num_unlabelled = np.sum(~targets.is_known(labels))
    if num_unlabelled:
        note(
            f"{num_unlabelled:,} node(s) have no label; they get predictions, but don't count "
            "toward the scores"
        )
    if targets.task_of(labels) == targets.CLASSIFICATION:
        num_singletons = np.sum(np.bincount(labels[labels >= 0]) == 1)
        if num_singletons:
            note(
                f"{num_singletons:,} class(es) have a single node, which trains the probe and is "
                "never tested"
            )
