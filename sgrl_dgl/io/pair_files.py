"""A table that names pairs of nodes, of a graph that is already loaded."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import formats, names, nodes
from sgrl_dgl.io.files import ReadOptions
from sgrl_dgl.io.header import with_header
from sgrl_dgl.io.ids import positions_in, with_bare_ids
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note


def read_pairs(
    path: Path,
    node_ids: Sequence[str],
    header: bool | None,
    encoding: str | None,
    kinds: Sequence[str] | None = None,
) -> np.ndarray:
    """Return the node numbers of each row, as [rows, 2]. With `kinds`, ids may lack "kind:"."""
    table = formats.read(path, ReadOptions("edges", encoding, header))
    if not isinstance(table, Table):
        raise InputError(f"{path} is not a table; write the pairs as two columns of a CSV file")
    graph_ids = pd.Index(node_ids, dtype=object)
    accepted_ids = with_bare_ids(graph_ids) if kinds else graph_ids
    table = with_header(table, header, accepted_ids, is_edge_list=True)

    ends = []
    for column in _find_ends(table, accepted_ids, kinds or ()):
        table.check_ids(column)
        ids = nodes.respell_ids(table, column, accepted_ids)
        if kinds and (positions_in(graph_ids, ids.values) < 0).all():
            ids = _add_kind(table, column, ids, graph_ids, kinds)
        numbers = positions_in(graph_ids, ids.values)[ids.codes]
        unknown = np.flatnonzero(numbers < 0)
        if len(unknown):
            raise table.error(
                unknown[0],
                f"no node has the id {ids[unknown[0]]!r}; delete such rows ({len(unknown):,} in "
                "this column), or embed a graph that has those nodes",
            )
        ends.append(numbers)
    return np.column_stack(ends)


def _find_ends(table: Table, accepted_ids: pd.Index, kinds: Sequence[str]) -> list[Column]:
    """Return the only two columns, or the two that are named as ends, or that hold only ids."""
    if len(table.columns) == 2:
        return list(table.columns)
    ends = [
        column
        for column in table.columns
        if column.is_called(f"{names.SOURCE}|{names.TARGET}|node|other")
        or _named_kind(column, kinds)
    ]
    if len(ends) != 2:
        ends = [c for c in table.columns if (positions_in(accepted_ids, c.values) >= 0).all()]
    if len(ends) != 2:
        advice = "keep only those two, or call them source and target"
        raise table.error(None, f"can't tell which two columns hold the pairs; {advice}")
    note(f"{table.path.name}: the pairs are in {' and '.join(map(table.describe, ends))}")
    return ends


def _named_kind(column: Column, kinds: Sequence[str]) -> str | None:
    """Return the kind that a column is named for, as "user" for "userId"."""
    for kind in kinds:
        if column.name and names.stem(column.name) == names.stem(kind):
            return kind
    return None


def _add_kind(
    table: Table, column: Column, ids: Column, graph_ids: pd.Index, kinds: Sequence[str]
) -> Column:
    """Return the ids as "kind:id", of the kind that the column is named for, or that has them."""

    def prefixed(kind: str) -> Column:
        return ids.map_values(lambda id_: f"{kind}:{id_}")

    named = _named_kind(column, kinds)
    if named is not None:
        return prefixed(named)
    candidates = [k for k in kinds if (positions_in(graph_ids, prefixed(k).values) >= 0).any()]
    if len(candidates) > 1:
        raise table.error(
            None,
            f"can't tell which kind of node {table.describe(column)} holds; give it the header "
            f"{' or '.join(candidates)}",
        )
    return prefixed(candidates[0]) if candidates else ids
