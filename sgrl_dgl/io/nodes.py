"""Tables with a row for each node: their ids, their repeats and their labels."""

import functools
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import names
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.ids import find
from sgrl_dgl.io.numbers import parsed
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg, note

UNLABELLED = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "?", "\\N"])


def id_column(table: Table, choice: Choice, argument: str, node_ids: pd.Index) -> Column:
    """Return the column of node ids.

    It is the chosen one, or one named like an id, or the first. Another column takes its place if
    only that one matches the graph's ids, or if the first only numbers the rows.
    """
    if choice is not None:
        return table.ids(table.find(choice, argument))
    cure = f"say which with {arg(argument)}"
    matches = _match_counter(node_ids)
    likely = [column for column in table.columns if column.is_called(names.ID)]
    best = max(likely or table.columns[:1], key=matches)
    if _may_be_row_numbers(best) and len(table.columns) > 2:
        best = ids_beside_row_numbers(table, best, node_ids, cure) or best
    if matches(best) < 0.5 * min(len(best.values), len(node_ids)):
        keys = [column for column in table.columns if _is_key(column)]
        rivals = [c for c in keys if matches(c) >= 0.9 * min(len(c.distinct), len(node_ids))]
        if len(rivals) > 1:
            raise _unclear_ids(table, rivals, cure)
        best = rivals[0] if rivals else best
    return table.ids(best)


def ids_beside_row_numbers(
    table: Table, index: Column, node_ids: pd.Index, cure: str
) -> Column | None:
    """Return the column that holds the real ids, or None if no column rivals `index`.

    Row numbers match any graph whose ids are small numbers, so their matching proves nothing. They
    never win over a rival: either the evidence favours that, or the caller must choose.
    """
    matches = _match_counter(node_ids)
    rivals, favoured = [], []
    for column in table.columns:
        if column is index or matches(column) < max(1, matches(index) / 2):
            continue
        if _may_be_row_numbers(column) and _counts_rows(column):
            continue
        matches_as_many = matches(column) >= matches(index)
        is_first_and_matches = column is table.columns[1] and matches_as_many
        is_named = names.is_named_as_id(column.name)
        if not (_is_key(column) or is_named or is_first_and_matches):
            continue
        rivals.append(column)
        wins_by_name = is_named and (matches_as_many or (_is_key(column) and _counts_rows(index)))
        if wins_by_name or is_first_and_matches or matches(column) > matches(index):
            favoured.append(column)
    if not rivals:
        return None
    most = max(map(matches, favoured), default=0)
    winners = [column for column in favoured if matches(column) == most]
    if not winners:
        raise _unclear_ids(table, [*rivals[:2], index], cure)
    cells = [column.values[column.codes] for column in winners]
    if not all(np.array_equal(cells[0], other) for other in cells[1:]):
        raise _unclear_ids(table, winners, cure)
    return winners[0]


def _match_counter(node_ids: pd.Index) -> Callable[[Column], int]:
    """Return a cached function that counts the graph's ids in a column."""

    @functools.cache
    def matches(column: Column) -> int:
        numbers = column.numbers
        if numbers is not None and (numbers.ndim > 1 or (numbers % 1 > 0).any()):
            return 0
        return int((find(node_ids, column.values) >= 0).sum())

    return matches


def _may_be_row_numbers(column: Column) -> bool:
    """Return whether the column is called as pandas and R call a frame's index."""
    return column.is_called(f"{names.UNNAMED}|index|level0")


def _counts_rows(column: Column) -> bool:
    """Return whether the cells count up from 0 or from 1."""
    if column.distinct.ndim > 1 or len(column.distinct) != len(column.codes):
        return False
    numbers = parsed(column.values)[column.codes]
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _is_key(column: Column) -> bool:
    """Return whether the values hardly repeat."""
    return len(column.distinct) >= 0.9 * len(column.codes)


def _unclear_ids(table: Table, columns: list[Column], cure: str) -> InputError:
    options = " or ".join(map(table.title, columns[:3]))
    return table.error(None, f"the ids may be in {options}; {cure}")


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
    leftovers = [c for c in table.columns[:2] if _may_be_row_numbers(c) and _counts_rows(c)]
    if table.columns[0].is_called(names.UNNAMED):
        leftovers.append(table.columns[0])
    return [column for column in table.columns if column not in (*taken, *leftovers)]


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
