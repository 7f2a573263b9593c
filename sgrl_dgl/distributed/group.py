"""The collectives that the ranks of a job call together."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sgrl_dgl.matrices import FeatureMatrix

if TYPE_CHECKING:
    from torch import Tensor, nn

T = TypeVar("T")


class Group:
    """A group of one process, for which every collective is trivial.

    `process_group.ProcessGroup` overrides them for several ranks.
    """

    rank = 0
    world_size = 1
    sent_bytes = 0  # How many bytes of rows this rank has sent to others.

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone prints and looks after the output folder."""
        return self.rank == 0

    def local_path(self, flag: str, main_path: Path) -> Path:
        """Return this rank's own path for a flag such as "out", or rank 0's if it gave none."""
        return main_path

    def broadcast(self, value: T) -> T:
        """Return rank 0's value on every rank.

        It may hold JSON values and NumPy arrays of numbers. Tuples arrive as lists.
        """
        return value

    def on_main(self, work: Callable[[], T]) -> T:
        """Call `work` on rank 0 alone, and broadcast its result. It must use no collective."""
        return work()

    def all_gather_json(self, value: T) -> list[T]:
        """Return every rank's JSON value, in the order of the ranks."""
        return [value]

    def barrier(self) -> None:
        """Wait until every rank has arrived here."""

    def all_reduce(self, values: ArrayLike) -> np.ndarray:
        """Return the sum of every rank's values."""
        return np.asarray(values)

    def all_reduce_max(self, value: int) -> int:
        """Return the largest of every rank's value."""
        return value

    def all_to_all(
        self, rows: FeatureMatrix, counts: np.ndarray
    ) -> tuple[FeatureMatrix, np.ndarray]:
        """Send rank i the next `counts[i]` rows, which are dense or CSR.

        Return the rows that arrived, and how many came from each rank.
        """
        return rows, counts

    def gather(self, rows: FeatureMatrix) -> FeatureMatrix:
        """Return every rank's rows, stacked, on rank 0. The other ranks get no rows."""
        counts = np.zeros(self.world_size, np.int64)
        counts[0] = rows.shape[0]
        return self.all_to_all(rows, counts)[0]

    def ring_shift(self, rows: FeatureMatrix, offset: int) -> FeatureMatrix:
        """Send the rows to the rank `offset` places on, round the ring, and return what arrived."""
        if offset == 0:
            return rows
        counts = np.zeros(self.world_size, np.int64)
        counts[(self.rank + offset) % self.world_size] = rows.shape[0]
        return self.all_to_all(rows, counts)[0]

    def ring_shift_async(
        self, rows: np.ndarray, offset: int, out: np.ndarray
    ) -> Callable[[], None]:
        """Start a `ring_shift` into `out`, and return the function that waits for its end."""
        return lambda: np.copyto(out, rows)

    def iter_all(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each rank's number and rows, without holding more than one rank's at a time."""
        for offset in range(self.world_size):
            sender = (self.rank - offset) % self.world_size
            yield sender, self.ring_shift(rows, offset)

    def stream_to_main(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Return an iterator over every rank's chunks, in the order of the ranks.

        Rank 0 must use it up before its next collective. On the other ranks it is empty.
        """
        return iter(chunks)

    def data_parallel(self, module: "nn.Module") -> "nn.Module":
        """Return the module with a backward pass that averages the ranks' gradients."""
        return module

    def batch_mean(self, local_mean: "Tensor", fraction: float) -> "Tensor":
        """Turn a mean over this rank's `fraction` of a batch into the mean over the whole batch.

        Under `data_parallel`, its gradient is that of the whole batch too.
        """
        return local_mean


SINGLE_PROCESS = Group()
