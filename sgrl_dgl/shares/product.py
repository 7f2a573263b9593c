"""A sparse matrix times rows that lie on several ranks."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.ops import dense
from sgrl_dgl.shares.rows import Share

PANEL_BYTES, LINE = 2**27, 16  # Of the rows that travel at once; and the floats in a cache line.


class Product:
    """`edges` are some of this rank's rows, with a column for every node.

    In round k each rank gets from the k-th after it the rows that its edges name, a panel of
    columns at a time. So it never holds more than one other rank's boundary.
    """

    def __init__(self, share: Share, edges: sp.csr_array) -> None:
        self.ranks, self.rows = share.ranks, edges.shape[0]
        edges = edges if graphs.is_weighted(edges) else graphs.pattern(edges)
        self.rounds: list[tuple[Tensor | None, np.ndarray, ops.Adjacency]] = []
        for k in range(self.ranks.count):
            peer = (self.ranks.rank + k) % self.ranks.count
            block, wanted = edges[:, share.starts[peer] : share.starts[peer + 1]], None
            counts = np.zeros(self.ranks.count, np.int64)
            if k:
                used = np.zeros(block.shape[1], bool)
                used[block.indices] = True
                counts[peer] = used.sum()
                places = (used.cumsum(dtype=np.int32) - 1)[block.indices]
                block = sp.csr_array((block.data, places, block.indptr), (self.rows, counts[peer]))
                asked, counts = self.ranks.swapped(np.flatnonzero(used), counts)
                wanted = torch.from_numpy(asked)
            ones = (np.ones(side) for side in block.shape)
            self.rounds.append((wanted, counts, ops.Adjacency.for_one_product(block, *ones)))
        most = self.ranks.largest(int(np.diff(share.starts).max()))
        self.panel = max(1, PANEL_BYTES // (4 * LINE * most)) * LINE

    def __call__(
        self,
        h: Tensor,
        left: Tensor | None = None,
        right: Tensor | None = None,
        loops: bool = False,
    ) -> Tensor:
        """diag(left) (edges + any loops) diag(right) h. Scales are [own rows, 1]."""
        out = dense.empty(h, self.rows, h.shape[1])
        for start in range(0, h.shape[1], self.panel):
            columns = h[:, start : start + self.panel]
            panel = dense.empty(h, len(h), columns.shape[1])
            torch.mul(columns, 1 if right is None else right, out=panel)
            total = (ops.tcm if loops else ops.propagate)(self.rounds[0][2], panel)
            for wanted, counts, block in self.rounds[1:]:
                assert wanted is not None
                sent = panel if len(wanted) == len(panel) else panel.index_select(0, wanted)
                if len(came := self.ranks.swapped(sent.numpy(), counts)[0]) and self.rows:
                    total += ops.propagate(block, torch.from_numpy(came))
            torch.mul(total, 1 if left is None else left, out=out[:, start : start + self.panel])
        return out
