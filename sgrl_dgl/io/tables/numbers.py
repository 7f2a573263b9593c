"""Which columns hold numbers, and which numbers."""

import re

import numpy as np
import pandas as pd

from sgrl_dgl.io.tables.table import Column, Table

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."])
_TRUTH = {"true": "1", "false": "0"}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Amounts, percentages, grouped digits and spreadsheet errors: meant as numbers, but not plain ones.
_DRESSED = re.compile(r"[-+(]?[$€£¥]? ?\d[\d.,'\u00a0\u202f ]*[%$€£¥]?[-)]?|#[A-Z/0]+[!?]")


def is_missing(values: np.ndarray) -> np.ndarray:
    return np.array([value.casefold() in MISSING for value in values], dtype=bool)


def parsed(values: np.ndarray) -> np.ndarray:
    """Each text as a float, or NaN. A decimal comma counts as a point."""
    numbers = _floats(values)
    rest = np.flatnonzero(np.isnan(numbers))
    if len(rest):
        numbers[rest] = _floats(np.array([_plain(value) for value in values[rest]], dtype=object))
    return numbers


def _plain(value: str) -> str:
    value = _TRUTH.get(value.casefold(), value).replace("\u2212", "-")
    return value.replace(",", ".") if _DECIMAL_COMMA.fullmatch(value) else value


def _floats(values: np.ndarray) -> np.ndarray:
    numbers = np.array(pd.to_numeric(values, errors="coerce"), dtype=np.float64)
    valid = ~np.isnan(numbers)
    numbers[valid] = values[valid].astype(np.float64)  # pandas' own parser can miss the last bit.
    return numbers


def numbers_in(table: Table, column: Column) -> np.ndarray | None:
    """The cells as finite floats, NaN where they are empty; or None for a column of text."""
    numbers = column.numbers if column.numbers is not None else parsed(column.values)

    def refuse(faulty: np.ndarray, complaint: str) -> None:
        if faulty.any():
            row = int(faulty[column.codes].argmax())
            raise table.error(row, f"{table.title(column)} holds {column[row]!r}, {complaint}")

    words = np.isnan(numbers)
    words[words] = ~is_missing(column.values[words])
    if words.any():
        counts = np.bincount(column.codes, minlength=len(words))
        dressed = np.array([bool(_DRESSED.fullmatch(value)) for value in column.values])
        if counts[words & ~dressed].sum() >= counts[~np.isnan(numbers) | dressed].sum():
            return None
        refuse(words, "among numbers; write a plain number such as 1234.5, or leave the cell empty")
    refuse(
        np.abs(numbers) > np.finfo(np.float32).max,
        "which is not a finite float32; correct it, or leave the cell empty",
    )

    if table.separator and "," in "".join(column.values):
        grouped = np.array([bool(_THOUSANDS.fullmatch(value)) for value in column.values])
        commas, points = (np.array([mark in value for value in column.values]) for mark in ",.")
        unclear = "whose mark may be a decimal or a thousands one; write numbers as 1234.5"
        refuse(grouped & points & commas.any(), unclear)
        if table.separator != ";" and (
            grouped[commas].all() or (points & ~np.isnan(numbers)).any()
        ):
            refuse(grouped & commas, unclear)
    return numbers[column.codes]
