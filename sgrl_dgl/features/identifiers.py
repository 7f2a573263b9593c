"""Tells whole numbers that only name or number things from those that measure them."""

import re

import numpy as np

from sgrl_dgl.io import column_names
from sgrl_dgl.io.column_names import suggests
from sgrl_dgl.io.table import Column, Table

SAMPLE_VALUES = 500
MIN_IDENTIFIER_ROWS = 4
MIN_IDENTIFIER_DISTINCT_SHARE = 0.95
MIN_IDENTIFIER_DIGITS = 8
MIN_CODES = 3  # Two values make the same feature, whether they are numbers or categories.
MIN_CODE_DIGITS = 5
MIN_ROWS_PER_CODE = 3
MIN_ROWS_TO_JUDGE_DIGITS = 30
MIN_UNNAMED_ROW_NUMBERS = 10
MAX_ROUND_SHARE = 0.5  # Prices often end in 0, and codes one time in ten.
# Dates as 20241231, and Unix times from 1998 to 2033 in seconds and in milliseconds.
TIME_RANGES = (19000101, 21001231), (9e8, 2e9), (9e11, 2e12)

# As pandas, R and Spark call an index that was saved and read back.
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+|_[xy])*|level_0|__index_level_\d+__")
_MAYBE_INDEX = re.compile(
    r"(?i:unnamed\W*\d+|index(_[xy])?|idx|row[ _.]?(num|number|names?|index)?|#)"
    r"|X(\.\d+)?|\.\.\.\d+|_c0|V1|Column1"
)
_LEADING_ZERO = re.compile(r"0\d{2,}")


def row_number_reason(table: Table, column: Column, numbers: np.ndarray) -> str | None:
    """Return why the column only numbers rows, or None. `numbers` are its distinct values."""
    name = column.name or ""
    has_no_name = not name or name in table.file_positions
    if not (has_no_name or _SAVED_INDEX.fullmatch(name) or _MAYBE_INDEX.fullmatch(name)):
        return None
    if not _are_whole(numbers):
        return None
    if _SAVED_INDEX.fullmatch(name):
        return "pandas gives this name to a saved index"
    if len(numbers) < len(table):
        return None
    counts_rows = numbers.min() <= 1 and np.ptp(numbers) == len(table) - 1
    rises = (np.diff(numbers[column.codes]) > 0).all()
    if has_no_name or name in ("X", "V1"):  # These may as well be a matrix's columns.
        if counts_rows and rises and len(table) >= MIN_UNNAMED_ROW_NUMBERS:
            return "it counts the rows"
    elif counts_rows or rises:
        return "it is named as an index, and numbers the rows"
    return None


def code_reason(column: Column, numbers: np.ndarray) -> str | None:
    """Return why the numbers are codes, or None. `numbers` are its distinct ones, without gaps."""
    if len(numbers) < MIN_CODES or (numbers % 1).any():
        return None
    if suggests(column.name, column_names.CODE):
        return "it is named as a code or a key"
    if numbers.min() < 0:
        return None
    if hardly_repeats(column) and suggests(column.name, column_names.SERIAL):
        return "it is named as a serial number"
    if suggests(column.name, column_names.QUANTITY) or suggests(column.name, column_names.TIME):
        return None
    if column.numbers is None and any(map(_LEADING_ZERO.fullmatch, column.values[:SAMPLE_VALUES])):
        return "its numbers have leading zeros"
    return _reason_in_digits(column, numbers)


def hardly_repeats(column: Column) -> bool:
    """Return whether nearly every filled cell has a value of its own."""
    num_filled = int(np.sum(~column.is_empty()))
    if num_filled < MIN_IDENTIFIER_ROWS:
        return False
    return len(column.distinct) >= MIN_IDENTIFIER_DISTINCT_SHARE * num_filled


def _reason_in_digits(column: Column, numbers: np.ndarray) -> str | None:
    """Return a reason if the numbers are long, of one length, and neither round nor times."""
    num_rows = len(column.codes)
    smallest, largest = numbers.min(), numbers.max()
    num_digits = len(f"{largest:.0f}")
    if num_rows < MIN_ROWS_TO_JUDGE_DIGITS or len(f"{smallest:.0f}") != num_digits:
        return None
    if np.mean(numbers % 10 == 0) >= MAX_ROUND_SHARE:
        return None
    if any(start <= smallest and largest <= end for start, end in TIME_RANGES):
        return None
    if num_digits >= MIN_IDENTIFIER_DIGITS and hardly_repeats(column):
        return f"its numbers all have {num_digits} digits, and hardly repeat"
    num_filled = np.sum(~column.is_empty())
    if num_digits >= MIN_CODE_DIGITS and num_filled >= MIN_ROWS_PER_CODE * len(numbers):
        return f"the same few numbers of {num_digits} digits recur"
    return None


def _are_whole(numbers: np.ndarray) -> bool:
    return len(numbers) > 0 and bool((numbers >= 0).all()) and not (numbers % 1).any()
