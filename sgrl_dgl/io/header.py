"""Decides what names a table's columns: its first row, the comment above it, or nothing."""

import dataclasses
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from sgrl_dgl.io import missing, names
from sgrl_dgl.io.names import is_name
from sgrl_dgl.io.numbers import is_word, parse_floats
from sgrl_dgl.io.separators import split_line
from sgrl_dgl.io.table import POSITION, Column, Table
from sgrl_dgl.messages import arg, note

SAMPLE_VALUES = 1000  # So many of a column's values are compared with its first cell.

_DIGITS = re.compile(r"\d+")
_NUMBER_OR_EMPTY = re.compile(r"[\d.+-]*")
_NUMBERED_PAIR = re.compile(r"(\D{2,})[01]\n\1[12]")  # Such as "gene1" and "gene2", a line each.


def with_header(
    table: Table,
    header: bool | None,
    node_ids: pd.Index | None,
    choices: Iterable[str | int | None] = (),
    is_edge_list: bool = False,
) -> Table:
    """Return the table with any header taken as its names, and without unnamed empty columns.

    `header` says whether the first row is one, and None has that guessed. `node_ids` are those
    known from other files, and `choices` are the columns that the caller asked for.
    """
    if not table.has_names:
        table = _name_columns(table, header, node_ids, choices, is_edge_list)
    column_names = pd.Index([column.name for column in table.columns if column.name])
    if column_names.has_duplicates and not is_edge_list:
        repeated = column_names[column_names.duplicated()][0]
        raise table.error(None, f"two columns are named {repeated!r}")
    kept = [column for column in table.columns if column.name != "" or not column.is_empty().all()]
    if len(kept) < 2:
        raise table.error(None, "expected two columns or more, found one")
    return table.with_columns(kept)


def _name_columns(
    table: Table,
    header: bool | None,
    node_ids: pd.Index | None,
    choices: Iterable[str | int | None],
    is_edge_list: bool,
) -> Table:
    """Return the table named by its first row or by a comment, or else as it is."""
    if header is False:
        return table
    first_row = _FirstRow(table, node_ids, is_edge_list)
    if header is None:
        chosen_names = {
            choice.casefold()
            for choice in choices
            if isinstance(choice, str) and not POSITION.fullmatch(choice)
        }
        if not _has_any_name(first_row.cells, chosen_names) and not first_row.is_header():
            return _name_by_comment(table, chosen_names)

    num_repeats = np.sum(~first_row.is_body) - 1  # Files that were joined repeat their header.
    if num_repeats:
        note(f"{table.path.name}: skipped {num_repeats} repeat(s) of the header")
    table = table.with_names(first_row.cells).take(first_row.is_body)
    if len(table) == 0:
        raise table.error(None, "there is a header, but no rows; export it again")
    return table


def _has_any_name(cells: list[str], casefolded_names: set[str]) -> bool:
    return any(cell.casefold() in casefolded_names for cell in cells)


def _name_by_comment(table: Table, chosen_names: set[str]) -> Table:
    """Return the table named by the nearest comment above it that reads like a header, if any."""
    for comment in reversed(table.top_comments):
        cells = split_line(comment.lstrip("#% "), table.separator or "")
        if len(cells) != len(table.columns):
            continue
        if is_name(cells[0], f"{names.SOURCE}|{names.ID}") or _has_any_name(cells, chosen_names):
            return dataclasses.replace(table.with_names(cells), named_by_comment=True)
    return table


