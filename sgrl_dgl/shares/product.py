"""A sparse matrix times rows that lie on several ranks."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.shares.rows import Share

PANEL_BYTES, LINE = 2**27, 16  # Of the rows that travel at once; and the floats in a cache line.


class _Round(NamedTuple):
    sent: np.ndarray  # Those of this rank's rows that another needs.
    edges: sp.csr_array  # With a column for each row that comes.
    right: np.ndarray
    planned: ops.Adjacency


class Product:
    """h ↦ diag(left) · edges · diag(right) · h. `edges` are some of this rank's rows, with a column
    for every node, and h has a row for each of its nodes.

    In round k each rank gets from the k-th before it the rows that its edges name, a panel of
    columns at a time. So it never holds more than a panel of one other rank's boundary.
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
        most = self.ranks.largest(max((len(one.sent) for one in self.rounds[1:]), default=0))
        self.panel = max(1, PANEL_BYTES // (4 * LINE * max(1, most))) * LINE

    def __call__(self, h: Tensor) -> Tensor:
        total = ops.propagate(self.rounds[0].planned, h)
        for k, (sent, edges, _, planned) in enumerate(self.rounds[1:], 1):
            for start in range(0, h.shape[1], self.panel):
                panel = h.numpy()[:, start : start + self.panel]
                came = self.ranks.passed(panel if len(sent) == len(h) else panel[sent], k)
                if edges.nnz:
                    sums = ops.propagate(planned, torch.from_numpy(came))
                    total[:, start : start + self.panel] += sums
        return total

    def of_sparse(self, h: sp.csr_array) -> sp.csr_array:
        return sum(
            graphs.scaled(edges, self.left, right).astype(h.dtype) @ self.ranks.passed(h[sent], k)
            for k, (sent, edges, right, _) in enumerate(self.rounds)
        )
