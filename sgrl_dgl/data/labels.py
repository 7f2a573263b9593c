"""Labels from a table: a class, a number or several tags for each node."""

import numpy as np
import pandas as pd

from sgrl_dgl.data.targets import NUMBERS, TAGS, tags_in
from sgrl_dgl.errors import InputError
from sgrl_dgl.io import names, nodes
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.numbers import numbers_in, parsed
from sgrl_dgl.io.table import Column, Table, listing
from sgrl_dgl.messages import arg, note


def label_columns(table: Table, ids: Column, choice: Choice, task: str | None) -> list[Column]:
    """One; or for several labels a node, perhaps a column of 0 and 1 for each."""
    if choice is not None:
        is_list = task == TAGS and not table.lookup(choice)
        choices = map(str.strip, str(choice).split(",")) if is_list else [choice]
        rest = [table.find(one, "label_column") for one in choices]
    elif len(rest := nodes.other_columns(table, ids)) > 1 and not (
        task == TAGS and all(_are_flags(c)[c.codes].mean() > 0.5 for c in rest)
    ):
        if table.named and task is None and all(_are_flags(c).all() for c in rest):
            cure = f"or, if each is one, {arg('task', TAGS)}"
            if not any(column.is_called(names.LABEL) for column in rest):
                raise InputError(f"{table.unclear('is the label', 'label_column')} {cure}")
        rest = [c for c in rest if c.is_called(names.LABEL)] if table.named else rest[-1:]
        rest = rest if len(rest) == 1 else []
    if not rest or ids in rest:
        raise table.unclear("is the label", "label_column")
    return rest


def read_labels(table: Table, ids: Column, columns: list[Column], task: str | None) -> pd.Series:
    """The label of each id that has one: text, a float, or a list."""
    note(f"{table.path.name}: labels from {listing([table.title(c) for c in columns], 6)}")
    column, is_wide = columns[0], len(columns) > 1
    blank = np.array([value in nodes.UNLABELLED for value in column.values])
    cells = column.values.copy()
    cells[blank] = None
    if task == TAGS and not is_wide:
        rows = np.arange(len(table))
        # Where a node's labels have a row each, a comma is likelier a part of a name.
        lists = tags_in(cells, "|;," if len(ids.values) == len(table) else "|")
        cells = np.fromiter(lists, object, len(lists))[column.codes]
    else:
        several = "" if task else f", or for several labels a node set {arg('task', TAGS)}"
        rows = nodes.first_rows(table, ids.codes, columns, ids, several)
        cells = cells[column.codes]
        if is_wide or task == NUMBERS:
            cells = _flagged(table, columns) if is_wide else numbers_in(table, column)
    index = pd.Index(ids.values[ids.codes[rows]], object)
    found = pd.Series(cells[rows], index, object)
    if (gaps := found.isna().to_numpy()).all():
        raise table.error(None, f"no row has a label in {table.title(column)}")
    if gaps.any():
        marks = ", ".join(map(repr, sorted(set(column.values[column.codes[rows[gaps]]]))))
        note(f"{table.path.name}: {gaps.sum():,} row(s) have no label ({marks})")
    found = found[~gaps]
    return found.groupby(level=0, sort=False).sum() if task == TAGS and not is_wide else found


def _flags(column: Column) -> np.ndarray:
    spelled = {"yes": "1", "no": "0", "": "0"}
    return parsed(np.array([spelled.get(v.casefold(), v) for v in column.values], object))


def _are_flags(column: Column) -> np.ndarray:
    """For each of its values."""
    blank = [value in nodes.UNLABELLED for value in column.values]
    return np.isin(_flags(column), (0, 1)) | blank


def _flagged(table: Table, columns: list[Column]) -> np.ndarray:
    """For each row, the names of its columns of 1; or None if it is blank, or has a gap."""
    for column in columns:
        table.refuse(column, ~_are_flags(column), "but must hold 0 or 1")
    flags = np.column_stack([_flags(column)[column.codes] for column in columns])
    titles = np.array([c.name or str(table.columns.index(c)) for c in columns], object)
    unknown = np.isnan(flags).any(axis=1) | np.all([c.is_empty() for c in columns], axis=0)
    lists = (None if u else list(titles[row == 1]) for row, u in zip(flags, unknown, strict=True))
    return np.fromiter(lists, object, len(flags))
