"""Tables from pandas' objects, and frames from lists of dictionaries."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sgrl_dgl.io.table import Column, Table


def table_of_pandas(path: Path, data: pd.Series | pd.DataFrame, role: str) -> Table:
    """Return the table that the object's CSV would hold, with its index as the first column.

    An index without a name only numbers the rows of an edge list, so there it is left out.
    """
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    table = Table.from_frame(path, frame)
    index = frame.index
    if any(index.names):
        levels = [index.get_level_values(i) for i in range(index.nlevels)]
    elif role == "edges":
        return table
    else:
        levels = [index.to_flat_index()]

    index_columns = []
    for level in levels:
        has_own_name = level.name is not None and level.name not in frame
        index_columns.append(Column.of(level, str(level.name) if has_own_name else ""))
    return table.with_columns(index_columns + table.columns)


def frame_of_records(records: list[dict]) -> pd.DataFrame:
    """Return a frame with a row for each record. A nested {"a": {"b": 1}} is the column "a.b"."""
    rows = [dict(_flatten(record)) for record in records]
    return pd.DataFrame(rows, dtype=object)  # As objects, integers stay whole beside gaps.


def _flatten(record: dict, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield the dotted name and the value of everything in the record that is no dictionary."""
    for key, value in record.items():
        name = prefix + str(key)
        if isinstance(value, dict):
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value
