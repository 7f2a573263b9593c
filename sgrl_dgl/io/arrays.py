"""NumPy's and SciPy's files, opened only after their declared sizes have been checked."""

import contextlib
import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import memory
from sgrl_dgl.errors import InputError

NPY, ZIP = b"\x93NUMPY", b"PK\x03\x04"
BYTES_PER_NAME = 300  # For each row's id and each column's name, with their indexes.


@contextlib.contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Names the file in whatever a malformed one makes the libraries raise."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} has no {error.args[0]!r}; expected {expected}") from error
    except (
        ValueError, TypeError, IndexError, OverflowError, EOFError, OSError, RuntimeError,
        SyntaxError, TokenError, zipfile.BadZipFile, zlib.error,
    ) as error:  # fmt: skip
        raise InputError(f"{path} is damaged, or is not {expected} ({error})") from error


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
        self.path, self.zip = path, zipfile.ZipFile(io.BytesIO(content))
        self.members = {info.filename.removesuffix(".npy"): info for info in self.zip.infolist()}

    def __contains__(self, key: str) -> bool:
        return key in self.members

    def __getitem__(self, key: str) -> np.ndarray:
        with self.zip.open(self.members[key]) as file:
            return read_npy(self.path, file, self.members[key].file_size)

    def get(self, key: str) -> np.ndarray | None:
        return self[key] if key in self.members else None

    def shape(self, key: str) -> tuple[int, ...]:
        shape = tuple(self[key].tolist())
        check_shape(self.path, shape)
        return shape


def read_matrix(path: Path, content: bytes) -> np.ndarray | sp.sparray:
    """An .npy file, an .npz file of one array, or one written by `scipy.sparse.save_npz`."""
    if content.startswith(NPY):
        array = read_npy(path, io.BytesIO(content), len(content))
    else:
        archive = Archive(path, content)
        if "format" in archive:
            archive.shape("shape")
            for key in archive.members:
                archive[key]  # Checks its size.
            return sp.load_npz(io.BytesIO(content))
        if len(archive.members) != 1:
            raise InputError(
                f"{path} is an archive of {len(archive.members)} files; expected one matrix. "
                f"Save a workbook as CSV"
            )
        array = archive[next(iter(archive.members))]
    check_shape(path, array.shape)
    return array
