"""Checks that each cell at an edge's end is one node's id, and not a gap or a list of ids."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from sgrl_dgl.io.decisions import Reading, decide
from sgrl_dgl.io.table import Column, Table

SAMPLE_IDS = 1000  # So many of an end's values are checked for being lists.
MIN_SHARE_OF_LISTS = 1 / 3  # Below this share, values such as "a b" may be single ids.
MIN_USES_PER_ITEM = 1.5  # On average, the items of lists occur this often.
MIN_ROWS_OF_HUB = 3

# Programs write these for "no value". The first are hardly ever names, and the second often are.
_GAP_MARKS = ["\\N", "NULL", "(null)", "NaN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "-1"]
_GAP_WORDS = ["NA", "null", "nan", "None", "none", "undefined", "-", "?"]
_NUMBER = re.compile(r"\d+(\.0)?")
_BETWEEN_IDS = re.compile(r"\s*[,;| ]\s*")
_LIST_MARK = re.compile(r"[;|]|,\S|\d,")  # "Paris, Texas" has none.
_DIGITS = re.compile(r"\d+")


def refuse_gaps(table: Table, source: Column, target: Column, node_ids: pd.Index | None) -> None:
    """Raise at an end such as NULL that stands for no node. `node_ids` come from other files."""
    spellings = frozenset(_GAP_MARKS + _GAP_WORDS)
    present = spellings.intersection(source.values) | spellings.intersection(target.values)
    if node_ids is not None:
        present = frozenset(spelling for spelling in present if spelling not in node_ids)
    if not present:
        return
    other_ids = {*source.values, *target.values} - spellings
    are_numbers = bool(other_ids) and all(map(_NUMBER.fullmatch, other_ids))
    for spelling in sorted(present):
        is_at_both_ends = spelling in source.values and spelling in target.values
        for column in source, target:
            if spelling not in column.values:
                continue
            is_spelling = column.values == spelling
            if _is_gap(column, is_spelling, are_numbers, is_at_both_ends):
                cure = "delete those rows, or if it is a node, rename it or give it features"
                table.reject_values(column, is_spelling, f"which marks a missing id; {cure}")


def _is_gap(
    column: Column, is_spelling: np.ndarray, among_numbers: bool, is_at_both_ends: bool
) -> bool:
    """Return whether the one value that `is_spelling` marks means "no value" in this column."""
    spelling = column.values[is_spelling][0]
    if spelling == "-1":
        return among_numbers and not is_at_both_ends
    if among_numbers or spelling == "\\N":
        return True
    if spelling in _GAP_MARKS and not is_at_both_ends:
        return True
    counts = np.bincount(column.codes, minlength=len(is_spelling))
    count = counts[is_spelling][0]
    return count >= MIN_ROWS_OF_HUB and count > counts[~is_spelling].max(initial=0)


def refuse_lists(table: Table, source: Column, target: Column) -> None:
    """Raise if the rows stand in brackets, or if cells seem to hold several ids each."""
    if all(value[0] in "([{" and value[-1] not in ")]}" for value in source.values[:SAMPLE_IDS]):
        raise table.error(0, "each row stands in brackets; remove them")

    arguments = {"source_column": table.choice_of(source), "target_column": table.choice_of(target)}
    single = Reading(None, "one id", arguments=arguments)
    for column, other in (target, source), (source, target):
        example = _find_list(column, other)
        if example is None:
            continue
        edit = "give each id a row of its own"
        if table.columns == [other, column] and table.separator:
            edit += ", or give the file the extension .adjlist, as an adjacency list"
        readings = [Reading(None, "several ids", edit=edit), single]
        topic = f"{example[:60]!r} in {table.describe(column)}"
        decide(table.path, topic, evidence=readings.copy)


def _find_list(column: Column, other: Column) -> str | None:
    """Return a value that seems to be several ids, or None. `other` is the edges' other end."""
    values = column.values
    all_text = "".join(values)
    if not any(mark in all_text for mark in ",;| "):
        return None
    ids = {*values, *other.values}

    # Even a single cell such as "4;7" is a list, if 4 and 7 are nodes.
    for value in filter(_LIST_MARK.search, values):
        if ids.issuperset(_split(value)):
            return value

    sample = values[:SAMPLE_IDS]
    lists = {value: _split(value) for value in sample if len(_split(value)) > 1}
    if len(lists) <= MIN_SHARE_OF_LISTS * len(sample) or not lists.keys().isdisjoint(other.values):
        return None
    example = next(iter(lists))
    num_with_nodes = sum(not ids.isdisjoint(pieces[:3]) for pieces in lists.values())
    if num_with_nodes > MIN_SHARE_OF_LISTS * len(sample) and len(other.values) == len(other.codes):
        return example

    # Items of a list look alike and recur in other lists. The words of a name seldom do both.
    counts = Counter(piece for pieces in lists.values() for piece in pieces)
    shapes = {_DIGITS.sub("0", piece) for piece in counts}
    do_recur = sum(counts.values()) >= MIN_USES_PER_ITEM * len(counts)
    has_marks = all(re.search("[;|]", value) for value in lists)
    has_uneven_commas = all("," in value for value in lists) and _differ_in_length(lists)
    if len(shapes) == 1 or (do_recur and (has_marks or has_uneven_commas)):
        return example
    return None


def _differ_in_length(lists: dict[str, list[str]]) -> bool:
    return len({value.count(",") for value in lists}) > 1


def _split(value: str) -> list[str]:
    return [piece.strip("'\"") for piece in _BETWEEN_IDS.split(value.strip("[]{}"))]
