"""Draws the batches of sampled training."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from sgrl_dgl.errors import InputError
from sgrl_dgl.features.paper import Preprocessor
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.messages import arg
from sgrl_dgl.nn.batch import SampledBatch
from sgrl_dgl.nn.neighbourhood import Block
from sgrl_dgl.training.recipes import method_of
from sgrl_dgl.training.settings import Settings

EVERY_NEIGHBOUR = -1


class Sampler:
    """Cuts blocks out of a graph, in a time that does not depend on the graph's size."""

    def __init__(self, a: sp.csr_array, like: Tensor) -> None:
        self.a, self.like = a, like
        self.degrees, self.edges = a.sum(axis=1), np.diff(a.indptr)
        self._place = np.empty(a.shape[0], np.int32)  # Of each node among a block's inputs.

    def block(
        self, outputs: np.ndarray, fanout: int = EVERY_NEIGHBOUR, rng: Any = None
    ) -> tuple[Block, np.ndarray]:
        """The block into these distinct nodes, and its input nodes."""
        edges = self.edges[outputs]
        taken = edges if fanout == EVERY_NEIGHBOUR else edges.clip(max=min(fanout, edges.max()))
        indptr = np.concatenate([[0], taken.cumsum()])
        within_row = np.arange(indptr[-1]) - np.repeat(indptr[:-1], taken)
        if (crowded := edges > taken).any():
            within_row[np.repeat(crowded, taken)] = _distinct(edges[crowded], fanout, rng).ravel()
        entries = np.repeat(self.a.indptr[outputs], taken) + within_row
        source, place = self.a.indices[entries], self._place

        place[source], place[outputs] = -1, 0
        others = np.sort(source[place[source] < 0])
        inputs = np.concatenate([outputs, others[np.diff(others, prepend=-1) > 0]])
        place[inputs] = np.arange(len(inputs))
        parts = self.a.data[entries], place[source], indptr.astype(np.int32)
        matrix = sp.csr_array(parts, (len(outputs), len(inputs)))
        matrix.sort_indices()
        kept = np.maximum(taken, 1) / np.maximum(edges, 1)
        return Block(matrix, kept, self.degrees[inputs], self.like), inputs

    def blocks(
        self, outputs: np.ndarray, fanouts: tuple[int, ...], *seed: int
    ) -> tuple[list[Block], np.ndarray]:
        """One block for each fanout, from the input to the output; and the input nodes."""
        blocks: list[Block] = []
        rng = np.random.default_rng(seed)
        for fanout in reversed(fanouts):
            block, outputs = self.block(outputs, fanout, rng)
            blocks.insert(0, block)
        return blocks, outputs


def _distinct(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each size, `count` distinct numbers below it, by Floyd's algorithm.

    DGL's sampler would do, but its generator is the caller's, and is seeded by the thread's number.
    """
    chosen = np.empty((len(sizes), count), np.int64)
    for j in range(count):
        top = sizes - count + j
        pick = rng.integers(top + 1)
        chosen[:, j] = np.where((chosen[:, :j] == pick[:, None]).any(axis=1), top, pick)
    return chosen


class SampledBatches:
    """The batch of each step. It follows from the seed, so a resumed run draws the same ones."""

    def __init__(
        self,
        sampler: Sampler,
        features: FeatureMatrix,
        preprocessor: Preprocessor,
        settings: Settings,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        self.sampler, self.features, self.preprocessor = sampler, features, preprocessor
        self.settings, self.rank, self.ranks, self.nodes = settings, rank, ranks, len(sampler.edges)
        self.steps = method_of(settings).steps_per_epoch(settings, self.nodes)
        self._order: dict[int, list[np.ndarray]] = {}
        self._last: dict[tuple[int, int], SampledBatch] = {}
        if (least := min(map(len, self._batches(0)))) < ranks:
            raise InputError(
                f"a batch of {least} nodes can't be shared among {ranks} ranks; "
                f"raise {arg('batch_size')}, or use fewer ranks"
            )

    def _batches(self, epoch: int) -> list[np.ndarray]:
        """Their sizes differ by at most one, so there is no small last batch."""
        if epoch not in self._order:
            assert self.settings.batch_size is not None
            count = min(self.nodes, self.steps * self.settings.batch_size)
            rng = np.random.default_rng([self.settings.seed, epoch])
            order = rng.choice(self.nodes, count, replace=False)
            self._order = {epoch: np.array_split(order, self.steps)}
        return self._order[epoch]

    def __call__(self, epoch: int, step: int) -> SampledBatch:
        if (key := (epoch // method_of(self.settings).EPOCHS_PER_BATCH, step)) not in self._last:
            self._last = {key: self._drawn(*key)}
        return self._last[key]

    def _drawn(self, epoch: int, step: int) -> SampledBatch:
        settings, whole = self.settings, self._batches(epoch)[step]
        assert settings.fanout is not None
        outputs, key = whole[self.rank :: self.ranks], (settings.seed, epoch, step, self.rank, 1)
        blocks, inputs = self.sampler.blocks(outputs, settings.fanout, *key)
        x = self.preprocessor.transform(self.features[inputs])
        batch = SampledBatch.of_blocks(blocks, x, outputs, settings.layers, settings.hops)
        return dataclasses.replace(batch, share=len(outputs) / len(whole), ranks=self.ranks)
