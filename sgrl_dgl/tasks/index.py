"""A ranking for very many nodes, which scores only likely candidates.

They come from a nearest-neighbour index, and from the paths that carry the most.
"""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.messages import arg, note
from sgrl_dgl.tasks.ranking import Ranking

LEAST_QUERIES = 20_000  # Fewer are answered exactly.
LEAST_RECALL, PROBES, EFFORTS = 0.96, 300, (2, 3, 5, 10, 20)
HUB_DEGREE, QUERIES = 100, 4096  # The degree is for each unit of effort.
Columns = dict[str, np.ndarray]


def best(ranking: Ranking, nodes: np.ndarray, top: int, exact: bool) -> Iterator[Columns]:
    """`ranking.best`, with the least effort that finds LEAST_RECALL of it on a sample."""
    runs = [_best(ranking, *run, top, exact) for run in ranking.by_candidates(nodes)]
    return itertools.chain(*runs)


def _best(
    ranking: Ranking, nodes: np.ndarray, offered: np.ndarray, top: int, exact: bool
) -> Iterator[Columns]:
    if exact or min(len(nodes), len(offered)) < LEAST_QUERIES or 100 * top > len(offered):
        return ranking.best(nodes, top)
    index, probes = _Index(ranking, offered), np.unique(nodes[sample_indices(len(nodes), PROBES)])
    wanted = [(part["node"], part["score"]) for part in ranking.best(probes, top)]
    least = np.full(len(ranking.z), np.inf)  # A tie with the last of the exact ones is as good.
    for node, score in wanted:
        np.minimum.at(least, node, score - 1e-5)
    for effort in EFFORTS:
        found = index.best(probes, top, effort)
        hits = np.sum(ranking.pairs(found["node"], found["other"]) >= least[found["node"]])
        if (recall := hits / max(1, sum(len(node) for node, _ in wanted))) >= LEAST_RECALL:
            found_in = f"{recall:.1%} of the exact lists of {len(probes)} sampled nodes"
            note(f"an index found {found_in}; {arg('exact')} finds all")
            parts = np.array_split(nodes, -(-len(nodes) * effort // QUERIES))
            return (index.best(part, top, effort) for part in parts)
    said = f"an index found only {recall:.1%} of the best, so all nodes are compared"
    warnings.warn(f"{said}, which is slow", stacklevel=2)
    return ranking.best(nodes, top)


class _Index:
    def __init__(self, ranking: Ranking, offered: np.ndarray) -> None:
        from usearch.index import Index

        self.ranking, self.offered, width = ranking, offered, ranking.keys(offered[:1]).shape[1]
        self.index: Any = Index(ndim=width, metric="cos", dtype="i8", expansion_add=64)
        for start in range(0, len(offered), QUERIES):
            keys = ranking.keys(offered[start : start + QUERIES])
            self.index.add(start + np.arange(len(keys)), _bytes(keys))

    def best(self, nodes: np.ndarray, top: int, effort: int) -> Columns:
        ranking, count = self.ranking, max(top, 10) * effort
        barred = ranking.links[nodes] + _one_each(nodes[:, None], len(ranking.z))
        paths = _without(self._paths(nodes, count, HUB_DEGREE * effort), barred)
        self.index.expansion_search = count
        near = self.index.search(_bytes(ranking.queries(nodes)), count).keys.reshape(len(nodes), -1)
        near = _one_each(self.offered[near.clip(max=len(self.offered) - 1)], len(ranking.z))

        # Each gets 1, so that none is dropped for a score of 0.
        pairs = _largest(paths, count) + _without(near, barred)
        pairs.data[:] = 1
        pairs = (pairs + pairs.multiply(paths)).tocoo()
        scores = pairs.data - 1 + ranking.likeness(nodes[pairs.row], pairs.col)
        order = np.lexsort((-scores, pairs.row))
        rank = np.arange(len(order)) - np.searchsorted(pairs.row[order], pairs.row[order])
        kept = order[rank < top]
        found = {"rank": rank[rank < top] + 1, "other": pairs.col[kept], "score": scores[kept]}
        return {"node": nodes[pairs.row[kept]], **found}

    def _paths(self, nodes: np.ndarray, count: int, hub: int) -> sp.csr_array:
        """Not through a hub, and after two steps only on from the ends that carry the most."""
        ranking = self.ranking
        flow = ranking.ends[nodes]
        total = sp.csr_array(flow.shape, dtype=np.float32)
        for length, weight in enumerate(ranking.path_weights):
            shares = ranking.shares[flow.indices]
            flow.data *= np.where(shares * hub < 1, 0, shares)
            flow.eliminate_zeros()
            flow = ranking.step(_largest(flow, 2 * count) if length else flow, length)
            total += weight * flow
        return total


def _bytes(rows: np.ndarray) -> np.ndarray:
    """Each row fills the range of a byte, since a cosine ignores its length."""
    largest = np.abs(rows).max(axis=1, keepdims=True).clip(1e-20)
    return np.rint(rows * (127 / largest)).astype(np.int8)


def _one_each(columns: np.ndarray, width: int) -> sp.csr_array:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return sp.csr_array(
        (np.ones(columns.size, np.float32), columns.ravel(), starts), (len(columns), width)
    )


def _without(matrix: sp.csr_array, barred: sp.csr_array) -> sp.csr_array:
    return matrix - matrix.multiply(barred != 0)


def _largest(matrix: sp.csr_array, count: int) -> sp.csr_array:
    """Of each row of positive float32 entries."""
    lengths = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    order = np.argsort((rows << 32) - matrix.data.view(np.int32))
    kept = order[np.arange(len(order)) - matrix.indptr[rows] < count]
    starts = np.concatenate([[0], lengths.clip(max=count).cumsum()])
    return sp.csr_array((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)
