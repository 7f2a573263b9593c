"""Exact embeddings of a graph too large for one batch: each layer is finished before the next.

Between the layers the rows rest in temporary files. The host's kernels sum a range of output rows
straight from such a file, so memory, and the device, hold only that range. Where ranks share the
graph, each has only its own rows, and sums them all at once, so that a boundary row travels once.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl import graphs, ops, storage
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.methods.base import Method
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.encoders import Encoder, SAGELayer
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Neighbourhood, Unlinked
from sgrl_dgl.shares import own
from sgrl_dgl.shares.product import Product

RANGE_ELEMENTS = 2**23  # Of a range's rows and edges. One node's edges may still exceed it.
Ranges = Iterator[tuple[np.ndarray, Any]]  # Rows, and a result for each.


class Layerwise:
    """Its rows are those of this rank, counted from the first."""

    def __init__(self, graph: Neighbourhood, width: int, scratch: Path | None) -> None:
        self.graph, self.width, self.scratch = graph, width, scratch

    def chunks(
        self, method: Method, hops: int, x: FeatureMatrix, nodes: np.ndarray | None
    ) -> Ranges:
        """Ranges of `nodes`, or of all, in order, and the networks' output for each."""
        assert isinstance(method.online, Encoder)
        *early, last = layers = list(method.online.layers)

        def alone(rows: np.ndarray) -> Batch:
            unlinked = Unlinked(sp.csr_array((len(rows),) * 2), self.graph.like)
            return Batch.of_whole(unlinked, self._on_device(x[rows]), len(layers), 0)

        def encoded(layer: Callable, h: FeatureMatrix) -> Ranges:
            for rows, sums in self._sums("mean" if isinstance(layer, SAGELayer) else "gcn", h):
                yield rows, layer(_Summed(sums), self._on_device(h[rows]))

        h = x
        for layer in early:
            h = self._spilled(out for _, out in encoded(layer, h))
        smoothed = h = self._spilled(
            method.before_tcm(alone(r), out) for r, out in encoded(last, h)
        )
        for _ in range(hops - 1):
            smoothed = self._spilled(sums.tensor for _, sums in self._sums("gcn", smoothed))
        for rows, sums in self._sums("gcn" if hops else None, smoothed, nodes):
            yield rows, method.output(alone(rows), self._on_device(h[rows]).tensor + sums.tensor)

    def _sums(self, kind: str | None, h: FeatureMatrix, nodes: np.ndarray | None = None) -> Ranges:
        """The aggregation of h, or without one h itself."""
        graph, whole, done = self.graph, None, 0
        if kind and graph.share.ranks.count > 1:
            product = (
                graph.product(kind)
                if nodes is None
                else Product(graph.share, *graph.factors(kind, nodes))
            )
            is_dense = isinstance(h, np.ndarray)
            whole = product(torch.from_numpy(h)).numpy() if is_dense else product.of_sparse(h)
        for rows in self._ranges(np.arange(h.shape[0]) if nodes is None else nodes, h):
            if whole is not None:
                yield rows, self._on_device(whole[done : (done := done + len(rows))])
            elif kind:
                yield rows, self._product(*graph.factors(kind, rows), h)
            else:
                yield rows, self._on_device(h[rows])

    def _product(
        self, edges: sp.csr_array, left: np.ndarray, right: np.ndarray, h: FeatureMatrix
    ) -> Features:
        if not isinstance(h, np.ndarray):
            return self._on_device(graphs.scaled(edges, left, right).astype(h.dtype) @ h)
        sums = ops.propagate(ops.Adjacency.for_one_product(edges, left, right), torch.from_numpy(h))
        return Features(sums.to(self.graph.like), constant=True)

    def _on_device(self, rows: FeatureMatrix) -> Features:
        return Features.from_array(rows, self.graph.like)

    def _spilled(self, chunks: Iterator[Tensor]) -> np.ndarray:
        arrays = (chunk.cpu().numpy() for chunk in chunks)
        return storage.spill_to_disk(arrays, self.graph.share.size, self.scratch)

    def _ranges(self, nodes: np.ndarray, h: FeatureMatrix) -> list[np.ndarray]:
        is_dense = isinstance(h, np.ndarray)
        per_row, per_edge = (h.shape[1], 4) if is_dense else (0, 4 + 4 * h.size // h.shape[0])
        edges = np.diff(own(self.graph.matrix).indptr)[nodes].astype(np.int64)
        cost = np.cumsum(max(self.width, per_row) + per_edge * edges)
        ranges = np.split(nodes, np.flatnonzero(np.diff(cost // RANGE_ELEMENTS)) + 1)
        return ranges if len(nodes) else []


class _Summed:
    """Stands for the graph in a layer, whose sums over the neighbours are already made."""

    def __init__(self, sums: Features) -> None:
        self.sums = sums

    @property
    def gcn(self) -> "_Summed":
        return self

    mean = gcn

    def __matmul__(self, own_rows: Any) -> Features:
        return self.sums
