"""Goes through an array a few rows at a time, so that it needn't be in memory."""

import math
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from sgrl_dgl import disk


class RowArray(Protocol):
    """An array that gives ranges of its rows: from memory, from a file or from other ranks."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def rows_per_chunk(array: RowArray) -> int:
    """Return how many rows of a dense or sparse array fill a chunk, on average."""
    num_values = getattr(array, "nnz", math.prod(array.shape))
    num_bytes = max(1, array.dtype.itemsize * num_values)
    return max(1, disk.CHUNK_BYTES * array.shape[0] // num_bytes)


def iter_chunks(array: RowArray) -> Iterable[np.ndarray]:
    """Return the array's rows in order, a chunk at a time. A scalar is one chunk."""
    if not array.shape:
        return [np.asarray(array)]
    step = rows_per_chunk(array)
    return (array[start : start + step] for start in range(0, array.shape[0], step))


def iter_bytes(array: RowArray) -> Iterable[memoryview]:
    """Return the array's bytes in C order, a chunk at a time."""
    return (np.ravel(chunk).view(np.uint8).data for chunk in iter_chunks(array))
