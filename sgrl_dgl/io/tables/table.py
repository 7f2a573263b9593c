"""A table's cells, and errors that point into its file."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import arg


@dataclass(frozen=True, eq=False)
class Column:
    """Cell i is `values[codes[i]]`. The values are distinct, unpadded text, and "" is
    an empty cell."""

    codes: np.ndarray
    values: np.ndarray
    name: str | None = None
    numbers: np.ndarray | None = None  # The values, if the file stored them as numbers.

    @classmethod
    def of_text(
        cls, cells: np.ndarray | pd.api.extensions.ExtensionArray, name: str | None = None
    ) -> "Column":
        codes, distinct = pd.factorize(cells)
        padded = np.asarray(distinct, dtype=object)
        values = np.array([value.strip() for value in padded], dtype=object)
        if (values != padded).any():
            merged, values = pd.factorize(values)
            codes = merged[codes]
        return cls(codes, values, name)

    def __getitem__(self, row: int) -> str:
        return self.values[self.codes[row]]

    def is_empty(self) -> np.ndarray:
        return (self.values == "")[self.codes]

    def take(self, rows: np.ndarray | slice) -> "Column":
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        numbers = None if self.numbers is None else self.numbers[used]
        codes = codes if used.all() else (used.cumsum() - 1)[codes]
        return Column(codes, self.values[used], self.name, numbers)

    def is_called(self, pattern: str) -> bool:
        return self.name is not None and is_name(self.name, pattern)


def is_name(text: str, pattern: str) -> bool:
    """Matches without regard to case, spaces or punctuation: "Node ID" is "nodeid"."""
    return re.fullmatch(pattern, re.sub(r"[\W_]+", "", text.casefold())) is not None


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    columns: list[Column]
    lines: np.ndarray  # Each row's line in the file.
    separator: str | None  # None for Parquet, which has rows and no lines.

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def named(self) -> bool:
        return self.columns[0].name is not None

    def take(self, rows: np.ndarray | slice) -> "Table":
        columns = [column.take(rows) for column in self.columns]
        return dataclasses.replace(self, columns=columns, lines=self.lines[rows])

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def error(self, row: int | None, message: str) -> InputError:
        return InputError(f"{self.path}{'' if row is None else ', ' + self.place(row)}: {message}")

    def unclear(self, what: str, *arguments: str) -> InputError:
        cure = " and ".join(map(arg, arguments))
        return self.error(None, f"can't tell which of {self.listing()} {what}; set {cure}")

    def title(self, column: Column) -> str:
        return f"column {repr(column.name) if column.name else self.columns.index(column) + 1}"

    def listing(self) -> str:
        names = [repr(c.name) if c.name else str(i + 1) for i, c in enumerate(self.columns)]
        return ", ".join(names if len(names) <= 12 else [*names[:10], "…", names[-1]])

    def find(self, wanted: str | int, argument: str) -> Column:
        """The column of that name, or else at that position, from 1 or back from -1."""
        for fold in (str, str.casefold):
            for column in self.columns:
                if column.name and isinstance(wanted, str) and fold(column.name) == fold(wanted):
                    return column
        if re.fullmatch(r"-?\d+", str(wanted)) and 0 < abs(int(wanted)) <= len(self.columns):
            return self.columns[int(wanted) - (int(wanted) > 0)]
        raise self.error(None, f"{arg(argument, wanted)}, but the columns are {self.listing()}")

    def ids(self, column: Column) -> Column:
        """`column`, if every cell of it can be an id."""
        for fault, cure in (
            (column.values == "", "is empty; fill in the id, or delete the row"),
            (["\n" in value for value in column.values], "runs over lines; look for a stray quote"),
            (
                column.numbers is not None and np.abs(column.numbers) >= 2**53,
                "is a float too large to be an exact id; store ids as text or integers",
            ),
        ):
            if np.any(fault):
                row = int(np.asarray(fault)[column.codes].argmax())
                raise self.error(row, f"{self.title(column)} {cure}")
        return column
