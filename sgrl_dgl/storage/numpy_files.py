"""Writes NumPy's files from arrays that needn't be in memory."""

import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from sgrl_dgl.storage.atomic import atomic_write
from sgrl_dgl.storage.chunks import RowArray, iter_bytes

_FLOAT32 = "<f4"


def write_rows(path: Path, chunks: Iterable[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """Stream the rows into a float32 .npy file, and return that file memory-mapped."""
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        write_npy_header(file, shape)
        append_rows(file, chunks)
    return np.load(path, mmap_mode="r")


def write_npz(path: Path, arrays: Mapping[str, RowArray]) -> None:
    """Write the arrays as `np.savez` does, but a chunk at a time."""
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                write_npy_header(file, array.shape, array.dtype)
                file.writelines(iter_bytes(array))


def spill_to_disk(chunks: Iterable[np.ndarray], num_rows: int, folder: Path | None) -> np.ndarray:
    """Return the rows as a float32 matrix that is mapped from a nameless file.

    The file lies in `folder`, or else in the system's temporary one, and goes when the matrix does.
    """
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            append_rows(file, chunks)
            file.flush()
            return np.asarray(np.memmap(file, _FLOAT32, "r+")).reshape(num_rows, -1)
    except OSError as error:
        if not error.filename:
            error.filename = str(folder or tempfile.gettempdir())
        raise


def write_npy_header(file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike = _FLOAT32) -> None:
    """Start a .npy file whose values will follow in C order."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(file, header)


def append_rows(file: IO[bytes], chunks: Iterable[np.ndarray]) -> None:
    """Write the rows as float32.

    Plain writes report a full disk. Through a memory map, it would kill the process without a word.
    """
    for chunk in chunks:
        file.write(np.ascontiguousarray(chunk, _FLOAT32).data)
