"""One source of features as it was read: a table's columns, or a matrix with named columns."""

import dataclasses
import re
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import memory
from sgrl_dgl.io import names
from sgrl_dgl.io.nodes import first_rows
from sgrl_dgl.io.numbers import is_numeric, numbers_in
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.messages import arg, note


@dataclass(frozen=True, eq=False)
class NodeMatrix:
    """In a dense matrix a missing row means "unknown", and in a sparse one 0."""

    ids: np.ndarray  # Distinct, one a row.
    names: list[str]
    matrix: FeatureMatrix
    numbered: bool = False  # The rows came without ids, and stand for the nodes in order.


@dataclass(frozen=True, eq=False)
class NodeTable:
    ids: np.ndarray
    table: Table  # Only its columns of features, with a row for each of `ids`.
    left_out: dict[str, str] = field(default_factory=dict)  # Why, for each such column's name.
    insisted: bool = False  # The caller named its columns.


NodeFeatures = NodeMatrix | NodeTable


def read_features(table: Table, ids: Column, columns: list[Column]) -> NodeFeatures:
    """A row for each node, or a row for each node and feature."""
    if not columns:
        raise table.error(None, f"it has no feature column; leave out {arg('features')}")
    feature = [column for column in columns if column.is_called(names.FEATURE)]
    value = [column for column in columns if column.is_called(names.VALUE)]
    repeats = len(ids.values) < len(table)
    if len(feature) == len(value) == 1 and (
        repeats or (len(columns) == 2 and _names_features(feature[0]))
    ):
        if unused := [table.title(c) for c in columns if c not in feature + value]:
            note(f"{table.path.name}: not used: {', '.join(unused)}")
        return _long(table, ids, feature + value)
    return _long(table, ids, columns) if _is_long(ids, columns) else read_wide(table, ids, columns)


def _names_features(column: Column) -> bool:
    """With one row a node, "term" above numbers is a loan's, and not a word."""
    return not (
        re.fullmatch("term|word|token", names.plain(column.name or "")) and is_numeric(column)
    )


def _is_long(ids: Column, columns: list[Column]) -> bool:
    """Whether nodes have several rows because the first column names a feature."""
    if len(columns) > 2:
        return False
    width = len(columns[0].distinct)
    pairs = np.unique(ids.codes.astype(np.int64) * width + columns[0].codes)
    several = np.bincount(pairs // width) > 1
    if columns[0].is_called(names.FEATURE):
        return bool(several.any())
    return len(several) > 2 and bool(several.mean() > 0.5)


def _long(table: Table, ids: Column, columns: list[Column]) -> NodeMatrix:
    feature, *value = columns
    values = numbers_in(table, value[0]) if value else np.ones(len(table))
    note(
        f"{table.path.name}: {len(table):,} rows of a node, a feature ({table.title(feature)}) and "
        + ("its value" if value else "no value, so 1")
    )
    keys = ids.codes.astype(np.int64) * len(table.ids(feature).values) + feature.codes
    rows = first_rows(table, keys, value, ids)
    if empty := np.isnan(values[rows]).sum():
        note(f"{table.path.name}: {empty:,} empty value(s) count as 0")
    entries = np.nan_to_num(values[rows]), (ids.codes[rows], feature.codes[rows])
    matrix = sp.csr_array(entries, shape=(len(ids.values), len(feature.values)))
    return NodeMatrix(ids.values, list(feature.values), matrix)


def read_wide(table: Table, ids: Column, columns: list[Column]) -> NodeTable:
    """Columns without a name are called by their place among these, from 0."""
    memory.require(24 * len(table) * len(columns), f"{table.path}", "save it as a sparse .npz")
    rows = np.sort(first_rows(table, ids.codes, columns, ids))
    note(f"{table.path.name}: {len(rows):,} rows of {len(columns):,} feature column(s)")
    wide = dataclasses.replace(table, columns=columns)
    wide = wide.with_names([column.name or str(i) for i, column in enumerate(columns)])
    return NodeTable(
        ids.values[ids.codes[rows]], wide.take(rows) if len(rows) < len(table) else wide
    )
