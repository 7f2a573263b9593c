"""Edges from a table: which of its columns are the ends, the weights and the times."""

import dataclasses
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sgrl_dgl.io import names
from sgrl_dgl.io.dates import read_times
from sgrl_dgl.io.edge_layouts import read_adjacency_matrix, skip_line_of_counts
from sgrl_dgl.io.edge_list import Edges
from sgrl_dgl.io.header import with_header
from sgrl_dgl.io.numbers import is_numeric, parse_floats, read_numbers
from sgrl_dgl.io.table import Column, Table, join_names
from sgrl_dgl.messages import arg, note, note_and_warn

ColumnChoice = str | int | None  # A column by its name or its position; None has it guessed.

SAMPLE_IDS = 1000  # So many of an end's values are checked for being single ids.
OVERLAP_SAMPLE_IDS = 100_000  # So many of a column's values are compared with another's.
MIN_ROWS_FOR_OVERLAP = 5  # In fewer rows, shared values say nothing.
# A third column rivals the first two if it overlaps with one of them by more than this share, and
# by this many times their own overlap.
MIN_RIVAL_OVERLAP = 0.3
MIN_RIVAL_RATIO = 1.5
MAX_SHARE_OF_ID_LISTS = 1 / 3  # Up to this share, targets such as "a b" may be single ids.
UNIX_TIME_RANGES = (3e8, 4.3e9), (3e11, 4.3e12)  # From 1979 on, in seconds and in milliseconds.
YEARS = range(1900, 2100)

_KONECT_HEADER = re.compile(r"% *(?P<layout>sym|asym|bip)\s+\w+")
_KONECT_COLUMNS = ["from", "to", "weight", "time"]
_SHORT_SOURCE_NAME = "[ui]|0"  # As in "u,v", "i,j" and pandas' "0,1".
_BETWEEN_IDS = re.compile(r"\s*[,;| ]\s*")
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
) -> Edges:
    """Return the edges of an edge list, or of an adjacency matrix in a table.

    `choices` are the caller's columns for the sources, the targets and the weights. `node_ids` are
    those known from other files, which help to tell a header from an edge.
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
    _note_columns(table, columns)

    kinds = _neo4j_kinds(columns.source, columns.target)
    if konect and konect["layout"] == "bip":
        kinds = ("left", "right")
    source, target = _match_float_ids(table, columns.source, columns.target)
    return Edges(
        source,
        target,
        weight=_read_weights(table, columns.weight) if columns.weight else None,
        kinds=kinds,
        time=read_times(table, columns.time) if columns.time else None,
        weight_name=columns.weight.name if columns.weight else None,
    )


def _choose_columns(
    table: Table,
    choices: tuple[ColumnChoice, ColumnChoice, ColumnChoice],
    time_choice: ColumnChoice,
) -> _EdgeColumns:
    """Give each column its use: by the caller's choice, else by its name, else by its position."""
    source_choice, target_choice, weight_choice = choices
    source = _find_column(table, source_choice, "source_column", names.SOURCE)
    target = _find_column(table, target_choice, "target_column", names.TARGET)
    weight = None
    if weight_choice != "none":
        weight = _find_column(table, weight_choice, "weight_column", names.WEIGHT)
    time = None
    if time_choice is not None:
        time = table.find(time_choice, "time_column")

    unused = [column for column in table.columns if column not in (source, target, weight, time)]
    num_missing = [source, target].count(None)
    if len(unused) > num_missing:
        unused = [column for column in unused if not column.is_called(names.UNNAMED)]
    has_spare_columns = num_missing > 0 and len(unused) > num_missing
    if len(unused) < num_missing or (has_spare_columns and _are_ends_ambiguous(table, unused)):
        raise table.ambiguity_error("are the ends of the edges", "source_column", "target_column")
    if source is None:
        source = unused.pop(0)
    if target is None:
        target = unused.pop(0)

    table.check_ids(source)
    table.check_ids(target)
    if source is target:
        problem = f"{table.describe(source)} is both source and target"
        raise table.error(None, f"{problem}; name two columns")
    if source_choice is None or target_choice is None:
        _check_single_ids(table, source, target)

    has_header = table.has_names and not table.named_by_comment
    may_guess_weight = weight_choice is None and weight is None and not has_header
    if may_guess_weight and len(unused) == 1 and _is_weight_column(table, unused[0]):
        weight = unused.pop()
    return _EdgeColumns(source, target, weight, time, unused)


def _find_column(table: Table, choice: ColumnChoice, argument: str, pattern: str) -> Column | None:
    """Return the chosen column, or else the first whose name fits the pattern, or else None."""
    if choice is not None:
        return table.find(choice, argument)
    return next((column for column in table.columns if column.is_called(pattern)), None)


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


def _are_ends_ambiguous(table: Table, columns: list[Column]) -> bool:
    """Return whether the first two of several columns with no known use may not be the ends."""
    if table.has_names and not columns[0].is_called(_SHORT_SOURCE_NAME):
        return not _are_named_as_pair(columns)
    return _do_values_suggest_other_ends(table, columns)


