"""Features from a table: a row for each node, or a row for each node and feature."""

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import memory
from sgrl_dgl.io.named import NamedFeatures, note_lookalikes
from sgrl_dgl.io.tables import names
from sgrl_dgl.io.tables.nodes import first_rows
from sgrl_dgl.io.tables.numbers import numbers_in
from sgrl_dgl.io.tables.table import Column, Table
from sgrl_dgl.messages import arg, note

# A text column with more values than this, most of them used once, is names or prose.
MOST_SINGULAR_CATEGORIES = 50


def read_features(table: Table, ids: Column, columns: list[Column]) -> NamedFeatures:
    if not columns:
        raise table.error(None, f"it has no feature column; leave out {arg('features')}")
    feature = [column for column in columns if column.is_called(names.FEATURE)]
    value = [column for column in columns if column.is_called(names.VALUE)]
    if len(feature) == len(value) == 1 and (len(columns) == 2 or len(ids.values) < len(table)):
        if unused := [table.title(c) for c in columns if c not in feature + value]:
            note(f"{table.path.name}: not used: {', '.join(unused)}")
        return _long(table, ids, feature + value)
    if _is_long(ids, columns):
        return _long(table, ids, columns)
    return read_wide(table, ids, columns)


def _is_long(ids: Column, columns: list[Column]) -> bool:
    """Whether nodes have several rows because the first column names a feature."""
    if len(columns) > 2:
        return False
    width = len(columns[0].values)
    pairs = np.unique(ids.codes.astype(np.int64) * width + columns[0].codes)
    several = np.bincount(pairs // width) > 1
    if columns[0].is_called(names.FEATURE):
        return bool(several.any())
    return len(several) > 2 and bool(several.mean() > 0.5)


def _long(table: Table, ids: Column, columns: list[Column]) -> NamedFeatures:
    feature, *value = columns
    values = numbers_in(table, value[0]) if value else np.ones(len(table))
    if values is None:
        raise table.error(0, f"{table.title(value[0])} holds {value[0][0]!r}; expected a number")
    note(
        f"{table.path.name}: {len(table):,} rows of a node ({table.title(ids)}), "
        f"a feature ({table.title(feature)}) and {'its value' if value else 'no value, so 1'}"
    )
    keys = ids.codes.astype(np.int64) * len(table.ids(feature).values) + feature.codes
    rows = first_rows(table, keys, [values], ids)
    if empty := np.isnan(values[rows]).sum():
        note(f"{table.path.name}: {empty:,} empty value(s) count as 0")
    entries = np.nan_to_num(values[rows]), (ids.codes[rows], feature.codes[rows])
    matrix = sp.csr_array(entries, shape=(len(ids.values), len(feature.values)))
    return NamedFeatures.of_counts(ids.values, list(feature.values), matrix)


def read_wide(table: Table, ids: Column, columns: list[Column]) -> NamedFeatures:
    memory.require(24 * len(table) * len(columns), f"{table.path}", "save it as a sparse .npz")
    titles = [column.name or str(i) for i, column in enumerate(columns)]
    numeric = [numbers_in(table, column) for column in columns]
    cells = [c.codes if found is None else found for c, found in zip(columns, numeric, strict=True)]
    rows = first_rows(table, ids.codes, cells, ids)
    shape = f"{len(rows):,} rows of {len(columns):,} feature column(s)"
    note(f"{table.path.name}: {shape}, ids from {table.title(ids)}")

    measured, indicators, blocks = {}, [], [sp.csr_array((len(rows), 0))]
    for title, column, numbers in zip(titles, columns, numeric, strict=True):
        if numbers is not None:
            measured[title] = numbers[rows]
            continue
        text = column.take(rows)
        about = f"{table.path.name}: {table.title(column)} is text with {len(text.values):,} values"
        if len(text.values) > max(MOST_SINGULAR_CATEGORIES, len(rows) / 2):
            note(f"{about}, too many for categories; not used", repair=True)
            continue
        note(f"{about}; each becomes a feature")
        note_lookalikes(list(text.values), f"value(s) of {table.title(column)}")
        one_hot = sp.csr_array((np.ones(len(rows)), text.codes, np.arange(len(rows) + 1)))
        blocks.append(one_hot[:, text.values != ""])
        indicators += [f"{title}={value}" for value in text.values if value]
    if not measured and not indicators:
        raise table.error(None, f"no column has numbers or categories; leave out {arg('features')}")
    dense = np.column_stack([*measured.values(), np.empty((len(rows), 0))])
    counted = sp.hstack(blocks, format="csr")
    return NamedFeatures(ids.values[ids.codes[rows]], list(measured), dense, indicators, counted)
