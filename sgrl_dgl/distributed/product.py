"""A sparse matrix times a dense one whose rows lie on several ranks."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.distributed.partition import Partition
from sgrl_dgl.ops import dense

PANEL_WIDTH = 32  # The columns that travel at once: two cache lines a row.


class _Round(NamedTuple):
    """In round k, a rank sums the rows of the k-th rank before it."""

    rows_to_send: np.ndarray  # The local rows that the k-th rank after this one needs.
    edges: sp.csr_array  # With a column for each row that arrives.
    column_scale: np.ndarray
    matrix: ops.Adjacency  # The scaled edges, planned for the kernel.


class _Transfer(NamedTuple):
    rows: Tensor  # They are filled in once `wait` returns.
    wait: Callable[[], None]


class ShardedProduct:
    """h ↦ diag(row_scale) · edges · diag(column_scale) · h

    `edges` are some local rows of the graph, with a column for every node. h has a row for each
    local node. A rank fetches only the rows that its edges name, one panel of columns at a time,
    so it never holds more than two panels of another rank's rows.
    """

    def __init__(
        self,
        partition: Partition,
        edges: sp.csr_array,
        row_scale: np.ndarray,
        column_scale: np.ndarray,
    ) -> None:
        self.group = partition.group
        self.row_scale = row_scale
        self.rounds: list[_Round] = []
        for offset in range(self.group.world_size):
            sender = (self.group.rank - offset) % self.group.world_size
            nodes = slice(*partition.offsets[sender : sender + 2])
            self.rounds.append(self._plan_round(offset, edges[:, nodes], column_scale[nodes]))

    def _plan_round(self, offset: int, edges: sp.csr_array, column_scale: np.ndarray) -> _Round:
        """Tell the sender which rows the edges need, and number the columns as those arrive."""
        is_needed = np.full(edges.shape[1], offset == 0)  # Local rows are all at hand.
        is_needed[edges.indices] = True
        if not is_needed.all():
            columns = (is_needed.cumsum(dtype=np.int32) - 1)[edges.indices]
            shape = edges.shape[0], is_needed.sum()
            edges = sp.csr_array((edges.data, columns, edges.indptr), shape)
        needed = np.flatnonzero(is_needed).astype(np.int32)
        rows_to_send = self.group.ring_shift(needed, -offset)
        column_scale = column_scale[is_needed]
        matrix = ops.Adjacency.for_one_product(edges, self.row_scale, column_scale)
        return _Round(rows_to_send, edges, column_scale, matrix)

    def __call__(self, h: Tensor) -> Tensor:
        """Return the product. Each panel travels while the one before it is summed."""
        steps = list(itertools.product(range(1, len(self.rounds)), _panels(h.shape[1])))
        transfers = (self._start_transfer(h[:, panel], offset) for offset, panel in steps)
        next_transfer = next(transfers, None)
        total = ops.propagate(self.rounds[0].matrix, h)
        for offset, panel in steps:
            transfer = next_transfer
            assert transfer is not None
            transfer.wait()
            next_transfer = next(transfers, None)
            if len(transfer.rows):
                total[:, panel] += ops.propagate(self.rounds[offset].matrix, transfer.rows)
        return total

    def _start_transfer(self, panel: Tensor, offset: int) -> _Transfer:
        this_round = self.rounds[offset]
        if len(this_round.rows_to_send) == len(panel):
            outgoing = panel.numpy().copy()
        else:
            outgoing = panel.numpy()[this_round.rows_to_send]
        incoming = dense.empty(panel, this_round.edges.shape[1], panel.shape[1])
        return _Transfer(incoming, self.group.ring_shift_async(outgoing, offset, incoming.numpy()))

    def times_sparse(self, h: sp.csr_array) -> sp.csr_array:
        """Return the product with a sparse h."""
        total = sp.csr_array((len(self.row_scale), h.shape[1]), dtype=h.dtype)
        for offset, this_round in enumerate(self.rounds):
            matrix = graphs.scale_rows_and_columns(
                this_round.edges, self.row_scale, this_round.column_scale
            )
            incoming = self.group.ring_shift(h[this_round.rows_to_send], offset)
            total = total + matrix.astype(h.dtype) @ incoming
        return total


def _panels(width: int) -> list[slice]:
    """Cut the columns into panels. The last one also takes any few columns that are left."""
    starts = range(0, max(1, width - PANEL_WIDTH // 2), PANEL_WIDTH)
    return [slice(start, stop) for start, stop in itertools.pairwise([*starts, width])]
