"""Arrays whose rows lie on several ranks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.shares.ranks import ALONE, Ranks
from sgrl_dgl.storage import rows_per_piece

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
    def even(cls, ranks: Ranks, rows: int) -> "Share":
        return cls(ranks, rows * np.arange(ranks.count + 1) // ranks.count)

    @property
    def first(self) -> int:
        return int(self.starts[self.ranks.rank])

    @property
    def mine(self) -> slice:
        return slice(self.first, int(self.starts[self.ranks.rank + 1]))

    @property
    def size(self) -> int:
        return self.mine.stop - self.first

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that are this rank's, counted from its first."""
        return rows[(self.first <= rows) & (rows < self.mine.stop)] - self.first

    def by_owner(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An order that groups the rows by their owners, and how many each has."""
        owners = (np.searchsorted(self.starts, rows, "right") - 1).astype(np.int16)
        return np.argsort(owners, kind="stable"), np.bincount(owners, minlength=self.ranks.count)

    def spread(self, local: Any) -> Any:
        """The whole array, of which these are this rank's rows."""
        if self.ranks.count == 1:
            return local
        return SparseSpread(self, local) if sp.issparse(local) else Spread(self, local)

    def scattered(self, whole: Any) -> Any:
        """What rank 0 has, divided. None stays None, and what is divided already stays so."""
        if self.ranks.count == 1 or whole is None or isinstance(whole, Spread):
            return whole
        return self.ranks.together(self._scattered, whole[:0], rows_per_piece(whole), whole=whole)

    def _scattered(self, empty: Any, step: int, whole: Any = None) -> Any:
        n, is_dense = int(self.starts[-1]), not sp.issparse(empty)
        local, done = np.empty((self.size * is_dense, *empty.shape[1:]), empty.dtype), []
        for start in range(0, n, step):
            ends = self.starts.clip(start, start + step)
            piece = empty if whole is None else whole[start : start + step]
            came = self.ranks.swapped(piece, np.diff(ends) * (whole is not None))[0]
            if not is_dense:
                done.append(came)
            elif len(came):
                local[ends[self.ranks.rank] - self.first :][: len(came)] = came
        return self.spread(local if is_dense else sp.vstack(done, "csr"))

    def joined(self, local: np.ndarray) -> np.ndarray:
        """Every rank's numbers, for a vector that is small enough for each to hold."""
        if self.ranks.count == 1:
            return local
        whole = np.empty(self.starts[-1], local.dtype)
        for rank, numbers in self.ranks.around(local):
            whole[self.starts[rank] : self.starts[rank + 1]] = numbers
        return whole

    def on_leader(self, rows: np.ndarray) -> np.ndarray:
        """Every rank's few rows, on rank 0. The others get none."""
        return self.ranks.swapped(rows, (np.arange(self.ranks.count) == 0) * len(rows))[0]


class Spread:
    """Rank 0 may ask for any rows while it works alone. In step, every rank must ask for some."""

    def __init__(self, share: Share, local: Any) -> None:
        self.share, self.local, self.dtype = share, local, local.dtype
        self.shape: tuple[int, ...] = int(share.starts[-1]), *map(int, local.shape[1:])
        self.size = math.prod(self.shape)
        share.ranks.adopt(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> Any:
        if isinstance(rows, slice):
            return self.share.ranks.together(self._range, span=rows.indices(len(self))[:2])
        return self.share.ranks.together(self._chosen, rows=rows)

    def _range(self, span: tuple[int, int] = (0, 0)) -> Any:
        spans = (np.array(self.share.ranks.each(span)) - self.share.first).clip(0, self.share.size)
        parts = [self.local[start:end] for start, end in spans.tolist()]
        rows = sp.vstack(parts, "csr") if sp.issparse(self.local) else np.concatenate(parts)
        return self.share.ranks.swapped(rows, spans[:, 1] - spans[:, 0])[0]

    def _chosen(self, rows: np.ndarray | None = None) -> Any:
        rows = np.empty(0, np.int64) if rows is None else rows
        order, counts = self.share.by_owner(flat := np.ravel(rows).astype(np.int64))
        asked, counts = self.share.ranks.swapped(flat[order], counts)
        found = self.share.ranks.swapped(self.local[asked - self.share.first], counts)[0]
        if (np.diff(order) < 0).any():
            found = found[np.argsort(order)]
        return found if rows.ndim == 1 else found.reshape(*rows.shape, *self.shape[1:])

    def __matmul__(self, matrix: Any) -> Any:
        return self.share.ranks.together(self._times, matrix)

    def _times(self, matrix: Any) -> Any:
        return self.share.spread(self.local @ matrix)


class SparseSpread(Spread):
    """It has the parts of a CSR matrix. Only `indptr` and the rows' sums are whole on each rank."""

    def __init__(self, share: Share, local: sp.csr_array) -> None:
        super().__init__(share, local)
        lengths = share.joined(np.diff(local.indptr).astype(np.int32, copy=False))
        self.indptr = np.append(0, lengths.cumsum(dtype=np.int64))
        self.nnz = self.size = int(self.indptr[-1])
        entries = Share(share.ranks, self.indptr[share.starts])
        self.indices = Spread(entries, local.indices.astype(np.int32, copy=False))
        self.data, self._sums = Spread(entries, local.data), share.joined(local.sum(axis=1))

    def sum(self, axis: int) -> np.ndarray:
        assert axis == 1
        return self._sums


def own(array: Any) -> Any:
    """This rank's rows."""
    return array.local if isinstance(array, Spread) else array


def joined(vector: Any) -> np.ndarray:
    return share_of(vector).joined(own(vector))


def share_of(array: Any) -> Share:
    return array.share if isinstance(array, Spread) else Share.even(ALONE, array.shape[0])
