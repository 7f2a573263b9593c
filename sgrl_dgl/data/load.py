"""`load_graph`: a user's own files and frames, joined by id."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from sgrl_dgl import graphs
from sgrl_dgl.data import targets
from sgrl_dgl.data.graph_data import GraphData, Timeline, merged
from sgrl_dgl.data.node_sources import Labels, NodeSources, Side
from sgrl_dgl.data.sources import Sources, read_graph
from sgrl_dgl.errors import InputError
from sgrl_dgl.features import assembly
from sgrl_dgl.features.assembly import Part, Provenance
from sgrl_dgl.features.column_types import fit_encoder
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.ids import find, note_lookalikes, sorted_ids, union
from sgrl_dgl.io.node_features import NodeFeatures, NodeMatrix
from sgrl_dgl.messages import arg, collect_notes, note, note_and_warn
from sgrl_dgl.sides import Sides

PathLike = str | os.PathLike[str]
Tabular: TypeAlias = PathLike | pd.DataFrame | pd.Series
Data = TypeVar("Data", bound=Any)


def load_graph(
    edges: PathLike | pd.DataFrame | Any,
    features: Tabular | Mapping[str, Tabular] | None = None,
    labels: Tabular | Mapping[str, Tabular] | None = None,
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
    kinds: tuple[str, str] | None = None,
    encoding: str | None = None,
    use_columns: Sequence[str | int] | None = None,
    drop_columns: Sequence[str | int] | None = None,
    task: str | None = None,
    time_column: Choice = None,
) -> GraphData:
    """Reads a graph with its features and labels, from files or from pandas' objects.

    Ids are text, and are sorted, as are the features' names. `.notes` tells what was read and every
    repair. With `kinds`, the two ends of an edge are different kinds of node, and `features` and
    `labels` may give a table for each. With `mmap`, features in an .npy file stay there, and the
    nodes keep its rows' order. docs/files.md describes the formats and the arguments.
    """
    sources = Sources(**locals())
    with collect_notes() as notes:
        return dataclasses.replace(encoded(joined(sources)), notes=notes)


def encoded(data: Data, rule: assembly.Rule = fit_encoder) -> Data:
    """`GraphData` or `Inputs` with features, from the encoders that `rule` fits on its columns."""
    if data.provenance is None or data.provenance.encoders is not None:
        return data
    x, names, provenance = assembly.fit(data.provenance, rule)
    if x is None:
        note_and_warn("no column can be used as a feature, so the graph goes without features")
    return dataclasses.replace(data, features=x, feature_names=names, provenance=provenance)


def joined(sources: Sources) -> GraphData:
    """The graph, with its tables of features still to be encoded: here, or by a model."""
    given = NodeSources(sources)
    edges, own = read_graph(sources, given.likely_ids())
    ends, kinds = (edges.source, edges.target), edges.kinds or ("", "")
    if edges.kinds:
        sides = {
            k: Side(pd.Index(e.values, object), e.name) for k, e in zip(kinds, ends, strict=True)
        }
    else:
        sides = {"": Side(union(end.values for end in ends), None)}
    labels = given.labels(sides, own)
    features = given.features(sides, own)

    ids = {kind: _all_ids(sources, side.ids, features.get(kind)) for kind, side in sides.items()}
    prefixes = {kind: f"{kind}:" if kind else "" for kind in kinds}
    starts = dict(zip(ids, np.cumsum([0, *map(len, ids.values())]), strict=False))
    node_ids = (
        [prefixes[kind] + id_ for kind in ids for id_ in ids[kind]]
        if edges.kinds
        else list(ids[""])
    )
    for kind in ids:
        note_lookalikes(ids[kind].tolist(), f"{kind} id(s)".lstrip())
    if edges.kinds:
        note("two kinds of node: " + " and ".join(f"{len(ids[k]):,} {k!r}" for k in kinds))

    def numbers(kind: str, some: Any) -> np.ndarray:
        return (starts[kind] + find(ids[kind], some)).astype(np.int32)

    source, target = (numbers(k, end.values)[end.codes] for k, end in zip(kinds, ends, strict=True))
    found: dict[str, Any] = {"links": merged(len(node_ids), source, target, edges.weight)}
    found["flow"] = graphs.flow(len(node_ids), source, target)
    found["sides"] = (
        Sides((np.arange(len(node_ids)) >= len(ids[kinds[0]])).astype(np.int8), edges.kinds)
        if edges.kinds
        else Sides.of_ends(len(node_ids), source, target)
    )
    if edges.time is not None:
        found["timeline"] = Timeline(source, target, edges.time)
    if sources.maps_features and isinstance(mapped := features[""], NodeMatrix):
        found |= {"features": mapped.matrix, "feature_names": mapped.names}
    elif features:
        parts = [
            Part(one, numbers(kind, one.ids), len(ids[kind]) - len(one.ids), prefixes[kind])
            for kind, one in features.items()
        ]
        found["provenance"] = Provenance(len(node_ids), parts)
    elif own.features is not None:
        found["features"] = own.features
    if labels:
        found["labels"], found["class_names"] = joined_labels(labels, ids, sources.task)
    elif own.labels is not None:
        found["labels"], found["class_names"] = _targets(own.labels, sources.task)
    return GraphData(sources.name, node_ids=node_ids, task=sources.task, **found)


def _all_ids(sources: Sources, linked: pd.Index, features: NodeFeatures | None) -> pd.Index:
    """Of one kind, in order."""
    if features is None:
        return pd.Index(sorted_ids(linked.to_numpy()), dtype=object)
    unknown = linked[find(pd.Index(features.ids, dtype=object), linked) < 0]
    if isinstance(features, NodeMatrix) and features.numbered and len(unknown):
        raise InputError(
            f"{sources.name} has the node {unknown[0]!r}, but the features' rows stand for the "
            f"nodes 0 to {len(features.ids) - 1}; list their ids in a file for {arg('ids')}"
        )
    if len(unknown) == len(linked):
        raise InputError(
            f"{sources.name} (ids such as {linked[0]!r}) shares no id with its features (such as "
            f"{features.ids[0]!r}); spell them alike, or set {arg('id_column')}"
        )
    if not sources.maps_features:
        return pd.Index(
            sorted_ids(np.concatenate([features.ids, unknown.to_numpy()])), dtype=object
        )
    if len(unknown):
        raise InputError(
            f"{sources.name} has the node {unknown[0]!r}, which {sources.ids} lacks; memory-mapped "
            "features need a row for every node"
        )
    return pd.Index(features.ids, dtype=object)


def _targets(labels: Any, task: str | None) -> tuple[np.ndarray, list[str] | None]:
    """Quantities stay numbers even without a task, so that whatever reads them must be told it."""
    y, names = targets.as_targets(labels, task or targets.CLASSES)
    if task is None and targets.are_quantities(names, np.sum(y >= 0)):
        y, names = targets.as_targets(labels, targets.NUMBERS)
    return y, [str(name) for name in names] or None


def joined_labels(
    labels: dict[str, Labels], ids: dict[str, pd.Index], task: str | None
) -> tuple[np.ndarray, list[str] | None]:
    by_node = {kind: np.full(len(some), None, object) for kind, some in ids.items()}
    for kind, (table, by_id, is_indexed) in labels.items():
        strangers = by_id.index[(nodes := find(ids[kind], by_id.index)) < 0]
        cure = f"whose ids are like {ids[kind][0]!r}; match them, or set {arg('label_id_column')}"
        if len(strangers) == len(by_id):
            raise table.error(None, f"no label is for a node of the graph, {cure}")
        if len(strangers) and is_indexed:
            raise table.error(
                None, f"its index has {strangers[0]!r}, which is not a node of the graph, {cure}"
            )
        if len(strangers):
            note(
                f"{table.path.name}: ignored {len(strangers):,} label(s) of ids that are not nodes"
            )
        by_node[kind][nodes[nodes >= 0]] = by_id.to_numpy()[nodes >= 0]
    y, names = _targets(np.concatenate(list(by_node.values())), task)
    note_lookalikes(names or [], "class(es)")
    if unlabelled := np.sum(~targets.is_known(y)):
        note(f"{unlabelled:,} node(s) have no label; they are embedded, but not scored")
    if targets.task_of(y) == targets.CLASSES and (lone := np.sum(np.bincount(y[y >= 0]) == 1)):
        note(f"{lone:,} class(es) have a single node, which trains the probe and is never tested")
    return y, names
