"""Arrays whose rows lie on several ranks. Any rows can be asked for, by all ranks at once."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.shares.ranks import ALONE, Ranks
from sgrl_dgl.storage import pieces

NODE_COST = 8  # A node's own work, in edges.


@dataclass(frozen=True, eq=False)
class Share:
    """Rank i owns the rows from `starts[i]` to `starts[i + 1]`."""

    ranks: Ranks
    starts: np.ndarray

    @classmethod
    def balanced(cls, ranks: Ranks, edges: np.ndarray) -> "Share":
        """Of nodes with so many edges each. Every rank gets at least one."""
        if (n := len(edges)) < ranks.count:
            raise InputError(f"{n} nodes can't be shared among {ranks.count} ranks; use fewer")
        cost, steps = np.cumsum(edges + NODE_COST, dtype=np.int64), np.arange(ranks.count + 1)
        starts = np.searchsorted(cost, cost[-1] * steps // ranks.count, "right")
        return cls(ranks, np.maximum.accumulate((starts - steps).clip(0, n - ranks.count)) + steps)

    @classmethod
    def of_sizes(cls, ranks: Ranks, size: int) -> "Share":
        return cls(ranks, np.cumsum([0, *ranks.each(size)]))

    @property
    def first(self) -> int:
        return int(self.starts[self.ranks.rank])

    @property
    def mine(self) -> slice:
        return slice(self.first, int(self.starts[self.ranks.rank + 1]))

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that are this rank's, counted from its first."""
        return rows[(self.first <= rows) & (rows < self.mine.stop)] - self.first

    def by_owner(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An order that groups the rows by their owners, and how many each has."""
        owners = (np.searchsorted(self.starts, rows, "right") - 1).astype(np.int16)
        return np.argsort(owners, kind="stable"), np.bincount(owners, minlength=self.ranks.count)

    def spread(self, local: Any) -> Any:
        """The whole array, of which these are this rank's rows."""
        return local if self.ranks.count == 1 else Spread(self, local)

    def joined(self, local: np.ndarray) -> np.ndarray:
        """Every rank's numbers, for a vector that is small enough for each to hold."""
        if self.ranks.count == 1:
            return local
        return np.concatenate(list(self.ranks.in_turn(pieces(local))))

    def on_leader(self, local: np.ndarray) -> np.ndarray:
        """Every rank's rows, on rank 0. The others get none."""
        if self.ranks.count == 1:
            return local
        return np.concatenate([local[:0], *self.ranks.in_turn(pieces(local), to_all=False)])


class Spread:
    def __init__(self, share: Share, local: Any) -> None:
        self.share, self.local, self.dtype = share, local, local.dtype
        self.shape = int(share.starts[-1]), *local.shape[1:]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> Any:
        """Each rank may ask for others, or for none."""
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        order, counts = self.share.by_owner(flat := np.ravel(rows).astype(np.int64))
        asked, counts = self.share.ranks.swapped(flat[order], counts)
        found = self.share.ranks.swapped(self.local[asked - self.share.first], counts)[0]
        if (np.diff(order) < 0).any():
            found = found[np.argsort(order)]
        return found if rows.ndim == 1 else found.reshape(*rows.shape, *self.shape[1:])

    @functools.cached_property
    def size(self) -> int:
        """As NumPy and SciPy count: the values that are stored."""
        is_dense = not sp.issparse(self.local)
        return math.prod(self.shape) if is_dense else int(self.share.ranks.total(self.local.nnz))

    def pieces(self) -> Iterator[np.ndarray]:
        return self.share.ranks.in_turn(pieces(self.local))

    # The parts of a CSR matrix, under SciPy's names. Only `indptr` is whole on each rank.

    @functools.cached_property
    def indptr(self) -> np.ndarray:
        return np.append(0, self.share.joined(np.diff(self.local.indptr)).cumsum(dtype=np.int64))

    @property
    def indices(self) -> "Spread":
        return self.entries(self.local.indices.astype(np.int32, copy=False))

    @property
    def data(self) -> "Spread":
        return self.entries(self.local.data)

    def entries(self, local: np.ndarray) -> "Spread":
        return Spread(Share(self.share.ranks, self.indptr[self.share.starts]), local)


class SpreadGraph(Spread):
    """An adjacency matrix. Each rank also has every node's degree."""

    def __init__(self, share: Share, local: sp.csr_array) -> None:
        super().__init__(share, local)
        self.nnz, self._degrees = int(self.indptr[-1]), share.joined(local.sum(axis=1))

    def sum(self, axis: int) -> np.ndarray:
        return self._degrees


def own(array: Any) -> Any:
    """This rank's rows."""
    return array.local if isinstance(array, Spread) else array


def share_of(array: Any) -> Share:
    return array.share if isinstance(array, Spread) else Share(ALONE, np.array([0, array.shape[0]]))
