"""A sparse matrix times rows that lie on several ranks."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.ops import dense
from sgrl_dgl.shares.rows import Share

PANEL = 32  # The columns that travel at once: two cache lines a row.


class _Round(NamedTuple):
    sent: np.ndarray  # Those of this rank's rows that another needs.
    edges: sp.csr_array  # With a column for each row that comes.
    right: np.ndarray
    planned: ops.Adjacency


class Product:
    """h ↦ diag(left) · edges · diag(right) · h. `edges` are some of this rank's rows, with a column
    for every node, and h has a row for each of its nodes.

    In round k each rank gets from the k-th before it the rows that its edges name, a panel of
    columns at a time. So it never holds more than two panels of a rank's boundary.
    """

    def __init__(
        self, share: Share, edges: sp.csr_array, left: np.ndarray, right: np.ndarray
    ) -> None:
        self.ranks, self.left, self.rounds = share.ranks, left, list[_Round]()
        for k in range(self.ranks.count):
            peer = (self.ranks.rank - k) % self.ranks.count
            nodes = slice(*share.starts[peer : peer + 2])
            block, used = edges[:, nodes], np.full(nodes.stop - nodes.start, k == 0)
            used[block.indices] = True
            if not used.all():
                places = (used.cumsum(dtype=np.int32) - 1)[block.indices]
                block = sp.csr_array((block.data, places, block.indptr), (len(left), used.sum()))
            sent = self.ranks.passed(np.flatnonzero(used).astype(np.int32), -k)
            planned = ops.Adjacency.for_one_product(block, left, scale := right[nodes][used])
            self.rounds.append(_Round(sent, block, scale, planned))

    def __call__(self, h: Tensor) -> Tensor:
        """One panel travels while the one before is summed. The last takes any few columns left."""
        ends = [*range(0, max(1, h.shape[1] - PANEL // 2), PANEL), h.shape[1]]
        panels = list(itertools.starmap(slice, itertools.pairwise(ends)))
        steps = list(itertools.product(range(1, len(self.rounds)), panels))
        journeys = (self._send(h[:, columns], k) for k, columns in steps)
        journey: Any = next(journeys, None)
        total = ops.propagate(self.rounds[0].planned, h)
        for k, columns in steps:
            came, wait = journey
            wait()
            journey = next(journeys, None)
            if len(came):
                total[:, columns] += ops.propagate(self.rounds[k].planned, came)
        return total

    def _send(self, panel: Tensor, k: int) -> tuple[Tensor, Callable[[], None]]:
        sent, edges, *_ = self.rounds[k]
        rows = panel.numpy().copy() if len(sent) == len(panel) else panel.numpy()[sent]
        came = dense.empty(panel, edges.shape[1], panel.shape[1])  # On whole cache lines.
        return came, self.ranks.passing(rows, k, came.numpy())

    def of_sparse(self, h: sp.csr_array) -> sp.csr_array:
        return sum(
            graphs.scaled(edges, self.left, right).astype(h.dtype) @ self.ranks.passed(h[sent], k)
            for k, (sent, edges, right, _) in enumerate(self.rounds)
        )
