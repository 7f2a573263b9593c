"""What the processes of a job do together. All must make the same calls, in the same order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Ranks:
    """A single one. `training.distributed.Group` is the same for several."""

    rank, count, sent_bytes = 0, 1, 0

    def from_leader(self, value: Any = None) -> Any:
        return value

    def by_leader(self, work: Callable[[], T]) -> T:
        """Rank 0 alone does the work, however long it takes, and all get its result."""
        return work()

    def each(self, value: T) -> list[T]:
        """Every rank's value."""
        return [value]

    def total(self, numbers: Any) -> np.ndarray:
        return np.asarray(numbers)

    def largest(self, number: int) -> int:
        return number

    def swapped(self, rows: Any, counts: np.ndarray) -> tuple[Any, np.ndarray]:
        """Sends rank i the next `counts[i]` rows, dense or CSR. Gives what came, likewise."""
        return rows, counts

    def in_turn(self, chunks: Iterable[np.ndarray], to_all: bool = True) -> Iterator[np.ndarray]:
        """Every rank's chunks, one at a time. Unless `to_all`, only rank 0 gets them."""
        return iter(chunks)


ALONE = Ranks()
