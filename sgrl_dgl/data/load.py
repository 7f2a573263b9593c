"""`load_graph`: a user's own files, joined by id."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from sgrl_dgl.data.graph_data import GraphData, class_numbers, merged
from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays, feature_files, graph_files
from sgrl_dgl.io.named import NamedFeatures, note_lookalikes, sorted_ids
from sgrl_dgl.io.tables import nodes
from sgrl_dgl.io.tables.edges import Choice, Edges, read_edge_array, read_edges
from sgrl_dgl.io.tables.features import read_features
from sgrl_dgl.io.tables.files import decode, read_bytes
from sgrl_dgl.io.tables.header import with_header
from sgrl_dgl.io.tables.parse import is_parquet, parse_parquet, parse_table, parse_text
from sgrl_dgl.io.tables.table import Column, Table, is_name
from sgrl_dgl.messages import arg, collected_notes, note, notes_so_far

PathLike = str | os.PathLike[str]


@collected_notes()
def load_graph(
    edges: PathLike,
    features: PathLike | None = None,
    labels: PathLike | None = None,
    *,
    ids: PathLike | None = None,
    source_column: Choice = None,
    target_column: Choice = None,
    weight_column: Choice = None,
    id_column: Choice = None,
    label_column: Choice = None,
    label_id_column: Choice = None,
    header: bool | None = None,
    mmap: bool = False,
) -> GraphData:
    """Reads an edge list with its features and labels, or one file that holds a whole graph.

    Ids are text, and are sorted, as are the features' names. `.notes` tells what was read and every
    repair. With `mmap`, features in an .npy file stay there, and the nodes keep its rows' order.
    docs/files.md describes the formats and the arguments.
    """
    path = Path(edges)
    content = read_bytes(path)
    is_workbook = path.suffix.lower() in (".xlsx", ".zip")
    if content.startswith((arrays.ZIP, graph_files.DGL)) and not is_workbook:
        columns = source_column, target_column, weight_column, id_column, label_column
        if {features, labels, ids, header, label_id_column, *columns} != {None}:
            raise InputError(f"{path} holds a whole graph, so it takes no other files or columns")
        if content.startswith(arrays.ZIP):
            return of_whole_graph(path, graph_files.read_benchmark_npz(path, content))
        return of_whole_graph(path, graph_files.read_dgl_file(path))
    if label_column is not None and labels is None:
        raise InputError(f"{arg('label_column')} needs {arg('labels')}, which is missing")

    mmap = mmap and features is not None and arrays.is_npy(Path(features))
    source = None if features is None else _open_features(Path(features), ids, mmap)
    if ids is not None and (source is None or isinstance(source, Table)):
        raise InputError(f"{arg('ids')} names the rows of a bare matrix given as {arg('features')}")
    edge_columns = source_column, target_column, weight_column
    links = _read_links(path, content, header, source, edge_columns)
    del content
    linked = _distinct(ends := [links.source, links.target])

    if isinstance(source, Table):
        source = with_header(source, header, linked)
    label_table = classes = None
    if labels is not None:
        label_table = _open_labels(Path(labels), source, header, linked)
        # --id-column serves for the labels too, unless it is only the feature table's.
        apart = isinstance(source, Table) and label_table is not source
        if label_id_column is None and (
            not apart or id_column in [c.name for c in label_table.columns]
        ):
            label_id_column = id_column
        label_ids = nodes.id_column(label_table, label_id_column, "label_id_column", linked)
        classes = nodes.label_column(label_table, label_ids, label_column)
    if isinstance(source, Table):
        source = _table_features(source, id_column, classes, linked)

    found_ids = _all_ids(path, linked, features, source, ids)
    if mmap and source and len(found_ids) > len(source.ids):
        raise InputError(
            f"{path} has the node {found_ids[-1]!r}, which {ids} lacks; memory-mapped features "
            "need a row for every node"
        )
    node_ids = pd.Index(found_ids if mmap else sorted_ids(found_ids), dtype=object)
    note_lookalikes(node_ids.tolist(), "id(s)")
    first, second = (node_ids.get_indexer(c.values).astype(np.int32)[c.codes] for c in ends)
    graph = merged(len(node_ids), first, second, links.weight)
    x = feature_names = provenance = None
    if source and mmap:
        x, feature_names = source.measured, source.measured_names
    elif source:
        x, feature_names, provenance = source.joined(node_ids)
    y = class_names = None
    if label_table and classes:
        found = nodes.read_labels(label_table, label_ids, classes)
        y, class_names = _join_labels(label_table, found, node_ids)
    return GraphData(
        path.name, None, x, y, node_ids.tolist(), links=graph, notes=notes_so_far(),
        feature_names=feature_names, class_names=class_names, provenance=provenance,
    )  # fmt: skip


def of_whole_graph(path: Path, whole: graph_files.WholeGraph) -> GraphData:
    with arrays.reading(path, "a graph"):
        y, classes = (None, None) if whole.labels is None else class_numbers(whole.labels)
        links = merged(whole.nodes, *whole.edges)
    x, notes = whole.features, notes_so_far()
    return GraphData(path.name, None, x, y, links=links, class_names=classes, notes=notes)


def _read_links(
    path: Path,
    content: bytes,
    header: bool | None,
    features: Table | NamedFeatures | None,
    columns: tuple[Choice, Choice, Choice],
) -> Edges:
    if content.startswith(arrays.NPY):
        if set(columns) != {None}:
            raise InputError(f"{path} is a bare array, so it has no columns to choose")
        return read_edge_array(path, content)
    table = parse_table(path, content)
    table = with_header(table, header, _likely_ids(features), edges=True)
    return read_edges(table, *columns)


def _open_features(path: Path, ids: PathLike | None, mmap: bool) -> Table | NamedFeatures:
    content = None if mmap else read_bytes(path)
    if content is None or content.startswith((arrays.NPY, arrays.ZIP)):
        return feature_files.read_bare(path, content, None if ids is None else Path(ids))
    if is_parquet(content):
        return parse_parquet(path, content)
    text = decode(path, content)
    if feature_files.is_json(path, text):
        return feature_files.read_json_lists(path, text)
    return parse_text(path, text)


def _open_labels(
    path: Path, features: Table | NamedFeatures | None, header: bool | None, linked: pd.Index
) -> Table:
    if isinstance(features, Table) and path.exists() and path.samefile(features.path):
        return features
    if (more := _likely_ids(features)) is not None:
        linked = linked.union(more, sort=False)
    return with_header(parse_table(path, read_bytes(path)), header, linked)


def _distinct(columns: list[Column]) -> pd.Index:
    return pd.Index(pd.unique(np.concatenate([c.values for c in columns])), dtype=object)


def _likely_ids(source: Table | NamedFeatures | None) -> pd.Index | None:
    """Node ids that help to tell another file's header from its first row."""
    if isinstance(source, Table):
        columns = [column for column in source.columns if column.name or column[0]][:1]
        return _distinct(columns or source.columns[:1])
    return None if source is None else pd.Index(source.ids, dtype=object)


