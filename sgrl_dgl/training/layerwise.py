"""Exact embeddings of a graph too large for one batch: each layer is finished before the next.

Between the layers the rows rest in temporary files. The host's kernels sum a range of output rows
straight from such a file, so memory, and the device, hold only that range.
"""

import functools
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
from sgrl_dgl.nn.encoders import Encoder
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Neighbourhood, Unlinked

RANGE_ELEMENTS = 2**23  # Of a range's rows and edges. One node's edges may still exceed it.


class Layerwise:
    def __init__(self, graph: Neighbourhood, scratch: Path | None) -> None:
        self.a, self.like, self.scratch = graph.matrix, graph.like, scratch
        self.degrees, self.scale = graph.degrees, (graph.degrees + 1) ** -0.5
        self.everyone, self.is_weighted = np.arange(len(self.scale)), graphs.is_weighted(self.a)

    def chunks(
        self, method: Method, hops: int, width: int, x: FeatureMatrix, nodes: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Ranges of `nodes`, or of all, in order, and the networks' output for each."""
        assert isinstance(method.online, Encoder)
        *early, last = layers = list(method.online.layers)

        def alone(rows: np.ndarray) -> Batch:
            unlinked = Unlinked(sp.csr_array((len(rows),) * 2), self.like)
            return Batch.of_whole(unlinked, self._on_device(x[rows]), len(layers), 0)

        def encoded(layer: Callable, h: FeatureMatrix, rows: np.ndarray) -> Tensor:
            return layer(_Range(self, h, rows), self._on_device(h[rows]))

        h = x
        for layer in early:
            h = self._swept(h, width, functools.partial(encoded, layer))
        smoothed = h = self._swept(
            h, width, lambda h, r: method.before_tcm(alone(r), encoded(last, h, r))
        )
        for _ in range(hops - 1):
            smoothed = self._swept(smoothed, width, lambda h, rows: self.gcn(h, rows).tensor)
        for rows in self._ranges(self.everyone if nodes is None else nodes, h, width):
            own = self._on_device(h[rows]).tensor
            yield (
                rows,
                method.output(
                    alone(rows), own + (self.gcn(smoothed, rows).tensor if hops else own)
                ),
            )

    def gcn(self, h: FeatureMatrix, rows: np.ndarray) -> Features:
        """These rows of Â h."""
        edges = self._edges(rows)
        loops = (
            np.ones(len(rows), bool),
            rows.astype(np.int32),
            np.arange(len(rows) + 1, dtype=np.int32),
        )
        return self._product(
            edges + sp.csr_array(loops, edges.shape), self.scale[rows], self.scale, h
        )

    def mean(self, h: FeatureMatrix, rows: np.ndarray) -> Features:
        shares = 1 / np.where(self.degrees[rows] > 0, self.degrees[rows], 1)
        return self._product(self._edges(rows), shares, np.ones(len(self.scale)), h)

    def _edges(self, rows: np.ndarray) -> sp.csr_array:
        return self.a[rows] if self.is_weighted else graphs.pattern(self.a[rows])

    def _product(
        self, edges: sp.csr_array, left: np.ndarray, right: np.ndarray, h: FeatureMatrix
    ) -> Features:
        if not isinstance(h, np.ndarray):
            return self._on_device(graphs.scaled(edges, left, right).astype(h.dtype) @ h)
        block = ops.Adjacency.for_one_product(edges, left, right)
        return Features(ops.propagate(block, torch.from_numpy(h)).to(self.like), constant=True)

    def _on_device(self, rows: FeatureMatrix) -> Features:
        return Features.from_array(rows, self.like)

    def _swept(self, h: FeatureMatrix, width: int, step: Callable[..., Tensor]) -> np.ndarray:
        chunks = (step(h, rows).cpu().numpy() for rows in self._ranges(self.everyone, h, width))
        return storage.spilled(chunks, len(self.everyone), self.scratch)

    def _ranges(self, nodes: np.ndarray, h: FeatureMatrix, width: int) -> list[np.ndarray]:
        per_row, per_edge = (
            (h.shape[1], 4) if isinstance(h, np.ndarray) else (0, 4 + 4 * h.nnz // h.shape[0])
        )
        cost = np.cumsum(
            max(width, per_row) + per_edge * np.diff(self.a.indptr)[nodes].astype(np.int64)
        )
        return np.split(nodes, np.flatnonzero(np.diff(cost // RANGE_ELEMENTS)) + 1)


class _Range:
    """Stands for the graph in a layer. Its sums are over all of h, whatever rows the layer has."""

    def __init__(self, graph: Layerwise, h: FeatureMatrix, rows: np.ndarray) -> None:
        self.gcn, self.mean = (_Sum(functools.partial(f, h, rows)) for f in (graph.gcn, graph.mean))


class _Sum:
    def __init__(self, compute: Callable[[], Features]) -> None:
        self.compute = compute

    def __matmul__(self, own_rows: Any) -> Features:
        return self.compute()
