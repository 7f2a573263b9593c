"""Exact embeddings of a graph too large for one batch: each layer is finished before the next.

Between the layers the rows rest in temporary files, so memory holds only one block's.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl import ops, storage
from sgrl_dgl.features.paper import Preprocessor
from sgrl_dgl.matrices import FeatureMatrix, row_slices
from sgrl_dgl.methods.base import Method
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.encoders import Encoder
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Block, Unlinked
from sgrl_dgl.ops import dense
from sgrl_dgl.training.sampling import Sampler

BLOCK_ELEMENTS = 2**24  # Of a block's inputs. One node's neighbours may still exceed it.
Step = Callable[[Block, Features], Tensor]


class Layerwise:
    def __init__(self, sampler: Sampler, batch_size: int, scratch: Path | None) -> None:
        self.sampler, self.batch_size, self.scratch = sampler, batch_size, scratch
        self.like, self.everyone = sampler.like, np.arange(sampler.a.shape[0])

    def chunks(
        self,
        method: Method,
        hops: int,
        preprocessor: Preprocessor,
        features: FeatureMatrix,
        nodes: np.ndarray | None,
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Runs of `nodes`, or of all, in order, and the networks' output for each."""
        assert isinstance(method.online, Encoder)
        depth = len(method.online.layers)
        h = x = self._preprocessed(preprocessor, features)
        for layer in method.online.layers:
            h = self._sweep(h, layer)

        def alone(outputs: np.ndarray) -> Batch:
            unlinked = Unlinked(sp.csr_array((len(outputs),) * 2), self.like)
            return Batch.of_whole(unlinked, self._rows(x, outputs), depth, 0)

        runs = self._runs(self.everyone, h.shape[1])
        smoothed = h = self._stored(
            method.before_tcm(alone(r), self._rows(h, r).tensor).cpu().numpy() for r in runs
        )
        for _ in range(hops - 1):
            smoothed = self._sweep(smoothed, _hop)

        for outputs in self._runs(self.everyone if nodes is None else nodes, h.shape[1]):
            last = self._apply(smoothed, outputs, _hop) if hops else self._rows(h, outputs).tensor
            yield outputs, method.output(alone(outputs), last + self._rows(h, outputs).tensor)

    def _preprocessed(self, preprocessor: Preprocessor, features: FeatureMatrix) -> FeatureMatrix:
        parts = (preprocessor.transform(features[rows]) for rows in row_slices(features))
        if sp.issparse(features) and sp.issparse(preprocessor.transform(features[:1])):
            return sp.vstack(list(parts), format="csr")
        return self._stored(p if isinstance(p, np.ndarray) else p.toarray() for p in parts)

    def _sweep(self, h: FeatureMatrix, step: Step) -> np.ndarray:
        width = h.shape[1] if isinstance(h, np.ndarray) else 1024
        runs = self._runs(self.everyone, width)
        return self._stored(self._apply(h, outputs, step).cpu().numpy() for outputs in runs)

    def _apply(self, h: FeatureMatrix, outputs: np.ndarray, step: Step) -> Tensor:
        block, inputs = self.sampler.block(outputs)
        return step(block, self._rows(h, inputs))

    def _rows(self, h: FeatureMatrix, nodes: np.ndarray) -> Features:
        if not isinstance(h, np.ndarray):
            return Features.from_array(h[nodes], self.like)
        stored = torch.from_numpy(h)
        rows = dense.empty(stored, len(nodes), h.shape[1])
        torch.index_select(stored, 0, torch.from_numpy(nodes), out=rows)
        return Features.from_array(rows, self.like)

    def _runs(self, nodes: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """Consecutive nodes, few enough for the batch size and for BLOCK_ELEMENTS."""
        blocks = np.cumsum(self.sampler.edges[nodes] + 1) * width // BLOCK_ELEMENTS
        for run in np.split(nodes, np.flatnonzero(np.diff(blocks)) + 1):
            yield from np.array_split(run, -(-len(run) // self.batch_size))

    def _stored(self, chunks: Iterable[np.ndarray]) -> np.ndarray:
        return storage.spilled(chunks, len(self.everyone), self.scratch)


def _hop(block: Block, rows: Features) -> Tensor:
    return ops.propagate(block.a_hat, rows.tensor)
