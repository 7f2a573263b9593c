"""Tells what a column holds, and fits its encoder. docs/files.md gives the rules in words."""

import contextlib
import re
from collections import Counter

import numpy as np

from sgrl_dgl.features import columns
from sgrl_dgl.features.columns import (
    Categories,
    ColumnEncoder,
    Dates,
    Numbers,
    Tags,
    Text,
    Unused,
    Vectors,
)
from sgrl_dgl.io.ids import note_lookalikes
from sgrl_dgl.io.numbers import is_missing, is_numeric, parsed
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg, note_and_warn

MOST_SINGULAR_CATEGORIES = 50  # With more values, most of them used once, it is names or prose.
MOST_WORDS, SAMPLE = 20_000, 500
_ID_NAME = r"(^|[\W_])(u?u?id|key|no|nr|number|account|acct|phone|ssn|isbn|code|serial)\W*$"


def fit_encoder(table: Table, column: Column, insisted: bool) -> ColumnEncoder:
    """A column that the caller `insisted` on is used, if only as categories."""
    if column.distinct.ndim > 1:
        return Vectors(column.distinct.shape[1])
    if column.numbers is not None or not np.isnan(parsed(column.values[column.values != ""])).any():
        return Numbers() if insisted else _identifier(column) or Numbers()
    values = column.values[~is_missing(column.values)]
    found: ColumnEncoder | None
    if found := _dates(table, column, values) or _vectors(values[:SAMPLE]):
        return found
    # Between digits, commas and spaces may be a number's own.
    if found := _tags(column, "|;" if (numeric := is_numeric(column)) else "|;,"):
        return found
    if numeric and not (insisted and np.isnan(parsed(values)).any()):
        return Numbers() if insisted else _identifier(column) or Numbers()
    is_prose = np.mean([value.count(" ") for value in values]) >= 3 and len(values) > len(table) / 2
    if is_prose or len(column.values) > max(MOST_SINGULAR_CATEGORIES, len(table) / 2):
        if found := _text(column):
            return found
        if not insisted and len(column.values) > MOST_SINGULAR_CATEGORIES:
            return Unused(f"its values and its words hardly recur; {arg('use_columns')} keeps it")
    note_lookalikes(list(column.values), f"value(s) of {table.title(column)}")
    return Categories(sorted(value for value in column.values if value not in columns.EMPTY))


def _identifier(column: Column) -> Unused | None:
    """Whole numbers that hardly repeat, and are named as ids, or are long and evenly spread."""
    filled = int(np.sum(~column.is_empty()))
    if filled < 4 or len(column.distinct) < 0.95 * filled:
        return None
    numbers = parsed(column.values) if column.numbers is None else column.numbers
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or (numbers % 1).any() or numbers.min() < 0:
        return None
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name or "").lower()
    are_times = (
        re.search("time|date|created|updated", name) or 9e8 < min(numbers) <= max(numbers) < 2e9
    )
    is_flat = filled >= 30 and 1e6 < numbers.max() < 4 * np.median(numbers) and not are_times
    if re.search(_ID_NAME, name) or (is_flat and np.mean(numbers % 10 == 0) < 0.5):
        return Unused(f"it looks like an identifier; {arg('use_columns')} keeps it")
    return None


def _dates(table: Table, column: Column, values: np.ndarray) -> Dates | None:
    if (
        np.mean([bool(columns.DATE.fullmatch(value)) for value in values[:SAMPLE]] or [False])
        <= 0.8
    ):
        return None
    found = [m for value in values if (m := re.match(columns.DAY_AND_MONTH + r"\b", value))]
    first, second = ({int(match[i]) for match in found} | {0} for i in (1, 3))
    if max(first) > 12 and max(second) > 12:
        return None
    if not found or max(first | second) > 12:
        return Dates(day_first=max(first) > 12)
    if found[0][2] != ".":  # Points go with the day first everywhere.
        said = f"{found[0][0]!r} is read with the month first; write dates as 2024-12-31 to be sure"
        note_and_warn(f"{table.path.name}, {table.title(column)}: {said}")
    return Dates(day_first=found[0][2] == ".")


def _vectors(values: np.ndarray) -> Vectors | None:
    """Lists of numbers of one length. Whole numbers may as well be tags, which never repeat."""
    lists = [items for value in values if (items := columns.items_of(value, r"[\s,;|]+"))]
    flat = np.array([item for items in lists for item in items if item != "..."], object)
    if not lists or (np.isnan(numbers := parsed(flat)) & ~is_missing(flat)).any():
        return None
    width, count = Counter(map(len, lists)).most_common(1)[0]
    bracketed, has_fractions = values[0][0] in "[{(", any("." in item for item in flat)
    if not bracketed and (width < 2 or (width < 3 and not all("." in item for item in flat))):
        return None
    repeats = any(len(set(items)) < len(items) for items in lists) or (numbers < 0).any()
    if has_fractions or (
        count == len(lists)
        and width > 1
        and (repeats or (bracketed and len(set(flat)) > len(flat) / 2))
    ):
        return Vectors(width)
    return None


def _tags(column: Column, separators: str) -> Tags | None:
    values = [value for value in column.values if value not in columns.EMPTY]
    bracketed = all(value[0] + value[-1] in ("[]", "{}") for value in values[:SAMPLE])
    for separator in "," if bracketed else separators:
        if bracketed or np.mean([separator in value for value in values]) >= 0.2:
            tags = Counter(tag for value in values for tag in Tags([], separator).split(value))
            recur = len(tags) <= 0.8 * tags.total() or (separator == "|" and len(tags) < 100)
            if tags and (recur or bracketed):
                return Tags(sorted(tags), separator)
    return None


def _text(column: Column) -> Text | None:
    """Words count if two rows or more have them, but not all."""
    cells = column.values[column.codes]
    vectorizer = columns.vectorizer(
        min_df=2, max_df=max(2, len(cells) - 1), max_features=MOST_WORDS
    )
    with contextlib.suppress(ValueError):  # No word is left.
        if np.mean(np.diff(vectorizer.fit_transform(cells).indptr) > 0) >= 0.1:
            return Text(vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist())
    return None
