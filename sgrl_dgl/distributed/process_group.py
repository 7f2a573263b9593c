"""The collectives for several ranks, on torch.distributed."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sgrl_dgl.distributed import wire
from sgrl_dgl.distributed.group import Group
from sgrl_dgl.matrices import FeatureMatrix

T = TypeVar("T")


class ProcessGroup(Group):
    """The default process group of torch.distributed. `Group` describes each method.

    `local_paths` are the files and folders that this rank's own flags name, by flag.
    """

    def __init__(self, local_paths: Mapping[str, Path]) -> None:
        self.rank = dist.get_rank()
        self.world_size = dist.get_world_size()
        self._local_paths = local_paths

    def local_path(self, flag: str, main_path: Path) -> Path:
        return self._local_paths.get(flag, main_path)

    def broadcast(self, value: T) -> T:
        return wire.broadcast(value)

    def on_main(self, work: Callable[[], T]) -> T:
        result = work() if self.is_main else None
        return cast(T, self.broadcast(result))

    def all_gather_json(self, value: T) -> list[T]:
        return wire.all_gather_json(value)

    def barrier(self) -> None:
        # `dist.barrier` would choose a GPU, where the group has NCCL too.
        self.all_reduce_max(0)

    def all_reduce(self, values: ArrayLike) -> np.ndarray:
        total = np.array(values, order="C")
        dist.all_reduce(torch.from_numpy(total))
        return total

    def all_reduce_max(self, value: int) -> int:
        largest = torch.tensor(int(value))
        dist.all_reduce(largest, dist.ReduceOp.MAX)
        return int(largest)

    def all_to_all(
        self, rows: FeatureMatrix, counts: np.ndarray
    ) -> tuple[FeatureMatrix, np.ndarray]:
        if sp.issparse(rows):
            return self._all_to_all_sparse(rows, counts)
        counts = np.array(counts, np.int64)
        received_counts = np.empty(self.world_size, np.int64)
        dist.all_to_all_single(torch.from_numpy(received_counts), torch.from_numpy(counts))

        received = np.empty((received_counts.sum(), *rows.shape[1:]), rows.dtype)
        row_bytes = rows.dtype.itemsize * math.prod(rows.shape[1:])
        dist.all_to_all_single(
            wire.as_bytes(received),
            wire.as_bytes(rows),
            output_split_sizes=(row_bytes * received_counts).tolist(),
            input_split_sizes=(row_bytes * counts).tolist(),
        )
        self.sent_bytes += row_bytes * int(counts.sum() - counts[self.rank])
        return received, received_counts

    def _all_to_all_sparse(
        self, rows: sp.csr_array, counts: np.ndarray
    ) -> tuple[sp.csr_array, np.ndarray]:
        """Exchange the rows' lengths, values and columns, each as a dense array."""
        lengths, received_counts = self.all_to_all(np.diff(rows.indptr).astype(np.int64), counts)
        entry_counts = np.diff(rows.indptr[np.concatenate([[0], counts.cumsum()])])
        data, _ = self.all_to_all(rows.data, entry_counts)
        indices, _ = self.all_to_all(rows.indices.astype(np.int32, copy=False), entry_counts)
        indptr = np.concatenate([[0], lengths.cumsum()])
        if indptr[-1] < 2**31:
            indptr = indptr.astype(np.int32)
        shape = len(lengths), rows.shape[1]
        return sp.csr_array((data, indices, indptr), shape), received_counts

    def ring_shift_async(
        self, rows: np.ndarray, offset: int, out: np.ndarray
    ) -> Callable[[], None]:
        requests = []
        if out.size:
            sender = (self.rank - offset) % self.world_size
            requests.append(dist.irecv(wire.as_bytes(out), sender))
        if rows.size:
            receiver = (self.rank + offset) % self.world_size
            requests.append(dist.isend(wire.as_bytes(rows), receiver))
        self.sent_bytes += rows.nbytes

        def wait() -> None:
            while requests:
                request = requests.pop()
                assert request is not None
                request.wait()

        return wait

    def stream_to_main(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        if self.is_main:
            others = map(wire.receive_arrays, range(1, self.world_size))
            return itertools.chain(chunks, *others)
        self.sent_bytes += wire.send_arrays(chunks, receiver=0)
        return iter(())

    def data_parallel(self, module: nn.Module) -> nn.Module:
        return DistributedDataParallel(module)

    def batch_mean(self, local_mean: Tensor, fraction: float) -> Tensor:
        local_part = local_mean * fraction
        total = local_part.detach().clone()
        dist.all_reduce(total)
        # The second term is 0, and carries this rank's part of the gradient. The factor undoes
        # DistributedDataParallel's division by the number of ranks.
        return total + self.world_size * (local_part - local_part.detach())
