"""What the ranks need in order to read one file between them."""

import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from sgrl_dgl import storage
from sgrl_dgl.distributed.group import Group
from sgrl_dgl.errors import InputError, NeedsWholeRead

T = TypeVar("T")


def local_input(group: Group, flag: str, main_path: Path) -> Path:
    """Return this host's copy of an input, which may lie elsewhere than rank 0's."""
    path = group.local_path(flag, main_path)
    if not path.exists():
        raise InputError(f"rank {group.rank} finds no {path}; every host needs the input files")
    return path


def check_same_files(group: Group, files: list[Path], role: str) -> None:
    """Raise unless every rank's files have the same content as rank 0's.

    Each copy is hashed once, and nothing is hashed if all ranks read the same copy.
    """
    stats = [file.stat() for file in files]
    own_copy = str([socket.gethostname(), *((s.st_dev, s.st_ino, s.st_mtime_ns) for s in stats)])
    copies = group.all_gather_json(own_copy)
    if len(set(copies)) == 1:
        return
    own_digests = None
    if copies.index(own_copy) == group.rank:
        own_digests = [storage.file_digest(file) for file in files]
    digests = group.all_gather_json(own_digests)
    for rank, other_digests in enumerate(digests):
        if other_digests not in (None, digests[0]):
            raise InputError(
                f"rank {rank} differs from rank 0 in its {role}; give each host the same files"
            )


def read_together(group: Group, read: Callable[[], T]) -> T:
    """Call `read` on every rank. If any needs the whole input read, all raise `NeedsWholeRead`."""
    cause = None
    try:
        result = read()
    except NeedsWholeRead as error:
        cause = str(error)
    except InputError:
        raise
    except (OSError, ValueError) as error:  # Such as Arrow's, for parts that don't fit together.
        cause = f"a file can't be read in chunks ({error})"
    for any_cause in group.all_gather_json(cause):
        if any_cause is not None:
            raise NeedsWholeRead(any_cause)
    return result


def read_on_main(group: Group, read: Callable[[], T]) -> T:
    """Like `read_together`, but only rank 0 calls `read`. Its result is broadcast."""
    result = read_together(group, lambda: read() if group.is_main else None)
    return group.broadcast(result)  # type: ignore[return-value]


def in_lockstep(group: Group, chunks: Iterator[T], empty_chunk: T) -> Iterator[T]:
    """Yield the chunks, and then empty ones until every rank has yielded as many."""
    while True:
        chunk = read_together(group, lambda: next(chunks, None))
        if not group.all_reduce_max(chunk is not None):
            return
        yield empty_chunk if chunk is None else chunk


def all_distinct(group: Group, arrays: list[np.ndarray]) -> np.ndarray:
    """Return the distinct integers in every rank's arrays, sorted."""
    local_values = _sorted_distinct([np.empty(0, np.int32), *arrays]).astype(np.int64)
    values = local_values[:0]
    for _, received in group.iter_all(local_values):
        values = _sorted_distinct([values, received])
    return values


def _sorted_distinct(arrays: list[np.ndarray]) -> np.ndarray:
    """`np.unique` hashes, and is then ten times as slow."""
    values = np.concatenate(arrays)
    values.sort()
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]
