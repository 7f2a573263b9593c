"""All that reads the files of earlier releases."""

from sgrl_dgl.features.columns import Categories, ColumnEncoder, Numbers, Unused
from sgrl_dgl.io.numbers import is_numeric
from sgrl_dgl.io.table import Column, Table


def as_in_format_1(table: Table, column: Column, insisted: bool) -> ColumnEncoder:
    """For a run that was started in format 1: numbers, or few enough categories."""
    if is_numeric(column):
        return Numbers()
    if len(column.values) > max(50, len(table) / 2):
        return Unused("too many values for categories")
    return Categories([value for value in column.values if value])
