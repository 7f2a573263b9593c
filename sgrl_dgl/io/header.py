"""Decides what names a table's columns: its first row, the comment above it, or nothing."""

import dataclasses
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from sgrl_dgl.io import names, numbers
from sgrl_dgl.io.delimited import fields
from sgrl_dgl.io.names import is_name
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg, note


def with_header(
    table: Table,
    header: bool | None,
    node_ids: pd.Index | None,
    chosen: Iterable[str | int | None] = (),
    edges: bool = False,
) -> Table:
    """`node_ids` are those of other files, and `chosen` the columns that the caller asked for."""
    if not table.named:
        first = [column[0] for column in table.columns]
        like_first = np.logical_and.reduce([c.codes == c.codes[0] for c in table.columns])
        wanted = {
            c.casefold() for c in chosen if isinstance(c, str) and not re.fullmatch(r"-?\d+", c)
        }
        if header is None and not wanted.isdisjoint(map(str.casefold, first)):
            header = True
        if _is_header(table, like_first, node_ids, edges) if header is None else header:
            if like_first.sum() > 1:  # Files that were joined repeat their header.
                note(f"{table.path.name}: skipped {like_first.sum() - 1} repeat(s) of the header")
            table = table.with_names(first).take(~like_first)
            if len(table) == 0:
                raise table.error(None, "there is a header, but no rows; export it again")
        elif header is None:
            table = _named_by_comment(table, wanted)
    given = pd.Index([column.name for column in table.columns if column.name])
    if given.has_duplicates and not edges:
        raise table.error(None, f"two columns are named {given[given.duplicated()][0]!r}")
    kept = [c for c in table.columns if c.name != "" or not c.is_empty().all()]
    if len(kept) < 2:
        raise table.error(None, "expected two columns or more, found one")
    return dataclasses.replace(table, columns=kept)


def _named_by_comment(table: Table, wanted: set[str]) -> Table:
    for comment in reversed(table.heading):
        cells = fields(comment.lstrip("#% "), table.separator or "")
        known = is_name(cells[0], f"{names.SOURCE}|{names.ID}") if cells else False
        if len(cells) == len(table.columns) and (known or wanted & set(map(str.casefold, cells))):
            return dataclasses.replace(table.with_names(cells), named_by_comment=True)
    return table


def _is_header(
    table: Table, like_first: np.ndarray, node_ids: pd.Index | None, edges: bool
) -> bool:
    first = [column[0] for column in table.columns]

    def recurs(cell: str, columns: list[Column]) -> bool:
        return any(((c.values == cell)[c.codes] & ~like_first).any() for c in columns)

    def is_node(cell: str) -> bool:
        is_known = node_ids is not None and cell in node_ids
        return is_known or (edges and recurs(cell, table.columns[:2]))

    if first[0] == "" and (len(first) > 2 or not edges):  # Above pandas' index.
        return True
    if edges and is_name(first[0], names.SOURCE) and is_name(first[1], names.TARGET):
        return not (recurs(first[0], table.columns) or recurs(first[1], table.columns))
    if not edges and is_name(first[0], names.ID) and not is_node(first[0]):
        return True
    # A table of features may have the same word above its ids.
    numbered = (
        edges
        and len(table) > 1
        and all(
            all(map(str.isdecimal, c.take(~like_first).values[:1000])) for c in table.columns[:2]
        )
    )
    if numbered and not any(re.fullmatch(r"[\d.+-]*", cell) for cell in first[:2]):
        return True
    if any(map(is_node, first[: 2 if edges else 1])):
        return False

    cells = np.array(first, object)
    is_word = np.isnan(numbers.parsed(cells)) & ~numbers.is_missing(cells)
    if not is_word.any():
        return False
    for column, word in zip(table.columns, is_word, strict=True):
        below = column.values[column.codes[~like_first][:1000]]
        below = below[~numbers.is_missing(below)]
        if word and len(below) and np.isnan(numbers.parsed(below)).mean() < 0.5:
            return True  # A word above numbers.
    if len(first) > 2 and first[1:] == [str(i) for i in range(len(first) - 1)]:
        return len(first) > 3 or not recurs(first[2], table.columns[2:])  # pandas' default names.
    if not is_word.all() or any(recurs(column[0], [column]) for column in table.columns):
        return False
    if node_ids is not None or any(is_name(cell, names.ANY) for cell in first):
        return True
    if len(table) == 1:
        return False
    # But for its digits, an id looks like those below it. "gene1" above "TP53" doesn't.
    shapes = {
        re.sub(r"\d+", "0", value)
        for c in table.columns[:2]
        for value in c.take(~like_first).values[:1000]
    }
    ends = [re.sub(r"\d+", "0", cell) for cell in first[:2]]
    if re.fullmatch(r"(\D{2,})[01]\n\1[12]", "\n".join(first[:2])) and ends[0] not in shapes:
        return True
    if any("0" in shape for shape in ends):
        return False
    if all("0" in shape for shape in shapes):
        return True
    cure = f"say with {arg('header', True)} or {arg('header', False)}"
    raise table.error(0, f"can't tell whether {first[:3]} is a header or an edge; {cure}")
