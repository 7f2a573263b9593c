"""An array that stays in its file. Unlike a mapped one, it leaves nothing in memory."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sgrl_dgl.errors import InputError

PIECE_BYTES = 2**24


@dataclass(frozen=True)
class OnDisk:
    path: Path
    offset: int
    shape: tuple[int, ...]  # In C's order.
    dtype: np.dtype

    @classmethod
    def of_npy(cls, path: Path) -> "OnDisk":
        """An array in Fortran's order is given transposed."""
        mapped = np.load(path, mmap_mode="r")
        shape = mapped.shape if mapped.flags.c_contiguous else mapped.shape[::-1]
        return cls(path, mapped.offset, shape, mapped.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """A range of rows, or any rows by their numbers."""
        width = math.prod(self.shape[1:])
        if isinstance(rows, slice):
            start, end, _ = rows.indices(len(self))
            at, count = self.offset + start * width * self.dtype.itemsize, (end - start) * width
            if len(values := np.fromfile(self.path, self.dtype, count, offset=at)) < count:
                raise InputError(f"{self.path} is cut short; restore it")
            return values.reshape(end - start, *self.shape[1:])
        step = max(1, PIECE_BYTES // max(1, width * self.dtype.itemsize))
        found, order = np.empty((len(rows), *self.shape[1:]), self.dtype), np.argsort(rows)
        for some in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1):
            if len(some):
                first = int(rows[some[0]])
                found[some] = self[first : int(rows[some[-1]]) + 1][rows[some] - first]
        return found
