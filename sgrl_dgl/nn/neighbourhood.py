"""A graph, or one sampled hop of it, in the forms that the layers ask for. Each is made once."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.nn import aggregation
from sgrl_dgl.nn.aggregation import Aggregation, DglAggregation, KernelAggregation

if TYPE_CHECKING:
    from dgl import DGLGraph


class Neighbourhood:
    """An undirected graph without loops, for tensors of the device and type of `like`.

    `get_host_a_hat` lets a caller that plans Â for the host anyway share that plan.
    `has_weights` says that the graph is weighted, even if all its weights are 1 in their unit.
    """

    def __init__(
        self,
        matrix: sp.csr_array,
        like: Tensor,
        get_host_a_hat: Callable[[], ops.Adjacency] | None = None,
        has_weights: bool = False,
    ) -> None:
        self.matrix = matrix
        self.has_weights = has_weights
        self.like = like
        self._get_host_a_hat = get_host_a_hat

    @functools.cached_property
    def a_hat(self) -> ops.Adjacency:
        """Â, for our kernels on the device."""
        plan = self._get_host_a_hat or self._plan_a_hat
        return plan().to(self.like.device)

    @functools.cached_property
    def gcn(self) -> Aggregation:
        """h ↦ Â h, by DGL's message passing wherever that can run."""
        if aggregation.dgl_supports(self.like.device):
            return self._dgl_gcn()
        return KernelAggregation(self.a_hat)

    def gcn_rows(self, h: Tensor, rows: Tensor) -> Tensor:
        """Return (Â h)[rows] of a whole graph on the CPU, from only those nodes' edges."""
        looped, scale = self.looped
        nodes = rows.numpy()
        edges = looped[nodes]
        weights = edges.data * scale[edges.indices] * scale[nodes].repeat(np.diff(edges.indptr))
        return F.embedding_bag(
            torch.from_numpy(edges.indices).long(),
            h,
            offsets=torch.from_numpy(edges.indptr[:-1]).long(),
            mode="sum",
            per_sample_weights=torch.from_numpy(weights).to(h.dtype),
        )

    @functools.cached_property
    def mean(self) -> Aggregation:
        """h ↦ the mean over each node's neighbours, or zero where it has none."""
        totals = self._expected_row_sums()
        row_scale = 1 / np.where(totals > 0, totals, 1)
        column_scale = np.ones(self.matrix.shape[1])
        if aggregation.dgl_supports(self.like.device):
            return DglAggregation(self.matrix, row_scale, column_scale, self.like)
        matrix = ops.Adjacency(graphs.scale_rows_and_columns(self.matrix, row_scale, column_scale))
        return KernelAggregation(matrix.to(self.like.device))

    @functools.cached_property
    def looped(self) -> tuple[sp.csr_array, np.ndarray]:
        """A + I, and the diagonal of its D^-1/2."""
        return graphs.with_loops(self.matrix)

    @functools.cached_property
    def dgl_graph(self) -> "DGLGraph":
        """The graph with a loop on every node, for a user's own encoder."""
        graph = aggregation.to_dgl_graph(self.looped[0], self.like)
        if self.has_weights and graphs.WEIGHT not in graph.edata:
            graph.edata[graphs.WEIGHT] = self.like.new_ones(graph.num_edges())
        return graph

    def random_neighbours(self, nodes: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Choose a neighbour of each node by weight, with one number from [0, 1) for each.

        A node without any neighbour is its own.
        """
        if self.matrix.nnz == 0:
            return nodes
        start = self.matrix.indptr[nodes]
        stop = self.matrix.indptr[nodes + 1]
        cumulative = self._cumulative_weights
        points = cumulative[start] + uniform * (cumulative[stop] - cumulative[start])
        entries = np.minimum(np.searchsorted(cumulative, points, "right"), stop) - 1
        return np.where(start < stop, self.matrix.indices[entries], nodes)

    @functools.cached_property
    def _cumulative_weights(self) -> np.ndarray:
        return np.concatenate([[0], self.matrix.data.cumsum()])

    def _plan_a_hat(self) -> ops.Adjacency:
        return ops.Adjacency.from_valid_matrix(self.matrix)

    def _dgl_gcn(self) -> Aggregation:
        looped, scale = self.looped
        return DglAggregation(looped, scale, scale, self.like)

    def _expected_row_sums(self) -> np.ndarray:
        return self.matrix.sum(axis=1)


class Unlinked(Neighbourhood):
    """Nodes without any edges, for which Â is the identity."""

    @classmethod
    def of_size(cls, num_nodes: int, like: Tensor) -> "Unlinked":
        return cls(sp.csr_array((num_nodes, num_nodes)), like)

    @functools.cached_property
    def gcn(self) -> Aggregation:
        return KernelAggregation(None)


class Block(Neighbourhood):
    """One sampled hop: a matrix of [outputs, inputs], in which the outputs are the first inputs.

    Its edges are reweighted, so that each aggregation's mean over all draws is the whole graph's.
    """

    def __init__(
        self, matrix: sp.csr_array, drawn_fraction: np.ndarray, degrees: np.ndarray, like: Tensor
    ) -> None:
        super().__init__(matrix, like)
        self.drawn_fraction = drawn_fraction  # [outputs]: the share of each node's edges.
        self.degrees = degrees  # [inputs]: in the whole graph.
        self.input_scale = (degrees + 1) ** -0.5
        self.output_scale = self.input_scale[: matrix.shape[0]] / drawn_fraction

    def _plan_a_hat(self) -> ops.Adjacency:
        # A loop is always there, so its weight undoes the division by the drawn fraction.
        loops = sp.diags_array(self.drawn_fraction, shape=self.matrix.shape, format="csr")
        return ops.Adjacency(
            graphs.scale_rows_and_columns(self.matrix + loops, self.output_scale, self.input_scale)
        )

    def _dgl_gcn(self) -> Aggregation:
        return DglAggregation(
            self.matrix, self.output_scale, self.input_scale, self.like, self.drawn_fraction
        )

    def _expected_row_sums(self) -> np.ndarray:
        return self.degrees[: self.matrix.shape[0]] * self.drawn_fraction
