"""Loads a large graph in pieces, so that each rank holds only its share.

It takes .npy and Parquet with integer ids, and gives the graph that `load_graph` would. For any
other input, and for any fault or gap, it raises `Unsuited`.
"""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl.data import share_features
from sgrl_dgl.data.graph_data import GraphData, note_repairs
from sgrl_dgl.data.load import joined_labels
from sgrl_dgl.data.node_sources import NodeSources, Side
from sgrl_dgl.data.share_edges import read_edges
from sgrl_dgl.data.share_features import NumberTable
from sgrl_dgl.data.sources import Carried, Sources, is_path
from sgrl_dgl.features.assembly import Provenance, natural
from sgrl_dgl.io import arrays, names
from sgrl_dgl.io.edges import edges_of_table, with_kinds
from sgrl_dgl.io.ids import IntegerIds, numbered
from sgrl_dgl.io.pieces import EdgeArray, Parquet, Unsuited, is_parquet
from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.messages import arg, collect_notes, note
from sgrl_dgl.shares import Ranks, share_of

WHOLE_ONLY = "ids", "kinds", "time_column", "use_columns", "drop_columns"
MEDIAN_ROWS = 2**16


def load_shares(sources: Sources, ranks: Ranks, for_training: bool) -> GraphData:
    """Rank 0 calls it, and alone reads any labels."""
    if flags := [name for name in WHOLE_ONLY if getattr(sources, name) is not None]:
        raise Unsuited(f"{arg(flags[0])} is given")
    if len(sources.edge_sources) > 1:
        raise Unsuited("the edges are in several files")
    if sources.label_column is not None and sources.labels is None:
        raise Unsuited(f"{arg('labels')} is missing")
    try:
        (columns, given), (table, rows) = _edge_file(sources), _feature_file(sources)
    except (OSError, ValueError) as error:
        raise Unsuited(f"a file can't be opened ({error})") from error

    ids = ranks.together(table.ids, ranks) if table else np.arange(rows) if rows else None
    linked = ranks.together(read_edges, ranks, Path(sources.edges), columns, ids)
    share, ids, found = share_of(linked.matrix), linked.ids, dict[str, Any]()
    if sources.features is not None:
        path, how = Path(sources.features), "" if table else ", in the nodes' order, memory-mapped"
        if table:
            x = ranks.together(table.rows, share, ids)
        else:
            x = ranks.together(share_features.mapped_rows, share, path)
        titles = sorted(table.names, key=natural) if table else numbered(x.shape[1])
        found = {"features": x, "feature_names": titles}
        note(f"{path.name}: {len(ids):,} rows of {len(titles):,} feature(s){how}")
        if table and for_training:
            fill = np.median(x[sample_indices(len(ids), MEDIAN_ROWS)], axis=0)
            found["provenance"] = Provenance(len(ids), [], encoders=table.encoders, fill=fill)
    said = f" from {columns[0]!r} to {columns[1]!r}" if columns else ""
    said += f", weighted by {columns[2]!r}" if len(columns) > 2 else ""
    note(f"{sources.name}: {given:,} edges{said}")
    note_repairs(linked.matrix, given, linked.loops, linked.weightless, len(columns) > 2)
    node_ids: Any = IntegerIds(ids)
    if sources.labels is not None:
        found["labels"], found["class_names"] = _labels(sources, node_ids, table)
    told = {"links": linked.matrix, "flow": linked.flow, "sides": linked.sides}
    return GraphData(sources.name, node_ids=node_ids, task=sources.task, **told, **found)


def _edge_file(sources: Sources) -> tuple[list[str], int]:
    """The columns of any table's sources, targets and weights; and the number of edges."""
    path = Path(sources.edges)
    chosen = sources.source_column, sources.target_column, sources.weight_column
    if arrays.is_npy(path) and chosen in ((None, None, None), (None, None, "none")):
        return [], EdgeArray(path).rows
    if not is_parquet(path):
        raise Unsuited(f"{path.name} is neither .npy nor Parquet")
    head = (file := Parquet(path)).head()
    with collect_notes():  # They would count only these rows.
        edges = with_kinds(edges_of_table(head, sources.header, None, chosen), path, None)
    columns = [edges.source.name, edges.target.name] + [edges.weight_name] * (
        edges.weight is not None
    )
    if edges.kinds or any(name is None or name.startswith("__") for name in columns):
        raise Unsuited(f"{path.name} is no plain list of edges")
    if unused := [repr(c.name) for c in head.columns if c.name not in columns]:
        note(f"{path.name}: not used: {', '.join(unused)}")
    return list(map(str, columns)), file.rows


def _feature_file(sources: Sources) -> tuple[NumberTable | None, int]:
    """A table, or else the number of a matrix's rows."""
    if sources.features is None:
        return None, 0
    if is_path(sources.features) and arrays.is_npy(path := Path(sources.features)):
        return None, share_features.rows_in_npy(path)
    if is_path(sources.features) and is_parquet(path := Path(sources.features)):
        if is_path(sources.labels) and path.samefile(sources.labels):
            raise Unsuited(f"{path.name} holds the labels too")
        return NumberTable.of(path, sources.id_column), 0
    raise Unsuited("the features are neither .npy nor Parquet")


def _labels(sources: Sources, node_ids: IntegerIds, table: NumberTable | None) -> tuple[Any, Any]:
    ids = pd.Index(list(node_ids), object)
    alone = dataclasses.replace(
        sources, features=None, id_column=None if table else sources.id_column
    )
    labels = NodeSources(alone).labels({"": Side(ids, None)}, Carried())
    titles = {names.plain(column.name or "") for column in labels[""].table.columns}
    if table and (both := [name for name in table.encoders if names.plain(name) in titles]):
        raise Unsuited(f"the features and the labels both have {both[0]!r}")
    return joined_labels(labels, {"": ids}, sources.task)
