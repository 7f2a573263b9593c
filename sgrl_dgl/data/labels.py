"""Labels from a table: a class, a number or several tags for each node."""

import numpy as np
import pandas as pd

from sgrl_dgl.data.targets import MULTILABEL, REGRESSION, split_tags
from sgrl_dgl.errors import InputError
from sgrl_dgl.io import missing, names, nodes
from sgrl_dgl.io.numbers import parse_floats, read_numbers
from sgrl_dgl.io.table import Column, ColumnChoice, Table, join_names
from sgrl_dgl.messages import arg, note

_FLAG_WORDS = {"yes": "1", "no": "0", "": "0"}


def find_label_columns(
    table: Table, ids: Column, choice: ColumnChoice, task: str | None
) -> list[Column]:
    """Return the column of labels, or for a multilabel task perhaps a 0/1 column for each."""
    if choice is None:
        columns = _guess_label_columns(table, ids, task)
    elif task == MULTILABEL and table.lookup(choice) is None:
        columns = [table.find(name.strip(), "label_column") for name in str(choice).split(",")]
    else:
        columns = [table.find(choice, "label_column")]
    if not columns or ids in columns:
        raise table.ambiguity_error("is the label", "label_column")
    return columns


def _guess_label_columns(table: Table, ids: Column, task: str | None) -> list[Column]:
    """Return the columns that hold the labels, or none if that can't be told."""
    columns = nodes.other_columns(table, ids)
    if len(columns) <= 1:
        return columns
    if task == MULTILABEL and all(map(_is_mostly_flags, columns)):
        return columns
    if not table.has_names:
        return columns[-1:]
    named_as_label = [column for column in columns if column.is_called(names.LABEL)]
    if len(named_as_label) == 1:
        return named_as_label
    if not named_as_label and task is None and all(_is_flag(column).all() for column in columns):
        error = table.ambiguity_error("is the label", "label_column")
        raise InputError(f"{error} or, if each is one, {arg('task', MULTILABEL)}")
    return []


def read_labels(table: Table, ids: Column, columns: list[Column], task: str | None) -> pd.Series:
    """Return the label of each id that has one: text, a float, or a list of tags."""
    note(f"{table.path.name}: labels from {join_names([table.describe(c) for c in columns], 6)}")
    column = columns[0]
    has_tags_in_cells = task == MULTILABEL and len(columns) == 1
    if has_tags_in_cells:  # A node may have several rows, whose tags add up.
        rows = np.arange(len(table))
    else:
        advice = "" if task else f", or for several labels a node set {arg('task', MULTILABEL)}"
        rows = nodes.unique_rows(table, ids.codes, columns, ids, advice)
    index = pd.Index(ids.values[ids.codes[rows]], object)
    labels = pd.Series(_label_of_each_row(table, ids, columns, task)[rows], index, object)

    is_gap = labels.isna().to_numpy()
    if is_gap.all():
        raise table.error(None, f"no row has a label in {table.describe(column)}")
    if is_gap.any():
        spellings = sorted(set(column.values[column.codes[rows[is_gap]]]))
        quoted = ", ".join(map(repr, spellings))
        note(f"{table.path.name}: {is_gap.sum():,} row(s) have no label ({quoted})")
    labels = labels[~is_gap]
    if has_tags_in_cells:
        return labels.groupby(level=0, sort=False).sum()
    return labels


def _label_of_each_row(
    table: Table, ids: Column, columns: list[Column], task: str | None
) -> np.ndarray:
    """Return each row's class, number or list of tags, with None or NaN for a gap."""
    if len(columns) > 1:
        return _tags_of_flag_columns(table, columns)
    column = columns[0]
    if task == REGRESSION:
        return read_numbers(table, column)
    values = column.values.copy()
    values[missing.IN_LABELS.mask(column.values)] = None
    if task == MULTILABEL:
        # Where a node's labels have a row each, a comma is likelier a part of a name.
        has_row_per_node = len(ids.values) == len(table)
        tag_lists = split_tags(values, "|;," if has_row_per_node else "|")
        values = np.fromiter(tag_lists, object, len(tag_lists))
    return values[column.codes]


def _parse_flags(column: Column) -> np.ndarray:
    """Return each distinct value as a number, where "yes" is 1, and "no" and "" are 0."""
    texts = [_FLAG_WORDS.get(value.casefold(), value) for value in column.values]
    return parse_floats(np.array(texts, object))


def _is_flag(column: Column) -> np.ndarray:
    """Return for each distinct value whether it is 0, 1 or a gap."""
    return np.isin(_parse_flags(column), (0, 1)) | missing.IN_LABELS.mask(column.values)


def _is_mostly_flags(column: Column) -> bool:
    return _is_flag(column)[column.codes].mean() > 0.5


def _tags_of_flag_columns(table: Table, columns: list[Column]) -> np.ndarray:
    """Return for each row the names of its columns of 1, or None if it is blank or has a gap."""
    for column in columns:
        table.reject_values(column, ~_is_flag(column), "but must hold 0 or 1")
    flags = np.column_stack([_parse_flags(column)[column.codes] for column in columns])
    tags = np.array([column.name or str(table.columns.index(column)) for column in columns], object)
    is_unknown = np.isnan(flags).any(axis=1) | table.with_columns(columns).is_blank()
    tag_lists = np.full(len(flags), None, object)
    for row in np.flatnonzero(~is_unknown):
        tag_lists[row] = list(tags[flags[row] == 1])
    return tag_lists
