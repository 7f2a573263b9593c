"""Dates in text: how they look, whether the day or the month comes first, and their values."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sgrl_dgl.io import missing
from sgrl_dgl.io.numbers import is_numeric, read_numbers
from sgrl_dgl.io.table import Column, Table

MAX_MONTH = 12

_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(\d{4}|\d\d)"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d"  # 2024-12-31, 2024-12
_YEAR_LAST = rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}"  # 31/12/2024
_WEEKDAY = r"[a-z]{3,9},? "
_DAY_THEN_NAME = rf"\d\d?[- ]{_MONTH_NAME}[- ]"  # 31 Dec
_NAME_THEN_DAY = rf"{_MONTH_NAME} \d\d?(st|nd|rd|th)?,? "  # December 31st,
_IN_WORDS = rf"({_WEEKDAY})?({_DAY_THEN_NAME}|{_NAME_THEN_DAY}){_YEAR}"
_TIME_OF_DAY = r"[T ,]+\d\d?:\d\d.*"
_DATE = re.compile(rf"({_YEAR_FIRST}|{_YEAR_LAST}|{_IN_WORDS})({_TIME_OF_DAY})?", re.IGNORECASE)
_STARTS_WITH_YEAR = re.compile(r"\d{4}")
_NULL_DATE = re.compile("0000|NaT")  # As MySQL and pandas write a missing date.

# A column of features may hold anything, so only whole dates show its order. A column of times is
# known to hold dates, so the start of a cell is enough.
_WHOLE_DAY_AND_MONTH = re.compile(_YEAR_LAST + r"\b")
_LEADING_DAY_AND_MONTH = re.compile(r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]")


class DayOrder(NamedTuple):
    """What a column's dates in the form 01/02/2024 show about the order of day and month."""

    example: re.Match[str] | None  # The first such date.
    day_first: bool  # Some first number is too large for a month.
    month_first: bool  # Some second number is.


def is_date(cell: str) -> bool:
    """Return whether the cell is spelled as a date, with or without a time of day."""
    return _DATE.fullmatch(cell) is not None


def is_missing_date(cell: str) -> bool:
    """Return whether the cell stands for a gap in a column of dates."""
    return cell in missing.IN_NUMBERS or _NULL_DATE.match(cell) is not None


def find_day_order(
    cells: Iterable[str], pattern: re.Pattern[str] = _WHOLE_DAY_AND_MONTH
) -> DayOrder:
    """Return the evidence that the cells give on the order of day and month."""
    matches = [match for match in map(pattern.match, cells) if match]
    return DayOrder(
        example=matches[0] if matches else None,
        day_first=any(int(match["first"]) > MAX_MONTH for match in matches),
        month_first=any(int(match["second"]) > MAX_MONTH for match in matches),
    )


def parse_dates(cells: np.ndarray, day_first: bool) -> pd.DatetimeIndex:
    """Return each cell's time in UTC, to the microsecond, or NaT where it can't be read.

    A date that starts with its year has the month next, whatever `day_first` says.
    """
    times = np.full(len(cells), np.datetime64("NaT", "us"))
    year_first = np.array([bool(_STARTS_WITH_YEAR.match(cell)) for cell in cells], bool)
    for rows, dayfirst in (year_first, False), (~year_first, day_first):
        parsed = pd.to_datetime(
            cells[rows], format="mixed", dayfirst=dayfirst, utc=True, errors="coerce"
        )
        times[rows] = parsed.as_unit("us").tz_localize(None).to_numpy()
    return pd.DatetimeIndex(times)


def read_times(table: Table, column: Column) -> np.ndarray:
    """Return the edges' times as numbers that keep their order.

    The column must hold numbers, or dates whose day can't be taken for the month.
    """
    table.reject_values(
        column, missing.IN_NUMBERS.mask(column.values), "but each edge needs a time"
    )
    if is_numeric(column):
        return read_numbers(table, column)

    advice = "write it as 2024-12-31 23:59"
    order = find_day_order(column.values, _LEADING_DAY_AND_MONTH)
    if order.example and order.day_first == order.month_first:
        ambiguous = [_has_day_or_month_first(value) for value in column.values]
        problem = f"in which the day can't be told from the month; {advice}"
        table.reject_values(column, ambiguous, problem)
    times = parse_dates(column.values, order.day_first)
    table.reject_values(column, times.isna(), f"which is no number and no date; {advice}")
    return times.asi8[column.codes]


def _has_day_or_month_first(cell: str) -> bool:
    """Return whether the cell starts like 01/02/, other than with the two zeros of no date."""
    match = _LEADING_DAY_AND_MONTH.match(cell)
    return match is not None and any(int(number) for number in match.groups())