class _FirstRow:
    """A table's first row, and the evidence on whether it is a header."""

    def __init__(self, table: Table, node_ids: pd.Index | None, is_edge_list: bool) -> None:
        self.table = table
        self.node_ids = node_ids
        self.is_edge_list = is_edge_list
        self.cells = table.first_row()
        # For each row, whether it is neither the first row nor a copy of it.
        self.is_body = np.logical_or.reduce([c.codes != c.codes[0] for c in table.columns])

    def is_header(self) -> bool:
        """Return whether the row is a header. The first rule that applies decides."""
        cells = self.cells
        columns = self.table.columns
        if cells[0] == "" and (len(cells) > 2 or not self.is_edge_list):  # Above pandas' index.
            return True

        if self.is_edge_list:
            if is_name(cells[0], names.SOURCE) and is_name(cells[1], names.TARGET):
                return not self._recurs(cells[0], columns) and not self._recurs(cells[1], columns)
            # This comes before the test for nodes, since a table of features may have the same
            # word above its ids, and `node_ids` then holds it.
            if self._has_words_above_integer_ends():
                return True
            if self._is_node(cells[0]) or self._is_node(cells[1]):
                return False
        elif self._is_node(cells[0]):
            return False
        elif is_name(cells[0], names.ID):
            return True

        texts = np.array(cells, object)
        are_words = is_word(texts, parse_floats(texts))
        if not are_words.any():
            return False
        if any(self._is_mostly_numbers(columns[i]) for i in np.flatnonzero(are_words)):
            return True
        has_default_names = cells[1:] == [str(i) for i in range(len(cells) - 1)]  # From pandas.
        if len(cells) > 2 and has_default_names:
            return len(cells) > 3 or not self._recurs(cells[2], columns[2:])
        if not are_words.all() or any(self._recurs(column[0], [column]) for column in columns):
            return False

        # The row is all words, and none of them occurs again in its column.
        if self.node_ids is not None or any(is_name(cell, names.ANY) for cell in cells):
            return True
        if len(self.table) == 1:
            return False
        return self._differs_from_ids_below()

    def _recurs(self, cell: str, columns: list[Column]) -> bool:
        """Return whether the cell occurs in the body of one of the columns."""
        for column in columns:
            has_cell = (column.values == cell)[column.codes]
            if (has_cell & self.is_body).any():
                return True
        return False

    def _is_node(self, cell: str) -> bool:
        """Return whether the cell is a known id, or an end of another edge."""
        if self.node_ids is not None and cell in self.node_ids:
            return True
        return self.is_edge_list and self._recurs(cell, self.table.columns[:2])

    def _sample_of_ends(self) -> list[str]:
        """Return some of the values in the body of the first two columns."""
        values: list[str] = []
        for column in self.table.columns[:2]:
            values.extend(column.take(self.is_body).values[:SAMPLE_VALUES])
        return values

    def _has_words_above_integer_ends(self) -> bool:
        """Return whether the first two cells are no numbers, and those below them are integers."""
        if len(self.table) == 1 or any(map(_NUMBER_OR_EMPTY.fullmatch, self.cells[:2])):
            return False
        return all(map(str.isdecimal, self._sample_of_ends()))

    def _is_mostly_numbers(self, column: Column) -> bool:
        """Return whether most of the filled cells at the top of the column's body are numbers."""
        sample = column.values[column.codes[self.is_body][:SAMPLE_VALUES]]
        filled = sample[~missing.IN_NUMBERS.mask(sample)]
        return len(filled) > 0 and np.isnan(parse_floats(filled)).mean() < 0.5

    def _differs_from_ids_below(self) -> bool:
        """Return whether the first two cells are unlike the ids below, or raise if it is unclear.

        But for its digits, an id looks like those below it. "gene1" above "TP53" doesn't.
        """
        shapes_below = {_DIGITS.sub("0", value) for value in self._sample_of_ends()}
        shapes = [_DIGITS.sub("0", cell) for cell in self.cells[:2]]
        if _NUMBERED_PAIR.fullmatch("\n".join(self.cells[:2])) and shapes[0] not in shapes_below:
            return True
        if any("0" in shape for shape in shapes):
            return False
        if all("0" in shape for shape in shapes_below):
            return True
        problem = f"can't tell whether {self.cells[:3]} is a header or an edge"
        advice = f"say with {arg('header', True)} or {arg('header', False)}"
        raise self.table.error(0, f"{problem}; {advice}")
