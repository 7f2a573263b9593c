"""Numbers in text: which columns hold them, and their values."""

import contextlib
import re

import numpy as np
import pandas as pd

from sgrl_dgl.io import missing
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note_and_warn

_BOOLEANS = {"true": "1", "false": "0"}
_UNICODE_MINUS = "\u2212"
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
# Digits in groups of three, as in 1,200.5 or 1.200,5 or 1'200.
_GROUPED = re.compile(
    r"(?P<whole>[-+]?[1-9]\d{0,2}(?P<mark>[.,'\u00a0\u202f])\d{3}(?:(?P=mark)\d{3})*)"
    r"(?!(?P=mark))(?P<fraction>[.,]\d+)?"
)
# Amounts, percentages, grouped digits and spreadsheet errors: meant as numbers, but not plain ones.
_FORMATTED = re.compile(r"[-+(]?[$€£¥]? ?\d[\d.,'\u00a0\u202f ]*[%$€£¥]?[-)]?|#[A-Z/0]+[!?]")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# These two search a whole column, with a value a line.
_THREE_DECIMALS = re.compile(r"[.,]\d{3}\n")
_CLEAR_DECIMAL_POINT = re.compile(r"(?m)^[-+]?0\.|\.(\d\d?|\d{4,})$")


def parse_floats(texts: np.ndarray) -> np.ndarray:
    """Return each text as a float, or NaN if it is none. A decimal comma counts as a point."""
    # NumPy's conversion is fast, but it would accept 1_000 and the digits of other scripts.
    joined = "".join(texts)
    if joined.isascii() and "_" not in joined:
        with contextlib.suppress(ValueError):
            return np.where(texts == "", "nan", texts).astype(np.float64)
    normalized = np.array([_normalize_number(text) for text in texts], dtype=object)
    numbers = np.array(pd.to_numeric(normalized, errors="coerce"), dtype=np.float64)
    valid = ~np.isnan(numbers)
    numbers[valid] = normalized[valid].astype(np.float64)  # pandas' parser can miss the last bit.
    return numbers


def _normalize_number(text: str) -> str:
    """Return a number as Python spells it. Any other text stays no number."""
    text = _BOOLEANS.get(text.casefold(), text).replace(_UNICODE_MINUS, "-")
    grouped = _GROUPED.fullmatch(text)
    # Groups can be read only one way if a fraction follows, or their mark is never a decimal one.
    if grouped and (grouped["fraction"] or grouped["mark"] not in ".,"):
        whole = grouped["whole"].replace(grouped["mark"], "")
        fraction = (grouped["fraction"] or "").replace(",", ".")
        return whole + fraction
    if _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    return text


def is_word(texts: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return for each text whether it is neither a number nor a gap. `numbers` is its parse."""
    words = np.isnan(numbers)
    words[words] = ~missing.IN_NUMBERS.mask(texts[words])
    return words


def is_numeric(column: Column) -> bool:
    """Return whether most of the column's filled cells are meant as numbers."""
    if column.numbers is not None:
        return column.numbers.ndim == 1
    numbers = parse_floats(column.values)
    words = is_word(column.values, numbers)
    if not words.any():
        return True
    counts = np.bincount(column.codes, minlength=len(words))
    formatted = np.array([bool(_FORMATTED.fullmatch(value)) for value in column.values])
    word_cells = counts[words & ~formatted].sum()
    number_cells = counts[~np.isnan(numbers) | formatted].sum()
    return word_cells < number_cells


def read_numbers(table: Table, column: Column) -> np.ndarray:
    """Return the cells as finite floats, with NaN for gaps. Anything else is an error."""
    numbers = column.numbers
    if numbers is None:
        numbers = parse_floats(column.values)
        advice = "write a plain number such as 1234.5, or leave the cell empty"
        table.reject_values(column, is_word(column.values, numbers), f"among numbers; {advice}")
    too_large = np.abs(numbers).reshape(len(numbers), -1) > np.finfo(np.float32).max
    problem = "which is not a finite float32; correct it, or leave it empty"
    table.reject_values(column, too_large.any(axis=1), problem)
    if table.separator and _may_mark_thousands(column):
        _check_thousands_marks(table, column, numbers)
    return numbers[column.codes]


def _may_mark_thousands(column: Column) -> bool:
    """Return whether a value ends as 1,200 or 1.200 does, and no other one settles its meaning."""
    lines = "\n".join([*column.values, ""])
    if not _THREE_DECIMALS.search(lines):
        return False
    # Without commas, a single "0.5" shows that points are decimal ones.
    return "," in lines or not _CLEAR_DECIMAL_POINT.search(lines)


def _check_thousands_marks(table: Table, column: Column, numbers: np.ndarray) -> None:
    """Raise or warn where the mark in "1,200" or "1.200" may be a decimal or a thousands one."""
    ambiguous = np.array([bool(_MAYBE_THOUSANDS.fullmatch(value)) for value in column.values])
    has_comma = np.array(["," in value for value in column.values])
    has_point = np.array(["." in value for value in column.values])
    problem = "whose mark may be a decimal or a thousands one; write numbers as 1234.5"
    if has_comma.any():
        table.reject_values(column, ambiguous & has_point, problem)

    # Semicolons separate the columns in the countries that write decimal commas.
    has_semicolons = table.separator == ";"
    commas_in_doubt = ambiguous[has_comma].all() or (has_point & ~np.isnan(numbers)).any()
    if (commas_in_doubt and not has_semicolons) or (has_comma & has_point).any():
        table.reject_values(column, ambiguous & has_comma, problem)

    if not has_point.any() or not ambiguous[has_point].all():
        return
    # Whoever writes 1.200 for 1.2 writes 950.000 for 950, and seldom between semicolons.
    has_final_zero = any(value.endswith("0") for value in column.values[has_point])
    has_bare_integer = (~has_point & (numbers > 0)).any()
    if (has_final_zero and has_bare_integer) or has_semicolons:
        value = column.values[has_point][0]
        note_and_warn(
            f"{table.path.name}, {table.describe(column)}: {value!r} is read as {float(value):g}; "
            "if the point marks thousands, remove it"
        )
