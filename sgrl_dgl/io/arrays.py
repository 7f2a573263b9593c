"""NumPy's and SciPy's files, opened only after their declared sizes have been checked."""

import contextlib
import io
import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import memory
from sgrl_dgl.errors import InputError

NPY = b"\x93NUMPY"
BYTES_PER_NAME = 300  # For each row's id and each column's name, with their indexes.


def check_shape(path: Path, shape: tuple[int, ...]) -> None:
    declared = f"{path}, which declares the shape {' × '.join(f'{side:,}' for side in shape)},"
    memory.require(BYTES_PER_NAME * sum(map(float, shape)), declared, "check how it was written")


def read_npy(path: Path, file: IO[bytes], size: int) -> np.ndarray:
    """`size` is the number of bytes that `file` holds."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise InputError(f"{path} holds pickled objects, which are not loaded; save plain numbers")
    declared = math.prod(shape) * dtype.itemsize
    if declared > size:
        raise InputError(f"{path} declares the shape {shape}, but has only {size:,} bytes")
    memory.require(declared, f"an array of shape {shape} in {path}", "use a smaller file")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def is_npy(path: Path) -> bool:
    """Whether it is a plain .npy file, which can be mapped."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(NPY)) == NPY
    return False


def map_npy(path: Path) -> np.ndarray:
    """The array, whose rows are read from the file only when they are used."""
    array = np.load(path, mmap_mode="r")
    check_shape(path, array.shape)
    return array


class Archive:
    """The arrays of an .npz file, each read only when asked for."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content, self.zip = path, content, zipfile.ZipFile(io.BytesIO(content))
        self.members = {info.filename.removesuffix(".npy"): info for info in self.zip.infolist()}

    def __contains__(self, key: str) -> bool:
        return key in self.members

    def __getitem__(self, key: str) -> np.ndarray:
        with self.zip.open(self.members[key]) as file:
            return read_npy(self.path, file, self.members[key].file_size)

    def shape(self, key: str) -> tuple[int, ...]:
        shape = tuple(self[key].tolist())
        check_shape(self.path, shape)
        return shape

    def sparse_matrix(self) -> sp.sparray:
        """Of `scipy.sparse.save_npz`."""
        self.shape("shape")
        for key in self.members:
            self[key]  # Checks its size.
        return sp.load_npz(io.BytesIO(self.content))
