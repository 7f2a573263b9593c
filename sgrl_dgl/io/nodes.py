"""Tables with a row for each node: their ids, their repeats and their labels."""

import functools
import unicodedata

import numpy as np
import pandas as pd

from sgrl_dgl.io import names
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.ids import find
from sgrl_dgl.io.numbers import parsed
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg, note

UNLABELLED = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "?", "\\N"])


def id_column(table: Table, choice: Choice, argument: str, node_ids: pd.Index) -> Column:
    """The column named as an id or else the first, unless its values are not the graph's ids."""
    if choice is not None:
        return table.ids(table.find(choice, argument))

    @functools.cache
    def matches(column: Column) -> int:
        if column.numbers is not None and (
            column.numbers.ndim > 1 or (column.numbers % 1 > 0).any()
        ):
            return 0
        return int((find(node_ids, column.values) >= 0).sum())

    first, second = table.columns[:2]
    likely = [column for column in table.columns if column.is_called(names.ID)] or [first]
    best = max(likely, key=matches)
    if (
        best.is_called(names.UNNAMED)
        and len(table.columns) > 2
        and matches(second) >= max(matches(best), 0.9 * len(table))
    ):
        best = second  # The first is only pandas' row numbers.
    if matches(best) < 0.5 * min(len(best.values), len(node_ids)):
        keys = (column for column in table.columns if len(column.distinct) >= 0.9 * len(table))
        rivals = [c for c in keys if matches(c) >= 0.9 * min(len(c.distinct), len(node_ids))]
        if len(rivals) > 1:
            options = " or ".join(map(table.title, rivals[:3]))
            raise table.error(None, f"the ids may be in {options}; say which with {arg(argument)}")
        best = rivals[0] if rivals else best
    return table.ids(best)


def as_in_graph(table: Table, ids: Column, node_ids: pd.Index) -> Column:
    """The ids, spelled as the graph spells them.

    Our own tables put a ' before an id that a spreadsheet would run, and before any other '. pandas
    may add ".0", and macOS spells accents apart from their letters.
    """
    is_ours = [column.name for column in table.columns[:2]] == ["id", "z0"] and table.separator
    if (known := find(node_ids, ids.values) >= 0).all():
        return ids
    for respell in lambda id_: id_.removeprefix("'"), lambda id_: id_.removesuffix(".0"):
        other = ids.renamed(respell)
        gained = (find(node_ids, other.values) >= 0).sum() > known.sum()
        if len(other.values) == len(ids.values) and (gained or is_ours):
            return other
    if all(map(str.isascii, ids.values[~known])):
        return ids
    composed = {unicodedata.normalize("NFC", node): node for node in node_ids}
    return ids.renamed(
        lambda id_: id_ if id_ in node_ids else composed.get(unicodedata.normalize("NFC", id_), id_)
    )


def other_columns(table: Table, *taken: Column | None) -> list[Column]:
    """The columns that are left, without pandas' row numbers."""
    first = table.columns[0]
    numbering = first if first.is_called(names.UNNAMED) else None
    return [column for column in table.columns if column not in (*taken, numbering)]


def first_rows(
    table: Table, keys: np.ndarray, columns: list[Column], ids: Column, cure: str = ""
) -> np.ndarray:
    """The first row of each key. Its other rows must say the same, in words or in numbers."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[group] != np.arange(len(keys)))
    for column in columns if len(repeats) else []:
        these, earlier = (column.values[column.codes[r]] for r in (repeats, first[group[repeats]]))
        if (differs := (these != earlier) & (parsed(these) != parsed(earlier))).any():
            row = repeats[differs.argmax()]
            fault = f"this row for node {ids[row]!r} conflicts with"
            raise table.error(row, f"{fault} {table.place(first[group[row]])}; keep one{cure}")
    if len(repeats):
        note(f"{table.path.name}: dropped {len(repeats):,} repeated row(s)")
    return first