def _are_named_as_pair(columns: list[Column]) -> bool:
    """Return whether the first two names are like "gene1" and "gene2", or are the only ids."""
    first, second, *others = (column.name or "" for column in columns)
    are_ids = names.has_id_suffix(first) and names.has_id_suffix(second)
    if are_ids and not any(re.search("(?i)id$", name) for name in others):
        return True
    return first.rstrip("1aA") == second.rstrip("2bB")


def _do_values_suggest_other_ends(table: Table, columns: list[Column]) -> bool:
    """Return whether a third column shares ids with the first two more than they do themselves."""
    # Two columns are left only if one end is known. The first then stands in for a third.
    third_column = columns[2] if len(columns) > 2 else columns[0]
    first = set(columns[0].values[:OVERLAP_SAMPLE_IDS])
    second = set(columns[1].values[:OVERLAP_SAMPLE_IDS])
    third = set(third_column.values[:OVERLAP_SAMPLE_IDS])
    has_enough_rows = len(table) >= MIN_ROWS_FOR_OVERLAP

    has_row_per_node = len(columns) > 3 and has_enough_rows and len(first) == len(table)
    if has_row_per_node and all(first.issuperset(column.values) for column in columns):
        raise table.error(None, "this looks like an adjacency list; give it the extension .adjlist")
    # In "head, relation, tail", the middle column has few values, and none of them is an id.
    if first.isdisjoint(second) and not first.isdisjoint(third) and len(second) < len(third):
        return True

    rival_overlap = max(_overlap(first, third), _overlap(second, third))
    threshold = max(MIN_RIVAL_OVERLAP, MIN_RIVAL_RATIO * _overlap(first, second))
    if len(columns) > 2 and has_enough_rows and rival_overlap > threshold:
        if not is_numeric(third_column):
            return True
        # Weights overlap with integer ids by chance.
        advice = f"if they are not, set {arg('source_column')} and {arg('target_column')}"
        note_and_warn(f"{table.path.name}: the first two columns are taken as the ends; {advice}")
    return False


def _overlap(a: set[str], b: set[str]) -> float:
    """Return the share of the larger set that the other one has too."""
    return len(a & b) / max(len(a), len(b))


def _check_single_ids(table: Table, source: Column, target: Column) -> None:
    """Raise if the rows stand in brackets, or if the targets are lists of ids."""
    sources = source.values[:SAMPLE_IDS]
    if all(value[0] in "([{" and value[-1] not in ")]}" for value in sources):
        raise table.error(0, "each row stands in brackets; remove them")

    targets = target.values[:SAMPLE_IDS]
    split_targets = [_BETWEEN_IDS.split(value.strip("[]")) for value in targets]
    if all(len(ids) == 1 for ids in split_targets):
        return
    source_ids = set(source.values)
    is_list = np.array(
        [len(ids) > 1 and not source_ids.isdisjoint(ids[:3]) for ids in split_targets]
    )
    if is_list.mean() > MAX_SHARE_OF_ID_LISTS and source_ids.isdisjoint(targets[is_list]):
        is_bad = np.pad(is_list, (0, len(target.values) - len(targets)))
        advice = "for an adjacency list, give the file the extension .adjlist"
        table.reject_values(target, is_bad, f"several ids; {advice}")


def _is_weight_column(table: Table, column: Column) -> bool:
    """Return whether an unnamed column holds numbers other than Unix times. Years get a warning."""
    if not is_numeric(column):
        return False
    values = parse_floats(column.values)
    prefix = f"{table.path.name}: {table.describe(column)} looks like times"
    advice = f"{arg('weight_column')} settles it"
    for low, high in UNIX_TIME_RANGES:
        if ((low < values) & (values < high)).all():
            note_and_warn(f"{prefix}, and is not used; {advice}")
            return False
    if len(values) > 1 and np.isin(values, YEARS).all():
        note_and_warn(f"{prefix}, and is taken as weights; {advice}")
    return True


def _neo4j_kinds(source: Column, target: Column) -> tuple[str, str] | None:
    """Return the ends' id spaces, if a Neo4j header declares two different ones."""
    source_space = names.id_space(source.name)
    target_space = names.id_space(target.name)
    if source_space and target_space and source_space != target_space:
        return source_space, target_space
    return None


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


def with_kinds(edges: Edges, path: Path, kinds: tuple[str, str] | None) -> Edges:
    """Return the edges with the caller's kinds of node, or else with the file's.

    Without either, it warns if the ends are named for different things but share integer ids.
    """
    if kinds or edges.kinds:
        return dataclasses.replace(edges, kinds=kinds or edges.kinds)
    source, target = edges.source, edges.target
    if not source.name or not target.name:
        return edges
    stems = names.stem(source.name), names.stem(target.name)
    if stems[0] == stems[1] or any(re.fullmatch(names.ROLE, stem) for stem in stems):
        return edges
    num_shared = sum(map(str.isdecimal, set(source.values) & set(target.values)))
    if num_shared:
        note_and_warn(
            f"{path.name}: {source.name!r} and {target.name!r} share {num_shared:,} id(s), each "
            f"taken as one node; if they are different things, set {arg('kinds', stems)}"
        )
    return edges
