"""A graph, or one sampled hop of it, in the forms that the layers ask for. Each is made once."""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.nn import aggregation
from sgrl_dgl.nn.aggregation import Aggregation, DglAggregation, KernelAggregation
from sgrl_dgl.shares import own, share_of
from sgrl_dgl.shares.product import Product


class Neighbourhood:
    """An undirected graph without loops."""

    def __init__(self, matrix: sp.csr_array, like: Tensor) -> None:
        self.matrix, self.like, self.share = matrix, like, share_of(matrix)
        self._products: dict[str, Product] = {}

    @functools.cached_property
    def degrees(self) -> np.ndarray:
        return self.matrix.sum(axis=1)

    def neighbours(self, nodes: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """One for each node, drawn by weight with a number from [0, 1); or else itself."""
        if not self.matrix.nnz:
            return nodes
        first, end, sums = self.matrix.indptr[nodes], self.matrix.indptr[nodes + 1], self._running
        drawn = np.searchsorted(sums, sums[first] + chances * (sums[end] - sums[first]), "right")
        return np.where(first < end, self.matrix.indices[np.minimum(drawn, end) - 1], nodes)

    @functools.cached_property
    def _running(self) -> np.ndarray:
        return np.concatenate([[0], self.matrix.data.cumsum()])

    @functools.cached_property
    def looped(self) -> tuple[sp.csr_array, np.ndarray]:
        return graphs.with_loops(self.matrix)

    @functools.cached_property
    def host_a_hat(self) -> ops.Adjacency:
        return ops.Adjacency.normalising(self.matrix)

    def smoothed(self, h: Tensor, hops: int = 1, plus_own: bool = False) -> Tensor:
        """Â^hops h, or that plus h: on the host, and for this rank's rows."""
        if self.share.ranks.count == 1:
            return (ops.tcm if plus_own else ops.propagate)(self.host_a_hat, h, hops)
        found = h
        for _ in range(hops):
            found = self.product("gcn")(found)
        return found.add_(h) if plus_own else found

    def product(self, kind: str) -> Product:
        """The aggregation "gcn" or "mean", across the ranks."""
        if kind not in self._products:
            self._products[kind] = Product(self.share, *self.factors(kind))
        return self._products[kind]

    def factors(
        self, kind: str, rows: np.ndarray | None = None
    ) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
        """That aggregation as diag(left) · edges · diag(right), for some of this rank's rows."""
        edges = own(self.matrix) if rows is None else own(self.matrix)[rows]
        edges = edges if self._is_weighted else graphs.pattern(edges)
        nodes = self.share.first + (np.arange(self.share.size) if rows is None else rows)
        if kind == "mean":
            degrees = self.degrees[nodes]
            return edges, 1 / np.where(degrees > 0, degrees, 1), np.ones(len(self.degrees))
        steps = np.arange(len(nodes) + 1, dtype=np.int32)
        loops = sp.csr_array(
            (np.ones(len(nodes), bool), nodes.astype(np.int32), steps), edges.shape
        )
        return edges + loops, self._scale[nodes], self._scale

    @functools.cached_property
    def _scale(self) -> np.ndarray:
        return (self.degrees + 1) ** -0.5

    @functools.cached_property
    def _is_weighted(self) -> bool:
        return graphs.is_weighted(own(self.matrix))

    @functools.cached_property
    def a_hat(self) -> ops.Adjacency:
        return self.host_a_hat.to(self.like.device)

    @functools.cached_property
    def dgl_graph(self) -> Any:
        """With a loop on every node."""
        return aggregation.graph_like(self.looped[0], self.like)

    @functools.cached_property
    def unlinked(self) -> "Unlinked":
        """The output nodes, without any edges."""
        return Unlinked(sp.csr_array((self.matrix.shape[0],) * 2), self.like)

    @functools.cached_property
    def gcn(self) -> Aggregation:
        """h ↦ Â h"""
        on_dgl = aggregation.dgl_supports(self.like.device)
        return self._dgl_gcn() if on_dgl else KernelAggregation(self.a_hat)

    def _dgl_gcn(self) -> Aggregation:
        looped, scale = self.looped
        return DglAggregation(looped, scale, scale, self.like)

    @functools.cached_property
    def mean(self) -> Aggregation:
        """h ↦ the mean over each node's neighbours, or zero where it has none."""
        totals = self._totals()
        scales = 1 / np.where(totals > 0, totals, 1), np.ones(self.matrix.shape[1])
        if aggregation.dgl_supports(self.like.device):
            return DglAggregation(self.matrix, *scales, self.like)
        matrix = ops.Adjacency(graphs.scaled(self.matrix, *scales))
        return KernelAggregation(matrix.to(self.like.device))

    def _totals(self) -> np.ndarray:
        return self.degrees


class Unlinked(Neighbourhood):
    @functools.cached_property
    def gcn(self) -> Aggregation:
        return KernelAggregation(None)


class Block(Neighbourhood):
    """One hop. Over the draws of its edges, each aggregation's mean is the whole graph's."""

    def __init__(
        self, matrix: sp.csr_array, kept: np.ndarray, degrees: np.ndarray, like: Tensor
    ) -> None:
        super().__init__(matrix, like)  # [outputs, inputs]; the outputs are the first inputs.
        self.kept = kept  # [outputs]: the share of each node's edges that was drawn.
        self.degrees = degrees  # [inputs]: in the whole graph.
        self.scale = (degrees + 1) ** -0.5
        self.output_scale = self.scale[: len(kept)] / kept

    @functools.cached_property
    def host_a_hat(self) -> ops.Adjacency:
        # A loop is never sampled, so its weight undoes the division by `kept`.
        looped = self.matrix + sp.diags_array(self.kept, shape=self.matrix.shape, format="csr")
        return ops.Adjacency(graphs.scaled(looped, self.output_scale, self.scale))

    def _dgl_gcn(self) -> Aggregation:
        return DglAggregation(self.matrix, self.output_scale, self.scale, self.like, self.kept)

    def _totals(self) -> np.ndarray:
        return self.degrees[: len(self.kept)] * self.kept
