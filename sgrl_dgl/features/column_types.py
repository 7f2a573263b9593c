"""Tells what a column holds, and fits its encoder. docs/files.md gives the rules in words.

Each `_fit_…` function returns None if the column is not of its type.
"""

import itertools
import re
from collections import Counter

import numpy as np

from sgrl_dgl.features.columns import (
    Categories,
    ColumnEncoder,
    Dates,
    Numbers,
    Tags,
    Text,
    Unused,
    Vectors,
    make_tfidf,
)
from sgrl_dgl.io import dates, missing
from sgrl_dgl.io.ids import note_lookalikes
from sgrl_dgl.io.lists import NUMBER_SEPARATOR, is_bracketed, split_list
from sgrl_dgl.io.numbers import is_numeric, is_word, parse_floats
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg, note_and_warn

SAMPLE_VALUES = 500  # So many distinct values show whether a column holds dates or lists.
MIN_DATES_SHARE = 0.8  # A column of dates has more than this share of them.

# Tags
MIN_JOINED_SHARE = 0.2  # Of the values, those with the separator.
MAX_DISTINCT_TAGS_SHARE = 0.8  # Of all the tags' occurrences.
FEW_PIPED_TAGS = 100  # Fewer tags than this need not recur if pipes join them.

# Text
MAX_RARE_CATEGORIES = 50  # With more values, most of them used once, it is names or prose.
MIN_PROSE_SPACES = 3  # In a value, on average.
MAX_WORDS = 20_000
MIN_SHARE_WITH_WORDS = 0.1  # Of the rows, those with a word that is kept.

# Identifiers
MIN_IDENTIFIER_ROWS = 4
MIN_IDENTIFIER_DISTINCT_SHARE = 0.95
MIN_ROWS_TO_JUDGE_SPREAD = 30
MIN_LONG_NUMBER = 1e6
MAX_EVEN_SPREAD = 4  # The largest of evenly spread numbers is below this many times their median.
MIN_UNIX_TIME = 9e8  # In 1998.
MAX_UNIX_TIME = 2e9  # In 2033.

_ID_NAME = re.compile(
    r"(^|[\W_])(u?u?id|key|no|nr|number|account|acct|phone|ssn|isbn|code|serial)\W*$"
)
_TIME_NAME = re.compile("time|date|created|updated")
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


def fit_encoder(table: Table, column: Column, is_requested: bool) -> ColumnEncoder:
    """Return the fitted encoder of the first type that the column fits.

    A column that the caller `insisted` on is used, if only as categories.
    """
    if column.distinct.ndim > 1:
        return Vectors(column.distinct.shape[1])
    if column.numbers is not None or _are_all_numbers(column.values[column.values != ""]):
        return _numbers_or_unused(column, is_requested)

    filled = column.values[~missing.IN_NUMBERS.mask(column.values)]
    encoder = _fit_dates(table, column, filled) or _fit_vectors(filled[:SAMPLE_VALUES])
    if encoder is not None:
        return encoder
    mostly_numbers = is_numeric(column)
    # Between digits, a comma may be a number's own.
    tags = _fit_tags(column, separators="|;" if mostly_numbers else "|;,")
    if tags is not None:
        return tags
    # A stray word among numbers is then an error when they are encoded.
    if mostly_numbers and (not is_requested or _are_all_numbers(filled)):
        return _numbers_or_unused(column, is_requested)
    return _text_or_categories(table, column, filled, is_requested)


def _are_all_numbers(values: np.ndarray) -> bool:
    return not np.isnan(parse_floats(values)).any()


def _numbers_or_unused(column: Column, is_requested: bool) -> Numbers | Unused:
    """Return the encoder of a column of numbers, which is not used if they are identifiers."""
    if not is_requested and _is_identifier(column):
        return Unused(f"it looks like an identifier; {arg('use_columns')} keeps it")
    return Numbers()


def _text_or_categories(
    table: Table, column: Column, filled: np.ndarray, is_requested: bool
) -> Text | Categories | Unused:
    """Return the encoder of a column of words. `filled` are its distinct values without gaps."""
    mean_spaces = np.mean([value.count(" ") for value in filled])
    is_prose = mean_spaces >= MIN_PROSE_SPACES and len(filled) > len(table) / 2
    has_many_values = len(column.values) > MAX_RARE_CATEGORIES
    mostly_distinct = len(column.values) > len(table) / 2
    if is_prose or (has_many_values and mostly_distinct):
        text = _fit_text(column)
        if text is not None:
            return text
        if has_many_values and not is_requested:
            return Unused(f"its values and its words hardly recur; {arg('use_columns')} keeps it")
    note_lookalikes(list(column.values), f"value(s) of {table.describe(column)}")
    return Categories(sorted(column.values[~missing.IN_CATEGORIES.mask(column.values)]))


