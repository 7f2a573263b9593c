"""`Ranks` on torch.distributed. Rank 0 broadcasts each call, and the others make it too."""

import contextlib
import io
import itertools
import math
import pickle
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist

from sgrl_dgl.errors import Agreed
from sgrl_dgl.shares.ranks import Ranks

T = TypeVar("T")


class Group(Ranks):
    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.rank, self.count, self.flags = dist.get_rank(), dist.get_world_size(), flags
        self._is_alone, self._numbers = False, itertools.count()
        # The others keep an adopted object until rank 0 has dropped its own.
        self._adopted: Any = {} if self.rank else weakref.WeakValueDictionary()
        self._dropped: list[int] = []
        self.adopt(self)

    def together(self, function: Callable[..., T], *args: Any, **for_leader: Any) -> T:
        if not self._is_alone:
            return function(*args, **for_leader)
        self._broadcast((function, args))
        return self._within(False, lambda: function(*args, **for_leader))

    def by_leader(self, work: Callable[[], T]) -> T:
        if self._is_alone:
            return work()
        if self.rank == 0:
            self._broadcast((None, result := self._within(True, work)))
            return result
        while (order := self._broadcast(None))[0] is not None:
            with contextlib.suppress(Agreed):
                order[0](*order[1])
            del order
        return order[1]

    def _within(self, is_alone: bool, work: Callable[[], T]) -> T:
        before, self._is_alone = self._is_alone, is_alone
        try:
            return work()
        finally:
            self._is_alone = before

    def adopt(self, value: T) -> T:
        if not self._is_alone:
            self._adopted[number := next(self._numbers)] = value
            if self.rank == 0:
                weakref.finalize(value, self._dropped.append, number)
        return value

    def _broadcast(self, order: Any) -> Any:
        box: list[Any] = [None, None]
        if self.rank == 0:
            numbers = {id(value): number for number, value in self._adopted.items()}
            _Pickler(file := io.BytesIO(), numbers).dump(order)
            box = [file.getvalue(), [self._dropped.pop() for _ in range(len(self._dropped))]]
        dist.broadcast_object_list(box, device=torch.device("cpu"))
        if self.rank:
            for number in box[1]:
                del self._adopted[number]
            order = _Unpickler(io.BytesIO(box[0]), self._adopted).load()
        return order

    def each(self, value: T) -> list[T]:
        assert not self._is_alone
        dist.all_gather_object(values := [value] * self.count, value)
        return values

    def total(self, numbers: Any) -> np.ndarray:
        assert not self._is_alone
        dist.all_reduce(torch.from_numpy(found := np.array(numbers, order="C")))
        return found

    def largest(self, number: Any) -> int:
        assert not self._is_alone
        dist.all_reduce(box := torch.tensor(int(number)), dist.ReduceOp.MAX)
        return int(box)

    def swapped(self, rows: Any, counts: np.ndarray) -> tuple[Any, np.ndarray]:
        assert not self._is_alone
        if sp.issparse(rows):
            lengths, came = self.swapped(np.diff(rows.indptr).astype(np.int64), counts)
            entries = np.diff(rows.indptr[np.append(0, counts.cumsum())])
            parts = rows.data, rows.indices.astype(np.int32, copy=False)
            data, indices = (self.swapped(part, entries)[0] for part in parts)
            indptr = np.append(0, lengths.cumsum())
            indptr = indptr.astype(np.int32 if indptr[-1] < 2**31 else np.int64)
            return sp.csr_array((data, indices, indptr), (len(lengths), rows.shape[1])), came
        counts, came = np.array(counts, np.int64), np.empty(self.count, np.int64)
        dist.all_to_all_single(torch.from_numpy(came), torch.from_numpy(counts))
        found = np.empty((came.sum(), *rows.shape[1:]), rows.dtype)
        size = rows.dtype.itemsize * math.prod(rows.shape[1:])
        sizes = (size * came).tolist(), (size * counts).tolist()
        dist.all_to_all_single(_bytes(found), _bytes(np.require(rows, None, ["C", "W"])), *sizes)
        self.sent_bytes += size * int(counts.sum() - counts[self.rank])
        return found, came

    def passing(self, rows: np.ndarray, steps: int, into: np.ndarray) -> Callable[[], None]:
        ways = (dist.irecv, into, -steps), (dist.isend, rows, steps)
        works: Any = [f(_bytes(a), (self.rank + k) % self.count) for f, a, k in ways if a.size]
        self.sent_bytes += rows.nbytes

        def wait() -> None:
            while works:
                works.pop().wait()

        return wait


def _bytes(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.reshape(-1).view(np.uint8))


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, numbers: dict[int, int]) -> None:
        super().__init__(file)
        self.numbers = numbers

    def persistent_id(self, value: Any) -> int | None:
        return self.numbers.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, adopted: dict[int, Any]) -> None:
        super().__init__(file)
        self.adopted = adopted

    def persistent_load(self, number: int) -> Any:
        return self.adopted[number]
