"""Which columns hold numbers, and which numbers."""

import contextlib
import re

import numpy as np
import pandas as pd

from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note_and_warn

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n"])
_TRUTH = {"true": "1", "false": "0"}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_PLAIN_FRACTION = re.compile(r"(?m)^[-+]?0\.|\.(\d\d?|\d{4,})$")
# Grouped digits that can be read only one way: 1,200.5 and 1.200,5, or with a mark of their own.
_GROUPED = re.compile(
    r"([-+]?[1-9]\d{0,2}(?P<mark>[.,'\u00a0\u202f])\d{3}(?:(?P=mark)\d{3})*)(?!(?P=mark))([.,]\d+)?"
)
# Amounts, percentages, grouped digits and spreadsheet errors: meant as numbers, but not plain ones.
_DRESSED = re.compile(r"[-+(]?[$€£¥]? ?\d[\d.,'\u00a0\u202f ]*[%$€£¥]?[-)]?|#[A-Z/0]+[!?]")


def is_missing(values: np.ndarray) -> np.ndarray:
    return np.array([value.casefold() in MISSING for value in values], dtype=bool)


def parsed(values: np.ndarray) -> np.ndarray:
    """Each text as a float, or NaN. A decimal comma counts as a point."""
    if (whole := "".join(values)).isascii() and "_" not in whole:
        with contextlib.suppress(ValueError):
            return np.where(values == "", "nan", values).astype(np.float64)
    plain = np.array([_plain(value) for value in values], dtype=object)
    numbers = np.array(pd.to_numeric(plain, errors="coerce"), dtype=np.float64)
    valid = ~np.isnan(numbers)
    numbers[valid] = plain[valid].astype(np.float64)  # pandas' own parser can miss the last bit.
    return numbers


def _plain(value: str) -> str:
    value = _TRUTH.get(value.casefold(), value).replace("\u2212", "-")
    if (grouped := _GROUPED.fullmatch(value)) and (grouped[3] or grouped["mark"] not in ".,"):
        return grouped[1].replace(grouped["mark"], "") + (grouped[3] or "").replace(",", ".")
    return value.replace(",", ".") if _DECIMAL_COMMA.fullmatch(value) else value


def is_numeric(column: Column) -> bool:
    """Whether most of its filled cells are meant as numbers."""
    if column.numbers is not None:
        return column.numbers.ndim == 1
    if not (words := _words(column.values, numbers := parsed(column.values))).any():
        return True
    counts = np.bincount(column.codes, minlength=len(words))
    dressed = np.array([bool(_DRESSED.fullmatch(value)) for value in column.values])
    return counts[words & ~dressed].sum() < counts[~np.isnan(numbers) | dressed].sum()


def _words(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    words = np.isnan(numbers)
    words[words] = ~is_missing(values[words])
    return words


def numbers_in(table: Table, column: Column) -> np.ndarray:
    """The cells as finite floats, and NaN where they are empty."""
    if (numbers := column.numbers) is None:
        numbers = parsed(column.values)
        cure = "write a plain number such as 1234.5, or leave the cell empty"
        table.refuse(column, _words(column.values, numbers), f"among numbers; {cure}")
    too_large = (np.abs(numbers) > np.finfo(np.float32).max).reshape(len(numbers), -1).any(axis=1)
    table.refuse(column, too_large, "which is not a finite float32; correct it, or leave it empty")
    lines = "\n".join([*column.values, ""]) if table.separator else ""
    # Without commas, a single "0.5" shows that points are decimal ones.
    if re.search(r"[.,]\d{3}\n", lines) and ("," in lines or not _PLAIN_FRACTION.search(lines)):
        _check_marks(table, column, numbers)
    return numbers[column.codes]


def _check_marks(table: Table, column: Column, numbers: np.ndarray) -> None:
    """In "1,200" and "1.200" the mark may be a decimal or a thousands one."""
    grouped = np.array([bool(_THOUSANDS.fullmatch(value)) for value in column.values])
    commas, points = (np.array([mark in value for value in column.values]) for mark in ",.")
    unclear = "whose mark may be a decimal or a thousands one; write numbers as 1234.5"
    table.refuse(column, grouped & points & commas.any(), unclear)
    mixed = grouped[commas].all() or (points & ~np.isnan(numbers)).any()
    if (mixed and table.separator != ";") or (commas & points).any():
        table.refuse(column, grouped & commas, unclear)
    # Whoever writes 1.200 for 1.2 writes 950.000 for 950, and seldom between semicolons.
    padded = any(v.endswith("0") for v in column.values[points]) and (~points & (numbers > 0)).any()
    if points.any() and grouped[points].all() and (padded or table.separator == ";"):
        value = column.values[points][0]
        said = f"{value!r} is read as {float(value):g}; if the point marks thousands, remove it"
        note_and_warn(f"{table.path.name}, {table.title(column)}: {said}")
