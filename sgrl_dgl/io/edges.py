"""Edges from a table: an edge list or an adjacency matrix."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from sgrl_dgl.io import edge_ids, names
from sgrl_dgl.io.dates import read_times
from sgrl_dgl.io.edge_columns import choose_ends, choose_weights, named_weight_column
from sgrl_dgl.io.edge_layouts import read_adjacency_matrix, skip_line_of_counts
from sgrl_dgl.io.edge_list import Edges
from sgrl_dgl.io.header import with_header
from sgrl_dgl.io.numbers import is_numeric, read_numbers
from sgrl_dgl.io.table import Column, ColumnChoice, Table, join_names
from sgrl_dgl.messages import arg, note

_KONECT_HEADER = re.compile(r"% *(?P<layout>sym|asym|bip)\s+\w+")
_KONECT_COLUMNS = ["from", "to", "weight", "time"]
_KONECT_KINDS = {"sym": ("node", "node"), "asym": ("node", "node"), "bip": ("left", "right")}
_INTEGER_AS_FLOAT = re.compile(r"-?\d+\.0")


class _EdgeColumns(NamedTuple):
    """What each column of an edge list is used for."""

    source: Column
    target: Column
    weight: Column | None
    time: Column | None
    unused: list[Column]


def edges_of_table(
    table: Table,
    header: bool | None,
    node_ids: pd.Index | None,
    choices: tuple[ColumnChoice, ColumnChoice, ColumnChoice],
    time_choice: ColumnChoice = None,
    *,
    ids_are_declared: bool = False,
) -> Edges:
    """Return the edges of an edge list, or of an adjacency matrix in a table.

    `choices` are the caller's columns for the sources, the targets and the weights. `node_ids` are
    those known from other files, which help to tell a header from an edge. If `ids_are_declared`,
    the file has listed its nodes, so even "NULL" is one.
    """
    source_choice, target_choice, weight_choice = choices
    konect = _KONECT_HEADER.match(table.top_comments[0]) if table.top_comments else None
    if konect and len(table.columns) <= len(_KONECT_COLUMNS):
        table = table.with_names(_KONECT_COLUMNS[: len(table.columns)])
    elif source_choice is None and target_choice is None:
        matrix_edges = read_adjacency_matrix(table)
        if matrix_edges is not None:
            return matrix_edges
        if header is None:
            table = skip_line_of_counts(table)

    named_columns = [source_choice, target_choice, time_choice]
    if weight_choice != "none":
        named_columns.append(weight_choice)
    table = with_header(table, header, node_ids, named_columns, is_edge_list=True)
    columns = _choose_columns(table, choices, time_choice)
    table.check_ids(columns.source)
    table.check_ids(columns.target)
    if not ids_are_declared:
        edge_ids.refuse_gaps(table, columns.source, columns.target, node_ids)
    if source_choice is None or target_choice is None:
        edge_ids.refuse_lists(table, columns.source, columns.target)
    _note_columns(table, columns)

    source_kind = names.id_space(columns.source.name)
    target_kind = names.id_space(columns.target.name)
    if konect:
        source_kind, target_kind = _KONECT_KINDS[konect["layout"]]
    kinds = None
    if source_kind and target_kind and source_kind != target_kind:
        kinds = source_kind, target_kind
    has_one_kind = source_kind is not None and source_kind == target_kind
    source, target = _match_float_ids(table, columns.source, columns.target)
    return Edges(
        source,
        target,
        weight=_read_weights(table, columns.weight) if columns.weight else None,
        kinds=kinds,
        has_one_kind=has_one_kind or ids_are_declared,
        time=read_times(table, columns.time) if columns.time else None,
        weight_name=columns.weight.name if columns.weight else None,
    )


def _choose_columns(
    table: Table,
    choices: tuple[ColumnChoice, ColumnChoice, ColumnChoice],
    time_choice: ColumnChoice,
) -> _EdgeColumns:
    """Give each column its use."""
    source_choice, target_choice, weight_choice = choices
    time = None if time_choice is None else table.find(time_choice, "time_column")
    taken = [column for column in (named_weight_column(table, weight_choice), time) if column]
    source, target = choose_ends(table, source_choice, target_choice, taken)

    unused = [column for column in table.columns if column not in (source, target, time)]
    unused = [column for column in unused if not column.is_called(names.UNNAMED)]
    weight = choose_weights(table, weight_choice, unused)
    unused = [column for column in unused if column is not weight]
    return _EdgeColumns(source, target, weight, time, unused)


def _note_columns(table: Table, columns: _EdgeColumns) -> None:
    """Tell the caller what each column is used for."""
    message = (
        f"{table.path.name}: {len(table):,} edges "
        f"from {table.describe(columns.source)} to {table.describe(columns.target)}"
    )
    if columns.weight:
        message += f", weighted by {table.describe(columns.weight)}"
    if columns.time:
        message += f", at the times in {table.describe(columns.time)}"
    if columns.unused:
        message += (
            f"; not used: {join_names([table.describe(column) for column in columns.unused])}"
        )
        if not columns.weight:
            message += f" ({arg('weight_column')} takes weights from one)"
    note(message)


def _match_float_ids(table: Table, source: Column, target: Column) -> tuple[Column, Column]:
    """Return the ends without a final ".0", if one has it on every id and the other has integers.

    pandas writes a column of whole numbers as floats if it ever had a gap.
    """
    for floats, integers in (source, target), (target, source):
        are_floats = all(map(_INTEGER_AS_FLOAT.fullmatch, floats.values))
        if are_floats and all(map(str.isdecimal, integers.values)):
            note(f"{table.path.name}: the ids in {table.describe(floats)} lose their final '.0'")
            return source.map_values(_drop_point_zero), target.map_values(_drop_point_zero)
    return source, target


def _drop_point_zero(value: str) -> str:
    return value.removesuffix(".0")


def _read_weights(table: Table, column: Column) -> np.ndarray:
    """Return the weights, or raise at the first one that is negative or no number."""
    weights = np.full(len(table), np.nan)
    if is_numeric(column):
        weights = read_numbers(table, column)
    is_bad = np.isnan(weights) | (weights < 0)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise table.error(
            row,
            f"the weight is {column[row]!r}, but weights must be numbers that are not negative; "
            f"correct it, or ignore the weights with {arg('weight_column', 'none')}",
        )
    return weights
