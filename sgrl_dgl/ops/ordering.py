"""The order in which a kernel visits a matrix's rows."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sgrl_dgl.graphs import pattern

MIN_ROWS_TO_ORDER = 1024  # Fewer stay in cache in any order.
LEAST_SHARED, PROBES = 0.02, 256


def locality_order(matrix: sp.csr_array) -> np.ndarray | None:
    """The rows, ordered so that those with the same neighbours run together, if that can pay.

    Every node joins the neighbour that it is most tightly bound to, the groups do the same, and
    so on; the order lists the resulting tree's leaves. Each round at least halves the groups.
    """
    n = matrix.shape[0]
    if n != matrix.shape[1] or n < MIN_ROWS_TO_ORDER or _shared(matrix) < LEAST_SHARED:
        return None
    links = sp.csr_array((np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr), (n, n))
    group_of = np.arange(n)
    levels = []
    while links.nnz and links.shape[0] > 16:
        size = links.shape[0]
        choices = sp.csr_array((np.ones(size), _tightest(links), np.arange(size + 1)), (size, size))
        groups, parent = connected_components(choices, directed=False)
        if groups > 0.9 * size:
            break
        group_of = parent[group_of]
        levels.append(group_of)
        members = sp.csr_array((np.ones(size, np.float32), parent, np.arange(size + 1)))
        links = members.T.tocsr() @ (links @ members)
    return np.lexsort(levels) if levels else None


def _shared(matrix: sp.csr_array) -> float:
    """The share of a row's entries that a row two steps away has too, beyond the one between."""
    rng, lengths = np.random.default_rng(0), np.diff(matrix.indptr)
    start = end = rng.integers(matrix.shape[0], size=PROBES)
    for _ in range(2):
        start, end = start[lengths[end] > 0], end[lengths[end] > 0]
        end = matrix.indices[matrix.indptr[end] + rng.integers(lengths[end])]
    first, second = pattern(matrix[start[start != end]]), pattern(matrix[end[start != end]])
    common = np.diff(first.multiply(second).indptr)
    return (common - 1).clip(0).sum() / max(1, first.nnz)


def _tightest(links: sp.csr_array) -> np.ndarray:
    """For each row, the other row with the most links to it for its size, or else itself."""
    n, lengths = links.shape[0], np.diff(links.indptr)
    rows = np.repeat(np.arange(n, dtype=np.int32), lengths)
    score = links.data / np.sqrt(1 + links.sum(axis=1))[links.indices]
    score[links.indices == rows] = 0
    best = np.zeros(n, score.dtype)
    best[lengths > 0] = np.maximum.reduceat(score, links.indptr[:-1][lengths > 0])
    winners = np.flatnonzero(score == np.repeat(best, lengths))
    winners = winners[np.diff(rows[winners], prepend=-1) > 0]  # The first of each row.
    choice = np.arange(n)
    choice[rows[winners]] = links.indices[winners]
    return choice