def _table_features(
    table: Table, choice: Choice, labels: Column | None, linked: pd.Index
) -> NamedFeatures:
    ids = nodes.id_column(table, choice, "id_column", linked)
    if is_name(ids[-1], "(grand)?totals?|sum") and ids[-1] not in linked:
        raise table.error(-1, f"{ids[-1]!r} looks like a summary, not a node; delete the row")
    columns = nodes.other_columns(table, ids)
    leaks = [c for c in columns if labels and (c is labels or (c.name and c.name == labels.name))]
    for column in leaks:
        note(f"{table.path.name}: {table.title(column)} is the label, so not a feature")
    return read_features(table, ids, [column for column in columns if column not in leaks])


def _all_ids(
    path: Path,
    linked: pd.Index,
    features: PathLike | None,
    source: NamedFeatures | None,
    ids: PathLike | None,
) -> np.ndarray:
    if source is None:
        return linked.to_numpy()
    unknown = linked[pd.Index(source.ids, dtype=object).get_indexer(linked) < 0]
    if source.numbered and len(unknown):
        raise InputError(
            f"{path} has the node {unknown[0]!r}, but the rows of {features} stand for the nodes "
            f"0 to {len(source.ids) - 1}; list the id of each row in a file for {arg('ids')}"
        )
    if len(unknown) == len(linked):
        raise InputError(
            f"{path} (ids such as {linked[0]!r}) shares no id with {ids or features} (such as "
            f"{source.ids[0]!r}); spell them alike, or set {arg('id_column')}"
        )
    return np.concatenate([source.ids, unknown.to_numpy()])


def _join_labels(
    table: Table, labels: pd.Series, node_ids: pd.Index
) -> tuple[np.ndarray, list[str]]:
    strangers = int((node_ids.get_indexer(labels.index) < 0).sum())
    if strangers == len(labels):
        raise table.error(
            None,
            f"no label is for a node of the graph, whose ids are like {node_ids[0]!r}; spell "
            f"the ids alike, or set {arg('label_id_column')}",
        )
    if strangers:
        note(f"{table.path.name}: ignored {strangers:,} label(s) of ids that are not in the graph")
    y, names = class_numbers(labels.reindex(node_ids))
    note_lookalikes(names, "class(es)")
    if unlabelled := np.sum(y < 0):
        note(f"{unlabelled:,} node(s) have no label; they are embedded, but not scored")
    if lone := np.sum(np.bincount(y[y >= 0]) == 1):
        note(f"{lone:,} class(es) have a single node, which trains the probe and is never tested")
    return y, names