def _is_identifier(column: Column) -> bool:
    """Return whether whole numbers hardly repeat, and are named as ids or are spread like them."""
    num_filled = int(np.sum(~column.is_empty()))
    if num_filled < MIN_IDENTIFIER_ROWS:
        return False
    if len(column.distinct) < MIN_IDENTIFIER_DISTINCT_SHARE * num_filled:
        return False
    numbers = column.numbers
    if numbers is None:
        numbers = parse_floats(column.values)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or (numbers % 1).any() or numbers.min() < 0:
        return False

    name = _CAMEL_CASE_BREAK.sub(" ", column.name or "").lower()
    if _ID_NAME.search(name):
        return True
    are_unix_times = numbers.min() > MIN_UNIX_TIME and numbers.max() < MAX_UNIX_TIME
    if num_filled < MIN_ROWS_TO_JUDGE_SPREAD or _TIME_NAME.search(name) or are_unix_times:
        return False
    are_long = numbers.max() > MIN_LONG_NUMBER
    are_evenly_spread = numbers.max() < MAX_EVEN_SPREAD * np.median(numbers)
    are_mostly_round = np.mean(numbers % 10 == 0) >= 0.5  # As prices are.
    return bool(are_long and are_evenly_spread and not are_mostly_round)


def _fit_dates(table: Table, column: Column, filled: np.ndarray) -> Dates | None:
    """Fit an encoder if most values are dates, and they agree on the order of day and month."""
    is_date = [dates.is_date(value) for value in filled[:SAMPLE_VALUES]]
    if not is_date or np.mean(is_date) <= MIN_DATES_SHARE:
        return None
    order = dates.find_day_order(filled)
    if order.day_first and order.month_first:
        return None
    if order.example is None or order.day_first or order.month_first:
        return Dates(day_first=order.day_first)
    if order.example["mark"] == ".":  # Points go with the day first everywhere.
        return Dates(day_first=True)
    note_and_warn(
        f"{table.path.name}, {table.describe(column)}: {order.example.group()!r} is read with the "
        "month first; write dates as 2024-12-31 to be sure"
    )
    return Dates(day_first=False)


def _fit_vectors(values: np.ndarray) -> Vectors | None:
    """Fit an encoder if the values are lists of numbers that are no tags."""
    lists = [split_list(value, NUMBER_SEPARATOR) for value in values]
    lists = [items for items in lists if items]
    if not lists:
        return None
    # NumPy prints "..." in a long vector. Such a cell gets its own error when it is encoded.
    all_items = np.array([item for item in itertools.chain(*lists) if item != "..."], object)
    numbers = parse_floats(all_items)
    if is_word(all_items, numbers).any():
        return None

    width, num_of_width = Counter(map(len, lists)).most_common(1)[0]
    has_brackets = values[0][0] in "[{("
    is_fraction = ["." in item for item in all_items]
    # Without brackets, "1,5" is one number, and only "1.0,5.0" is two.
    min_bare_width = 2 if all(is_fraction) else 3
    if not has_brackets and width < min_bare_width:
        return None
    if any(is_fraction):
        return Vectors(width)

    # Whole numbers may as well be tags. Those vary in number, never repeat within a cell, are not
    # negative, and recur between cells.
    if num_of_width < len(lists) or width == 1:
        return None
    repeat_within_cell = any(len(set(items)) < len(items) for items in lists)
    mostly_distinct = len(set(all_items)) > len(all_items) / 2
    if repeat_within_cell or (numbers < 0).any() or (has_brackets and mostly_distinct):
        return Vectors(width)
    return None


def _fit_tags(column: Column, separators: str) -> Tags | None:
    """Fit an encoder if the values are lists in brackets, or recurring tags with a separator."""
    values = column.values[~missing.IN_CATEGORIES.mask(column.values)]
    if all(map(is_bracketed, values[:SAMPLE_VALUES])):
        counts = _count_tags(values, ",")
        return Tags(sorted(counts), ",") if counts else None

    for separator in separators:
        if np.mean([separator in value for value in values]) < MIN_JOINED_SHARE:
            continue
        counts = _count_tags(values, separator)
        tags_recur = len(counts) <= MAX_DISTINCT_TAGS_SHARE * counts.total()
        are_few_with_pipes = separator == "|" and len(counts) < FEW_PIPED_TAGS
        if counts and (tags_recur or are_few_with_pipes):
            return Tags(sorted(counts), separator)
    return None


def _count_tags(values: np.ndarray, separator: str) -> Counter[str]:
    """Return how often each tag occurs in the values."""
    pattern = re.escape(separator)
    return Counter(itertools.chain.from_iterable(split_list(value, pattern) for value in values))


def _fit_text(column: Column) -> Text | None:
    """Fit tf-idf on the words that two rows or more have, but not all, if enough rows have any."""
    cells = column.cells()
    vectorizer = make_tfidf(min_df=2, max_df=max(2, len(cells) - 1), max_features=MAX_WORDS)
    try:
        tfidf = vectorizer.fit_transform(cells)
    except ValueError:  # No word is left.
        return None
    words_per_row = np.diff(tfidf.indptr)
    if np.mean(words_per_row > 0) < MIN_SHARE_WITH_WORDS:
        return None
    return Text(vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist())
