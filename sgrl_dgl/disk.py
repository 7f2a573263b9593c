"""Reads rows of an array that stays in its file."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sgrl_dgl.errors import InputError

CHUNK_BYTES = 2**24  # How much of a large array is read or written at a time.


@dataclass(frozen=True)
class OnDisk:
    """An array in a file. Unlike a memory-mapped one, it leaves nothing in memory once read."""

    path: Path
    offset: int  # The position of the first value in the file, in bytes.
    shape: tuple[int, ...]  # The values are in C order.
    dtype: np.dtype

    @classmethod
    def from_npy(cls, path: Path) -> "OnDisk":
        """Return the array of a .npy file. One in Fortran order is returned transposed."""
        mapped = np.load(path, mmap_mode="r")
        shape = mapped.shape
        if not mapped.flags.c_contiguous:
            shape = shape[::-1]
        return cls(path, mapped.offset, shape, mapped.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Read a range of consecutive rows, or any rows by their numbers."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            return self._read_range(start, stop)
        return self._read_rows(rows)

    @property
    def _row_values(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def _row_bytes(self) -> int:
        return self._row_values * self.dtype.itemsize

    def _read_range(self, start: int, stop: int) -> np.ndarray:
        """Read the rows from `start` up to `stop`."""
        count = (stop - start) * self._row_values
        offset = self.offset + start * self._row_bytes
        values = np.fromfile(self.path, self.dtype, count, offset=offset)
        if len(values) < count:
            raise InputError(f"{self.path} is cut short; restore it")
        return values.reshape(stop - start, *self.shape[1:])

    def _read_rows(self, rows: np.ndarray) -> np.ndarray:
        """Read rows in any order, with one read for each piece of the file that holds some."""
        out = np.empty((len(rows), *self.shape[1:]), self.dtype)
        if len(rows) == 0:
            return out
        rows_per_chunk = max(1, CHUNK_BYTES // max(1, self._row_bytes))
        order = np.argsort(rows)
        piece_starts = np.flatnonzero(np.diff(rows[order] // rows_per_chunk)) + 1
        for positions in np.split(order, piece_starts):
            piece_rows = rows[positions]  # They are sorted.
            first, last = int(piece_rows[0]), int(piece_rows[-1])
            out[positions] = self[first : last + 1][piece_rows - first]
        return out
