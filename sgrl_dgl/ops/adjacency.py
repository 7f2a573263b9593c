"""The sparse operand of every op: validated and planned once, then only read."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs
from sgrl_dgl.matrices import validated
from sgrl_dgl.ops import self_check
from sgrl_dgl.ops.backend import backend_name
from sgrl_dgl.ops.plan import locality_order, make_plan


class Adjacency:
    """A constant sparse matrix and its transpose, ready for the kernels.

    `Adjacency(matrix)` takes a SciPy sparse matrix as it is, square or not: a sampled block, say,
    or sparse features. `Adjacency.from_graph` gives SGRL's Â.
    """

    def __init__(self, matrix: sp.sparray | sp.spmatrix) -> None:
        matrix = validated(matrix, "the sparse matrix")
        rows, cols = matrix.shape
        self.shape: tuple[int, int] = (int(rows), int(cols))
        transposed = matrix.T.tocsr()
        order = locality_order(matrix) if rows == cols else np.arange(rows)
        self._plan = make_plan(matrix, order)
        if rows == cols and (matrix != transposed).nnz == 0:
            self._transposed_plan = self._plan
        else:
            order = order if rows == cols else np.arange(cols)
            self._transposed_plan = make_plan(transposed, order)

    @classmethod
    def from_graph(cls, graph: Any) -> "Adjacency":
        """Â = D^-1/2 (A + I) D^-1/2, from a DGL graph, on its device, or a SciPy matrix.

        A is the graph made undirected, without its loops and repeats, and weighted by
        `edata["weight"]` if there is one. D holds the degrees of A + I.
        """
        return cls(graphs.normalised(graphs.to_matrix(graph))).to(getattr(graph, "device", "cpu"))

    @property
    def device(self) -> torch.device:
        return self._plan.indptr.device

    def to(self, device: torch.device | str) -> "Adjacency":
        """The same matrix on `device`. The first move to each GPU checks the kernels there."""
        moved = copy.copy(self)
        moved._plan = moved._transposed_plan = self._plan.to(torch.device(device))
        if self._transposed_plan is not self._plan:
            moved._transposed_plan = self._transposed_plan.to(torch.device(device))
        if moved.device.type == "cuda" and backend_name(moved.device) == "cuda":
            self_check.check_once(moved.device)
        return moved

    def transpose(self) -> "Adjacency":
        """The transposed matrix, which shares this one's memory."""
        turned = copy.copy(self)
        turned.shape = self.shape[1], self.shape[0]
        turned._plan, turned._transposed_plan = self._transposed_plan, self._plan
        return turned

    def _tensors(self, dtype: torch.dtype) -> list[torch.Tensor]:
        return self._plan.tensors(dtype) + self._transposed_plan.tensors(dtype)

    def __repr__(self) -> str:
        return f"Adjacency(shape={self.shape}, device='{self.device}')"
