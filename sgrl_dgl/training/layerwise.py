"""Exact embeddings of a graph too large for one batch: each layer is finished before the next.

Between the layers the rows rest in temporary files. The host's kernels sum a range of output rows
straight from such a file, so memory, and the device, hold only that range.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from sgrl_dgl import graphs, ops, storage
from sgrl_dgl.features.host_graph import AggregationKind, ScaledEdges
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.encoders import Encoder, SAGELayer
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Unlinked
from sgrl_dgl.training.method import Method
from sgrl_dgl.training.model_graph import ModelGraph

VALUES_PER_RANGE = 2**23  # Of a range's rows and edges. One node's edges may still exceed it.
VALUES_PER_EDGE = 4


class LayerwiseInference:
    """All matrices here have a row for each local node, and nodes are counted from the first."""

    def __init__(self, graph: ModelGraph, width: int) -> None:
        self.graph = graph
        self.width = width

    def embed(
        self, method: Method, hops: int, x: FeatureMatrix, nodes: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield ranges of `nodes`, or of all nodes, in order, each with `method.embed`'s rows."""
        assert isinstance(method.online, Encoder)
        *early_layers, last_layer = method.online.layers

        def batch_without_edges(rows: np.ndarray) -> Batch:
            graph = Unlinked.of_size(len(rows), self.graph.like)
            return Batch.from_whole(graph, self._to_device(x[rows]), len(early_layers) + 1, 0)

        h = x
        for layer in early_layers:
            h = self._spill(output for _, output in self._apply_layer(layer, h))
        h = self._spill(
            method.before_tcm(batch_without_edges(rows), output)
            for rows, output in self._apply_layer(last_layer, h)
        )
        for rows, smoothed in self._propagate(h, hops, nodes):
            h_topology = self._to_device(h[rows]).tensor + smoothed.tensor
            yield rows, method.after_tcm(batch_without_edges(rows), h_topology)

    def _apply_layer(
        self, layer: nn.Module, h: FeatureMatrix
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        kind: AggregationKind = "mean" if isinstance(layer, SAGELayer) else "gcn"
        for rows, aggregated in self._aggregate(kind, h):
            yield rows, layer(_AlreadyAggregated(aggregated), self._to_device(h[rows]))

    def _propagate(
        self, h: FeatureMatrix, hops: int, nodes: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, Features]]:
        """Yield Â^hops h, by ranges. Only the last hop is limited to `nodes`."""
        if hops == 0:
            for rows in self._ranges(nodes, h):
                yield rows, self._to_device(h[rows])
            return
        for _ in range(hops - 1):
            h = self._spill(aggregated.tensor for _, aggregated in self._aggregate("gcn", h))
        yield from self._aggregate("gcn", h, nodes)

    def _aggregate(
        self, kind: AggregationKind, h: FeatureMatrix, nodes: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Features]]:
        """Yield the aggregation of h over each node's neighbours, by ranges."""
        graph = self.graph
        if not graph.is_sharded:
            for rows in self._ranges(nodes, h):
                yield rows, self._multiply(graph.aggregation_matrix(kind, rows), h)
            return

        # Sum for all local nodes at once, so that another process's row travels only once.
        if nodes is None:
            product = graph.aggregation(kind)
        else:
            product = graph.product(graph.aggregation_matrix(kind, nodes))
        if isinstance(h, np.ndarray):
            sums = product(torch.from_numpy(h)).numpy()
        else:
            sums = product.times_sparse(h)
        start = 0
        for rows in self._ranges(nodes, h):
            yield rows, self._to_device(sums[start : start + len(rows)])
            start += len(rows)

    def _multiply(self, matrix: ScaledEdges, h: FeatureMatrix) -> Features:
        if not isinstance(h, np.ndarray):
            return self._to_device(graphs.scale_rows_and_columns(*matrix).astype(h.dtype) @ h)
        sums = ops.propagate(ops.Adjacency.for_one_product(*matrix), torch.from_numpy(h))
        return Features(sums.to(self.graph.like), constant=True)

    def _to_device(self, rows: FeatureMatrix) -> Features:
        return Features.from_array(rows, self.graph.like)

    def _spill(self, chunks: Iterable[Tensor]) -> np.ndarray:
        arrays = (chunk.cpu().numpy() for chunk in chunks)
        return storage.spill_to_disk(arrays, self.graph.num_local, self.graph.scratch)

    def _ranges(self, nodes: np.ndarray | None, h: FeatureMatrix) -> list[np.ndarray]:
        """Split the nodes so that aggregating h for each range takes about the same memory."""
        if nodes is None:
            nodes = np.arange(self.graph.num_local)
        if len(nodes) == 0:
            return []
        if isinstance(h, np.ndarray):
            values_per_row = max(self.width, h.shape[1])
            values_per_edge = VALUES_PER_EDGE
        else:  # Each edge brings its neighbour's non-zeros into the sum.
            values_per_row = self.width
            values_per_edge = VALUES_PER_EDGE + VALUES_PER_EDGE * h.nnz // h.shape[0]
        num_edges = np.diff(self.graph.local_adjacency.indptr)[nodes].astype(np.int64)
        range_numbers = np.cumsum(values_per_row + values_per_edge * num_edges) // VALUES_PER_RANGE
        return np.split(nodes, np.flatnonzero(np.diff(range_numbers)) + 1)


class _AlreadyAggregated:
    """Takes the graph's place in a layer: `graph.gcn @ x` and `graph.mean @ x` give the sums."""

    def __init__(self, sums: Features) -> None:
        self.sums = sums

    @property
    def gcn(self) -> "_AlreadyAggregated":
        return self

    @property
    def mean(self) -> "_AlreadyAggregated":
        return self

    def __matmul__(self, x: Features) -> Features:
        return self.sums
