"""Decides whether a table's first row names its columns."""

import dataclasses

import numpy as np
import pandas as pd

from sgrl_dgl.io.tables import names, numbers
from sgrl_dgl.io.tables.table import Column, Table, is_name
from sgrl_dgl.messages import arg, note


def with_header(
    table: Table,
    header: bool | None,
    node_ids: pd.Index | None,
    edges: bool = False,
) -> Table:
    """The table with its columns named, if it has a header. `node_ids` are those of other files."""
    if not table.named and (_has_header(table, node_ids, edges) if header is None else header):
        # Files that were joined repeat their header.
        repeats = np.logical_and.reduce([c.codes == c.codes[0] for c in table.columns])
        if repeats.sum() > 1:
            note(f"{table.path.name}: skipped {repeats.sum() - 1} repeat(s) of the header")
        columns = [dataclasses.replace(column, name=column[0]) for column in table.columns]
        table = dataclasses.replace(table, columns=columns).take(~repeats)
        if len(table) == 0:
            raise table.error(None, "there is a header, but no rows; export it again")
    given = pd.Index([c.name for c in table.columns if c.name])
    if given.has_duplicates:
        raise table.error(None, f"two columns are named {given[given.duplicated()][0]!r}")
    kept = [c for c in table.columns if c.name != "" or not c.is_empty().all()]
    if len(kept) < 2:
        raise table.error(None, "expected two columns or more, found one")
    return dataclasses.replace(table, columns=kept)


def _has_header(table: Table, node_ids: pd.Index | None, edges: bool) -> bool:
    first = [column[0] for column in table.columns]
    like_first = np.logical_and.reduce([c.codes == c.codes[0] for c in table.columns])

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
    if any(character.isdigit() for character in first[0] + first[1]) or len(table) == 1:
        return False
    if all(
        any(map(str.isdigit, value)) for value in table.take(~like_first).columns[0].values[:1000]
    ):
        return True
    cure = f"say with {arg('header', True)} or {arg('header', False)}"
    raise table.error(0, f"can't tell whether {first[:3]} is a header or an edge; {cure}")
