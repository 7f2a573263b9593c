"""A column of times, as numbers that keep their order."""

import re

import numpy as np
import pandas as pd

from sgrl_dgl.io.numbers import is_missing, is_numeric, numbers_in
from sgrl_dgl.io.table import Column, Table


def times_in(table: Table, column: Column) -> np.ndarray:
    """Of numbers, or of dates whose day and month can't be mistaken."""
    table.refuse(column, is_missing(column.values), "but each edge needs a time")
    if is_numeric(column):
        return numbers_in(table, column)
    starts = (re.match(r"(\d\d?)[-/.](\d\d?)[-/.]", value) for value in column.values)
    pairs = np.array([start.groups() if start else (0, 0) for start in starts], int)
    day_first, month_first = pairs.max(axis=0) > 12
    cure = "write it as 2024-12-31 23:59"
    unclear = pairs.any(axis=1) & (day_first == month_first)
    table.refuse(column, unclear, f"in which the day can't be told from the month; {cure}")
    when = pd.to_datetime(
        column.values, format="mixed", dayfirst=bool(day_first), utc=True, errors="coerce"
    )
    table.refuse(column, when.isna(), f"which is no number and no date; {cure}")
    return when.as_unit("us").asi8[column.codes]
