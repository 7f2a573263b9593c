"""A table's cells, and errors that point into its file."""

import dataclasses
import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io.names import is_name
from sgrl_dgl.messages import arg


@dataclass(frozen=True, eq=False)
class Column:
    """Cell i is `values[codes[i]]`. The values are distinct, unpadded text; "" is an empty cell."""

    codes: np.ndarray
    distinct: np.ndarray  # The values; or floats, or rows of them, if they were stored so.
    name: str | None = None

    @classmethod
    def of_text(cls, cells: Any, name: str | None = None) -> "Column":
        codes, distinct = pd.factorize(cells)
        padded = np.asarray(distinct, dtype=object)
        values = np.array([value.strip() for value in padded], dtype=object)
        if (values != padded).any():
            merged, values = pd.factorize(values)
            codes = merged[codes]
        return cls(codes, values, name)

    @classmethod
    def of(cls, cells: pd.Series | pd.Index, name: str | None = None) -> "Column":
        """From pandas, with any type. Code -1, of an empty cell, names the last value."""
        if cells.dtype == object and any(isinstance(c, list | np.ndarray | set) for c in cells):
            return cls._of_lists(cells, name)
        codes, values = pd.factorize(cells)
        if pd.api.types.is_float_dtype(cells.dtype):
            numbers = np.append(values.to_numpy(np.float64), np.nan)
            return cls(codes % len(numbers), numbers, name).take(slice(None))
        distinct = cls.of_text(np.array([*map(_text, values.tolist()), ""], object))
        return cls(distinct.codes[codes], distinct.values, name).take(slice(None))

    @classmethod
    def _of_lists(cls, cells: pd.Series | pd.Index, name: str | None) -> "Column":
        lists = [np.asarray(sorted(c) if isinstance(c, set) else c) for c in cells]
        filled = np.array([cell.ndim > 0 for cell in lists])
        shapes = {(cell.shape, cell.dtype.kind) for cell in lists if cell.ndim}
        if len(shapes) == 1 and (kind := shapes.pop())[1] == "f" and len(kind[0]) == 1:
            rows = np.full((len(lists), *kind[0]), np.nan)
            rows[filled] = [cell for cell in lists if cell.ndim]
            return cls(np.arange(len(rows)), rows, name)
        texts = [
            json.dumps(c.tolist(), default=str) if c.ndim else "" if pd.isna(c) else str(c)
            for c in lists
        ]
        return cls.of_text(np.array(texts, object), name)

    @property
    def numbers(self) -> np.ndarray | None:
        return self.distinct if self.distinct.dtype.kind == "f" else None

    @functools.cached_property
    def values(self) -> np.ndarray:
        if self.numbers is None:
            return self.distinct
        return np.array([_text(n) if np.any(n == n) else "" for n in self.numbers.tolist()], object)

    def __getitem__(self, row: int) -> str:
        return self.values[self.codes[row]]

    def is_empty(self) -> np.ndarray:
        if self.numbers is None:
            return (self.distinct == "")[self.codes]
        return np.isnan(self.numbers).reshape(len(self.numbers), -1).all(axis=1)[self.codes]

    def take(self, rows: np.ndarray | slice) -> "Column":
        codes = self.codes[rows]
        used = np.zeros(len(self.distinct), bool)
        used[codes] = True
        codes = codes if used.all() else (used.cumsum(dtype=np.int32) - 1)[codes]
        return Column(codes, self.distinct[used], self.name)

    def renamed(self, change: Any) -> "Column":
        """With `change(value)` for each value."""
        changed = Column.of_text(np.array([change(value) for value in self.values], object))
        return Column(changed.codes[self.codes], changed.values, self.name)

    def is_called(self, pattern: str) -> bool:
        return self.name is not None and is_name(self.name, pattern)


def _text(value: Any) -> str:
    """pandas turns whole numbers into floats wherever one is missing."""
    return repr(value).removesuffix(".0") if type(value) is float else str(value)


