"""Files that are either whole or absent, and that hold no pickle. See docs/formats.md."""

import contextlib
import hashlib
import json
import math
import os
import tempfile
import uuid
import zipfile
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors

from sgrl_dgl.disk import CHUNK_BYTES, OnDisk
from sgrl_dgl.errors import InputError

FORMAT_VERSION = 2  # The newest. A file says the first version that can read it.
MODEL, CLASSIFIER, COMMUNITIES = (
    "model.safetensors",
    "classifier.safetensors",
    "clusters.safetensors",
)
TEMPORARY = r"\.[0-9a-f]{8}\..+|\.tmp\w{6}"  # What a kill leaves, in any release.
Arrays = dict[str, Any]  # In memory, on disk or on several ranks.
State = dict[str, Any]  # A `state_dict`: JSON values and arrays, by their stored names.


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write, which then replaces `path` in one step."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        temporary.touch()
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename not in (None, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2 if isinstance(value, dict) else None, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def write_rows(path: Path, chunks: Iterable[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """Streams the rows into a float32 .npy file, and gives that file memory-mapped."""
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        write_npy_header(file, shape)
        append_rows(file, chunks)
    return np.load(path, mmap_mode="r")


def write_npy_header(file: IO[bytes], shape: tuple[int, ...], dtype: Any = "<f4") -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(file, header)


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    """As `np.savez`, of arrays that needn't be in memory."""
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                write_npy_header(file, array.shape, array.dtype)
                file.writelines(_bytes_of(array))


def spill_to_disk(chunks: Iterable[np.ndarray], rows: int, folder: Path | None) -> np.ndarray:
    """The float32 rows, mapped from a nameless file in `folder` that goes when they do."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            append_rows(file, chunks)
            file.flush()
            return np.asarray(np.memmap(file, "<f4", "r+")).reshape(rows, -1)
    except OSError as error:
        error.filename = error.filename or str(folder or tempfile.gettempdir())
        raise


def append_rows(file: IO[bytes], chunks: Iterable[np.ndarray]) -> None:
    """Through a mapping instead, a full disk would kill the process without a word."""
    for chunk in chunks:
        file.write(np.ascontiguousarray(chunk, "<f4").data)


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_json(path, {"format_version": 1, **record})


def read_record(path: Path) -> dict[str, Any]:
    try:
        return _versioned(path, path.read_text(encoding="utf-8"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} can't be read: {error}") from error


@contextlib.contextmanager
def corrupt_file_errors(path: Path | str, cure: str = "restore it") -> Iterator[None]:
    """Blames the file for a key that its record lacks, or a value of the wrong type."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}); {cure}") from error


def write_arrays(path: Path, kind: str, record: dict[str, Any], arrays: Arrays) -> None:
    """One safetensors file, with `record` as JSON in its header.

    The library's own writer needs every array in memory, and a model's may lie on many ranks.
    """
    text = json.dumps({"format_version": 1, "kind": kind, **record})
    header: dict[str, Any] = {"__metadata__": {"sgrl_dgl": text, "sha256": digest(arrays, text)}}
    end, ordered = 0, sorted(arrays.items(), key=lambda item: -item[1].dtype.itemsize)  # Aligned.
    for name, array in ordered:
        start, end = end, end + array.dtype.itemsize * math.prod(array.shape)
        dtype = f"{array.dtype.kind.upper()}{8 * array.dtype.itemsize}".replace("B8", "BOOL")
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [start, end]}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for _, array in ordered:
            file.writelines(_bytes_of(array))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if "sgrl_dgl" not in (file.metadata() or {}):
                raise InputError(f"{path} was not written by sgrl_dgl")
            yield file
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}); restore it") from error


def read_header(path: Path) -> dict[str, Any]:
    """The record of `write_arrays`, unchecked."""
    with _opened(path) as file:
        return _versioned(path, file.metadata()["sgrl_dgl"])


def is_ours(path: Path) -> bool:
    """Whether `write_arrays` wrote it."""
    with contextlib.suppress(InputError), _opened(path):
        return True
    return False


def read_arrays(
    path: Path, kind: str, leave_on_disk: Container[str] = ()
) -> tuple[dict[str, Any], Arrays]:
    """The arrays named in `leave_on_disk` stay on disk."""
    if not path.is_file():
        raise InputError(f"there is no {kind} at {path}")
    record = read_header(path)
    with _opened(path) as file:
        metadata, names = file.metadata(), file.keys()
        arrays = {n: _on_disk(path, n) if n in leave_on_disk else file.get_tensor(n) for n in names}
    if metadata.get("sha256") != digest(arrays, metadata["sgrl_dgl"]):
        raise InputError(f"{path} is damaged: its checksum does not match; restore it")
    if record["kind"] != kind:
        raise InputError(f"{path} holds a {record['kind']}, not a {kind}")
    return record, arrays


def _on_disk(path: Path, name: str) -> OnDisk:
    with path.open("rb") as file:
        entry = json.loads(file.read(int.from_bytes(file.read(8), "little")))[name]
        start = file.tell() + entry["data_offsets"][0]
    dtype = np.dtype(f"<{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}")
    return OnDisk(path, start, tuple(entry["shape"]), dtype)


def digest(arrays: Arrays, text: str = "") -> str:
    """The SHA-256 of the arrays' names, types, shapes and values."""
    total = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype.str} {array.shape}".encode())
        for part in _bytes_of(array):
            total.update(part)
    return total.hexdigest()


def iter_chunks(array: Any) -> Iterable[np.ndarray]:
    """Its rows in order, a few at a time: from memory, from a file or from other ranks."""
    if not array.shape:
        return [array]
    step = rows_per_chunk(array)
    return (array[start : start + step] for start in range(0, array.shape[0], step))


def rows_per_chunk(array: Any) -> int:
    values = getattr(array, "nnz", math.prod(array.shape))
    return max(1, CHUNK_BYTES * array.shape[0] // max(1, array.dtype.itemsize * values))


def _bytes_of(array: Any) -> Iterable[memoryview]:
    return (np.ravel(part).view(np.uint8).data for part in iter_chunks(array))


def digest_of(blocks: Iterable[bytes]) -> str:
    total = hashlib.sha256()
    for block in blocks:
        total.update(block)
    return total.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return digest_of(iter(lambda: file.read(2**20), b""))


def split_state(state: State) -> tuple[dict[str, Any], Arrays]:
    """Return the JSON values and the arrays of a state."""
    arrays = {
        name: value
        for name, value in state.items()
        if hasattr(value, "dtype") and not isinstance(value, np.generic)
    }
    return {name: value for name, value in state.items() if name not in arrays}, arrays


def nest(name: str, state: State) -> State:
    """Return a state as part of another: JSON values under `name`, and arrays as "name.key"."""
    record, arrays = split_state(state)
    return {name: record, **add_prefix(name, arrays)}


def unnest(name: str, state: State) -> State:
    """Undo `nest`."""
    return state[name] | strip_prefix(name, state)


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def strip_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Undoes `prefixed`."""
    start = prefix + "."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def _versioned(path: Path, text: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
        newer = record["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, ValueError) else "it has no format_version number"
        raise InputError(f"{path} is damaged, or was not written by sgrl_dgl: {cause}") from error
    if newer:
        raise InputError(
            f"{path} has format version {record['format_version']}, but this sgrl_dgl reads "
            f"up to {FORMAT_VERSION}; upgrade sgrl_dgl"
        )
    return record
