"""What the ranks need in order to read one file between them."""

import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from sgrl_dgl import graphs, storage
from sgrl_dgl.errors import InputError
from sgrl_dgl.io.pieces import Unsuited
from sgrl_dgl.matrices import MAX_SIDE
from sgrl_dgl.shares import Ranks

T = TypeVar("T")


def own_path(ranks: Ranks, flag: str, leaders: Path) -> Path:
    """A host may keep an input elsewhere than rank 0 does."""
    given = ranks.flags.get(flag)
    given = given[0] if isinstance(given, list) else given
    if not (path := Path(given) if isinstance(given, str) else leaders).exists():
        raise InputError(f"rank {ranks.rank} finds no {path}; every host needs the input files")
    return path


def check_same(ranks: Ranks, files: list[Path], what: str) -> None:
    """Each copy is hashed once, and none if all ranks read the same one."""
    marks = [(s.st_dev, s.st_ino, s.st_mtime_ns) for s in map(Path.stat, files)]
    copies = ranks.each(mine := (socket.gethostname(), marks))
    if copies.count(mine) < ranks.count:
        is_first = copies.index(mine) == ranks.rank
        digests = ranks.each(list(map(storage.file_digest, files)) if is_first else None)
        if others := [i for i, one in enumerate(digests) if one not in (None, digests[0])]:
            raise InputError(
                f"rank {others[0]} differs from rank 0 in its {what}; give each host the same files"
            )


def agreed(ranks: Ranks, read: Callable[[], T]) -> T:
    """If any rank finds its rows unsuited, all raise."""
    cause = None
    try:
        found = read()
    except Unsuited as error:
        cause = str(error)
    except ValueError as error:  # Arrow's, of parts that don't fit together.
        cause = f"a part can't be read ({error})"
    if causes := list(filter(None, ranks.each(cause))):
        raise Unsuited(causes[0])
    return found


def whole_ids(ids: np.ndarray, path: Path) -> np.ndarray:
    if ids.dtype.kind not in "iu" or ids.ndim > 1 or not 0 <= ids.min() <= ids.max() < 2**63:
        raise Unsuited(f"the ids in {path.name} are not all whole numbers from 0 up")
    return ids.astype(np.int32 if ids.max() < 2**31 else np.int64)


def all_ids(ranks: Ranks, parts: list[np.ndarray]) -> np.ndarray:
    """The distinct ones of every rank's parts, in order."""
    mine = graphs.distinct([np.empty(0, np.int32), *parts]).astype(np.int64)
    ids = mine[:0]
    for _, theirs in ranks.around(mine):
        ids = graphs.distinct([ids, theirs])
    if len(ids) > MAX_SIDE:
        raise InputError(f"the graph has {len(ids):,} nodes, and the limit is {MAX_SIDE:,}")
    return ids


def numbering(ids: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From ids to their places among these, or to -1."""
    if ids[-1] + 1 == len(ids):
        return lambda some: np.where(some < len(ids), some, -1).astype(np.int32, copy=False)
    if ids[-1] < 4 * len(ids):
        table = np.full(ids[-1] + 2, -1, np.int32)
        table[ids] = np.arange(len(ids))
        return lambda some: table.take(some, mode="clip")

    def searched(some: np.ndarray) -> np.ndarray:
        places = np.searchsorted(ids, some).clip(max=len(ids) - 1)
        return np.where(ids[places] == some, places, -1).astype(np.int32)

    return searched


def in_step(ranks: Ranks, pieces: Iterator[T], nothing: T) -> Iterator[T]:
    """As many on every rank, so that each can be exchanged."""
    while ranks.largest((piece := agreed(ranks, lambda: next(pieces, None))) is not None):
        yield nothing if piece is None else piece
