"""The sparse operand of every op. It is validated and laid out once, and then only read."""

import copy
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs
from sgrl_dgl.matrices import to_valid_csr
from sgrl_dgl.ops import self_check
from sgrl_dgl.ops.backend import backend_name
from sgrl_dgl.ops.ordering import locality_order
from sgrl_dgl.ops.plan import Scales, make_plan

if TYPE_CHECKING:
    from dgl import DGLGraph

ROUNDING_TOLERANCE = 2e-15  # A few float64 roundings, as a relative error.


class Adjacency:
    """A constant sparse matrix and its transpose, laid out for the kernels.

    Make it once and reuse it, since laying it out costs more than a product does. The constructor
    takes a matrix as it is. `Adjacency.from_graph` gives SGRL's normalised adjacency Â.

    Parameters
    ----------
    matrix : scipy.sparse array or matrix
        Any sparse matrix, square or not: a sampled block, say, or sparse features.

    Attributes
    ----------
    shape : tuple of int
        The numbers of rows and of columns.
    device : torch.device
        Where the matrix is. It starts on the CPU, and `to` moves it.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> import torch
    >>> from sgrl_dgl import ops
    >>> adj = ops.Adjacency(sp.csr_array([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]))
    >>> adj
    Adjacency(shape=(2, 3), device='cpu')
    >>> ops.propagate(adj, torch.tensor([[1.0], [10.0], [100.0]]))
    tensor([[201.],
            [ 30.]])
    """

    def __init__(self, matrix: sp.sparray | sp.spmatrix) -> None:
        matrix = to_valid_csr(matrix, "the sparse matrix")
        self._make_plans(matrix, _symmetric_scales(matrix), graphs.is_symmetric(matrix))

    def _make_plans(self, matrix: sp.csr_array, scales: Scales | None, symmetric: bool) -> None:
        """Lay out the matrix for the forward pass, and its transpose for the backward pass."""
        self.shape: tuple[int, int] = (int(matrix.shape[0]), int(matrix.shape[1]))
        order = locality_order(matrix)
        self._plan = make_plan(matrix, order, scales)
        if symmetric:
            self._transposed_plan = self._plan
        else:
            transposed_scales = None if scales is None else scales[::-1]
            self._transposed_plan = make_plan(matrix.T.tocsr(), order, transposed_scales)

    @classmethod
    def from_graph(cls, graph: "DGLGraph | sp.sparray | sp.spmatrix") -> "Adjacency":
        """Return a graph's normalised adjacency, Â = D^-1/2 (A + I) D^-1/2.

        A is the graph made undirected, without its loops and repeated edges. The diagonal matrix
        D holds the degrees of A + I.

        Parameters
        ----------
        graph : dgl.DGLGraph, or scipy.sparse array or matrix
            A DGL graph is weighted by `edata["weight"]` if it has one, and a matrix by its entries.

        Returns
        -------
        Adjacency
            Â, of shape [nodes, nodes]. It is on a DGL graph's device, and otherwise on the CPU.

        Examples
        --------
        One edge joins nodes 0 and 1, and node 2 has none:

        >>> import scipy.sparse as sp
        >>> import torch
        >>> from sgrl_dgl import ops
        >>> adj = ops.Adjacency.from_graph(sp.csr_array([[0, 1, 0], [0, 0, 0], [0, 0, 0]]))
        >>> ops.propagate(adj, torch.eye(3))
        tensor([[0.5000, 0.5000, 0.0000],
                [0.5000, 0.5000, 0.0000],
                [0.0000, 0.0000, 1.0000]])
        """
        device = getattr(graph, "device", "cpu")
        return cls.from_valid_matrix(graphs.to_matrix(graph)).to(device)

    @classmethod
    def from_valid_matrix(cls, matrix: sp.csr_array) -> "Adjacency":
        """Return Â for a matrix from `graphs.to_matrix`, which needs no further checks."""
        adjacency = cls.__new__(cls)
        symmetric = True  # The graph is undirected.
        if graphs.is_weighted(matrix):
            adjacency._make_plans(graphs.normalised_adjacency(matrix), None, symmetric)
        else:
            loops = sp.eye_array(matrix.shape[0], dtype=bool, format="csr")
            with_loops = graphs.sparsity_pattern(matrix) + loops
            scale = np.diff(with_loops.indptr) ** -0.5
            adjacency._make_plans(with_loops, (scale, scale), symmetric)
        return adjacency

    @classmethod
    def for_one_product(
        cls, edges: sp.csr_array, left: np.ndarray, right: np.ndarray
    ) -> "Adjacency":
        """Return diag(left) · edges · diag(right), prepared as cheaply as it can be.

        The matrix is not checked, and its rows are not reordered. Its transpose is left empty, so
        no gradient passes through it.
        """
        adjacency = cls.__new__(cls)
        adjacency.shape = edges.shape
        if edges.dtype == bool:
            adjacency._plan = make_plan(edges, order=None, scales=(left, right))
        else:
            adjacency._plan = make_plan(
                graphs.scale_rows_and_columns(edges, left, right), order=None, scales=None
            )
        empty_transpose = sp.csr_array(edges.shape[::-1])
        adjacency._transposed_plan = make_plan(empty_transpose, order=None, scales=None)
        return adjacency

    @property
    def device(self) -> torch.device:
        """The device that holds the matrix."""
        return self._plan.indptr.device

    def to(self, device: torch.device | str) -> "Adjacency":
        """Return the same matrix on a device.

        The first move to each GPU also checks, in a few milliseconds, that the kernels give the
        right results there.

        Parameters
        ----------
        device : torch.device or str
            The device of the tensors that the matrix will multiply, such as "cpu" or "cuda:0".

        Returns
        -------
        Adjacency
            A new object. This one stays where it is.

        Raises
        ------
        RuntimeError
            If the CUDA kernels fail their check.

        Examples
        --------
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from sgrl_dgl import ops
        >>> h = torch.ones(3, 8)
        >>> ops.Adjacency(sp.eye_array(3)).to(h.device).device
        device(type='cpu')
        """
        device = torch.device(device)
        moved = copy.copy(self)
        moved._plan = self._plan.to(device)
        if self._transposed_plan is self._plan:
            moved._transposed_plan = moved._plan
        else:
            moved._transposed_plan = self._transposed_plan.to(device)
        if moved.device.type == "cuda" and backend_name(moved.device) == "cuda":
            self_check.check_once(moved.device)
        return moved

    def transpose(self) -> "Adjacency":
        """Return the transposed matrix.

        Returns
        -------
        Adjacency
            A new object that shares this one's memory, so nothing is copied or laid out again.

        Examples
        --------
        >>> import scipy.sparse as sp
        >>> from sgrl_dgl import ops
        >>> ops.Adjacency(sp.eye_array(2, 3)).transpose().shape
        (3, 2)
        """
        transposed = copy.copy(self)
        transposed.shape = (self.shape[1], self.shape[0])
        transposed._plan = self._transposed_plan
        transposed._transposed_plan = self._plan
        return transposed

    def _tensors(self) -> list[torch.Tensor]:
        """Return one hop as the registered ops take it: the plan, then the transpose's plan."""
        return [*self._plan, *self._transposed_plan]

    def __repr__(self) -> str:
        return f"Adjacency(shape={self.shape}, device='{self.device}')"


def _symmetric_scales(matrix: sp.csr_array) -> Scales | None:
    """Return (s, s) if each entry (i, j) is s_i s_j to within rounding, as in an unweighted Â."""
    if matrix.shape[0] != matrix.shape[1]:
        return None
    diagonal = matrix.diagonal()
    if not (diagonal > 0).all():
        return None
    scale = diagonal**0.5
    row_lengths = np.diff(matrix.indptr)
    ratios = matrix.data / (np.repeat(scale, row_lengths) * scale[matrix.indices])
    if (np.abs(ratios - 1) < ROUNDING_TOLERANCE).all():
        return scale, scale
    return None
