"""What the processes of a job do together.

Rank 0 runs the command as one process would. At a call of `together`, all ranks run a function in
step. Only there may they use the collectives, and all must use the same ones in the same order.
"""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Ranks:
    """A single one. `group.Group` is the same for several."""

    rank, count = 0, 1
    flags: Mapping[str, Any] = MappingProxyType({})  # This rank's own, for its host's paths.
    sent_bytes = 0  # Of rows, to other ranks.

    def together(self, function: Callable[..., T], *args: Any, **for_leader: Any) -> T:
        """Every rank calls the function. Only rank 0 gives it the keyword arguments."""
        return function(*args, **for_leader)

    def by_leader(self, work: Callable[[], T]) -> T:
        """Within `together`, rank 0 works alone again. All get its result."""
        return work()

    def adopt(self, value: T) -> T:
        """Each rank has made its own. In an argument or a result, rank 0's will stand for it."""
        return value

    # The collectives.

    def each(self, value: T) -> list[T]:
        """Every rank's value."""
        return [value]

    def total(self, numbers: Any) -> np.ndarray:
        return np.asarray(numbers)

    def largest(self, number: Any) -> int:
        return int(number)

    def swapped(self, rows: Any, counts: np.ndarray) -> tuple[Any, np.ndarray]:
        """Sends rank i the next `counts[i]` rows, dense or CSR. Gives what came, likewise."""
        return rows, counts

    def passed(self, rows: Any, steps: int) -> Any:
        """Sends the rows to the rank so many after this one, round the ring. Gives what came."""
        is_receiver = np.arange(self.count) == (self.rank + steps) % self.count
        return self.swapped(rows, is_receiver * rows.shape[0])[0] if steps else rows

    def passing(self, rows: np.ndarray, steps: int, into: np.ndarray) -> Callable[[], None]:
        """The same, in the background. It gives the call that waits for the end."""
        return lambda: np.copyto(into, rows)

    def around(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Every rank with its rows, one at a time."""
        return (((self.rank - k) % self.count, self.passed(rows, k)) for k in range(self.count))


ALONE = Ranks()
