"""The sparse operand of every op: validated and planned once, then only read."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs
from sgrl_dgl.matrices import checked_csr
from sgrl_dgl.ops import self_check
from sgrl_dgl.ops.backend import backend_name
from sgrl_dgl.ops.ordering import locality_order
from sgrl_dgl.ops.plan import Scales, make_plan


class Adjacency:
    """A constant sparse matrix and its transpose, ready for the kernels.

    `Adjacency(matrix)` takes a SciPy sparse matrix as it is, square or not: a sampled block, say,
    or sparse features. `Adjacency.from_graph` gives SGRL's Â.
    """

    def __init__(self, matrix: sp.sparray | sp.spmatrix) -> None:
        matrix = checked_csr(matrix, "the sparse matrix")
        scale = _symmetric_scale(matrix)
        self._lay_out(
            matrix, None if scale is None else (scale, scale), graphs.is_symmetric(matrix)
        )

    def _lay_out(self, matrix: sp.csr_array, scales: Scales | None, symmetric: bool) -> None:
        self.shape: tuple[int, int] = (int(matrix.shape[0]), int(matrix.shape[1]))
        order = locality_order(matrix)
        self._plan = self._transposed_plan = make_plan(matrix, order, scales)
        if not symmetric:
            self._transposed_plan = make_plan(matrix.T.tocsr(), order, scales and scales[::-1])

    @classmethod
    def normalising(cls, a: sp.csr_array) -> "Adjacency":
        """Â, of a matrix that `graphs.to_matrix` has made and so needs no checks."""
        made = cls.__new__(cls)
        if graphs.is_weighted(a):
            made._lay_out(graphs.normalised(a), None, True)
        else:
            looped = graphs.pattern(a) + sp.eye_array(a.shape[0], dtype=bool, format="csr")
            made._lay_out(looped, (np.diff(looped.indptr) ** -0.5,) * 2, True)
        return made

    @classmethod
    def for_one_product(
        cls, edges: sp.csr_array, left: np.ndarray, right: np.ndarray
    ) -> "Adjacency":
        """diag(left) · edges · diag(right), unchecked, unordered and with no gradient."""
        made, is_pattern = cls.__new__(cls), edges.dtype == bool
        made.shape = edges.shape
        matrix = edges if is_pattern else graphs.scaled(edges, left, right)
        made._plan = make_plan(matrix, None, (left, right) if is_pattern else None)
        nothing = sp.csr_array(edges.shape[::-1])
        made._transposed_plan = make_plan(nothing, None, None)
        return made

    @classmethod
    def from_graph(cls, graph: Any) -> "Adjacency":
        """Â = D^-1/2 (A + I) D^-1/2, from a DGL graph, on its device, or a SciPy matrix.

        A is the graph made undirected, without its loops and repeats, and weighted by
        `edata["weight"]` if there is one. D holds the degrees of A + I.
        """
        return cls.normalising(graphs.to_matrix(graph)).to(getattr(graph, "device", "cpu"))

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

    def _tensors(self) -> list[torch.Tensor]:
        return [*self._plan, *self._transposed_plan]

    def __repr__(self) -> str:
        return f"Adjacency(shape={self.shape}, device='{self.device}')"


def _symmetric_scale(matrix: sp.csr_array) -> np.ndarray | None:
    """s, if every entry is s_i s_j to within rounding, as those of an unweighted Â are."""
    if matrix.shape[0] != matrix.shape[1] or not ((diagonal := matrix.diagonal()) > 0).all():
        return None
    scale = diagonal**0.5
    ratios = matrix.data / (np.repeat(scale, np.diff(matrix.indptr)) * scale[matrix.indices])
    return scale if (np.abs(ratios - 1) < 2e-15).all() else None