def as_text(index: pd.Index) -> pd.Index:
    """Ids as they are compared."""
    column = Column.of(index.to_flat_index())
    return pd.Index(column.values[column.codes], dtype=object)


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    columns: list[Column]
    lines: np.ndarray  # Each row's line in the file.
    separator: str | None = None  # None where there are rows and no lines.
    heading: tuple[str, ...] = ()  # The comments above it.
    named_by_comment: bool = False
    # Its first column is a range index from Parquet's metadata, which has no position of its own.
    has_implicit_index: bool = False

    @classmethod
    def of_frame(cls, path: Path, frame: pd.DataFrame) -> "Table":
        """Without its index."""
        if frame.empty:
            raise InputError(f"{path} has no rows, or no columns")
        columns = [Column.of(frame.iloc[:, i], str(name)) for i, name in enumerate(frame.columns)]
        return cls(path, columns, np.arange(len(frame)) + 1)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def named(self) -> bool:
        return self.columns[0].name is not None

    def take(self, rows: np.ndarray | slice) -> "Table":
        columns = [column.take(rows) for column in self.columns]
        return dataclasses.replace(self, columns=columns, lines=self.lines[rows])

    def with_names(self, names: list[str]) -> "Table":
        columns = [Column(c.codes, c.distinct, n) for c, n in zip(self.columns, names, strict=True)]
        return dataclasses.replace(self, columns=columns)

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def error(self, row: int | None, message: str) -> InputError:
        return InputError(f"{self.path}{'' if row is None else ', ' + self.place(row)}: {message}")

    def refuse(self, column: Column, faulty: Any, complaint: str) -> None:
        """Raises at the first cell whose value is among the `faulty`."""
        if np.any(faulty):
            row = int(np.asarray(faulty)[column.codes].argmax())
            raise self.error(row, f"{self.title(column)} holds {column[row][:60]!r}, {complaint}")

    def unclear(self, what: str, *arguments: str) -> InputError:
        cure = " and ".join(map(arg, arguments))
        return self.error(None, f"can't tell which of {self.listing()} {what}; set {cure}")

    def title(self, column: Column) -> str:
        if self.has_implicit_index and column is self.columns[0] and not column.name:
            return "the row numbers"
        return f"column {repr(column.name) if column.name else self.columns.index(column) + 1}"

    def listing(self) -> str:
        return listing([repr(c.name) if c.name else str(i + 1) for i, c in enumerate(self.columns)])

    def lookup(self, wanted: str | int) -> Column | None:
        """The column of that name, or else at that position, from 1 or back from -1."""
        for fold in (str, str.casefold):
            for column in self.columns:
                if column.name and isinstance(wanted, str) and fold(column.name) == fold(wanted):
                    return column
        counted = self.columns[1:] if self.has_implicit_index else self.columns
        if re.fullmatch(r"-?\d+", str(wanted)) and 0 < abs(int(wanted)) <= len(counted):
            return counted[int(wanted) - (int(wanted) > 0)]
        return None

    def find(self, wanted: str | int, argument: str) -> Column:
        if (column := self.lookup(wanted)) is None:
            raise self.error(None, f"{arg(argument, wanted)}, but the columns are {self.listing()}")
        return column

    def ids(self, column: Column) -> Column:
        """`column`, if every cell of it can be an id."""
        if (empty := column.values == "").any():
            cure = "fill in the id, or delete the row"
            raise self.error(
                int(empty[column.codes].argmax()), f"{self.title(column)} is empty; {cure}"
            )
        breaks = ["\n" in value for value in column.values]
        self.refuse(column, breaks, "which runs over lines; look for a stray quote")
        if column.numbers is not None:
            inexact = (np.abs(column.numbers) >= 2**53).reshape(len(column.numbers), -1).any(axis=1)
            self.refuse(column, inexact, "too large a float to be an exact id; store ids as text")
        return column


def listing(names: list[str], most: int = 12) -> str:
    return ", ".join(names if len(names) <= most else [*names[: most - 2], "…", names[-1]])
