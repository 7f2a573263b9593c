"""Chooses the order in which a kernel visits a matrix's rows, so that its reads hit the cache."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sgrl_dgl.graphs import sparsity_pattern

MIN_ROWS_TO_ORDER = 1024  # Fewer stay in cache in any order.
MIN_OVERLAP = 0.02  # If nearby rows share a smaller fraction of their entries, no order can pay.
OVERLAP_SAMPLES = 256  # The pairs of rows from which that fraction is estimated.
# Merging stops at this many groups, or when a round would leave more than this fraction of them.
MIN_GROUPS = 16
MAX_REMAINING_FRACTION = 0.9


def locality_order(matrix: sp.csr_array) -> np.ndarray | None:
    """Return an order in which rows with the same neighbours run together, or None if none pays.

    Every node joins the neighbour that it is most tightly bound to, the groups do the same, and
    so on. The order lists the resulting tree's leaves. Each round at least halves the groups.
    """
    rows, cols = matrix.shape
    if rows != cols or rows < MIN_ROWS_TO_ORDER or _neighbour_overlap(matrix) < MIN_OVERLAP:
        return None

    # links[a, b] counts the edges between groups a and b. At first each row is its own group.
    links = sp.csr_array(
        (np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr), matrix.shape
    )
    group_of_row = np.arange(rows)
    levels = []
    while links.nnz > 0 and links.shape[0] > MIN_GROUPS:
        groups = links.shape[0]
        one_per_row = np.arange(groups + 1)  # The indptr of a matrix with one entry in each row.
        choices = sp.csr_array(
            (np.ones(groups), _tightest_neighbours(links), one_per_row), (groups, groups)
        )
        merged_groups, parent = connected_components(choices, directed=False)
        if merged_groups > MAX_REMAINING_FRACTION * groups:
            break
        group_of_row = parent[group_of_row]
        levels.append(group_of_row)
        # [groups, merged groups]
        membership = sp.csr_array((np.ones(groups, np.float32), parent, one_per_row))
        links = membership.T.tocsr() @ (links @ membership)

    if not levels:
        return None
    return np.lexsort(levels)  # The last level, the coarsest, is the first key.


def _neighbour_overlap(matrix: sp.csr_array) -> float:
    """Estimate the fraction of a row's entries that a row two steps away has too.

    The node between the two rows is always common to both, and does not count.
    """
    rng = np.random.default_rng(0)
    lengths = np.diff(matrix.indptr)
    start = rng.integers(matrix.shape[0], size=OVERLAP_SAMPLES)
    end = start
    for _ in range(2):
        can_step = lengths[end] > 0
        start, end = start[can_step], end[can_step]
        end = matrix.indices[matrix.indptr[end] + rng.integers(lengths[end])]

    are_distinct = start != end
    start_rows = sparsity_pattern(matrix[start[are_distinct]])
    end_rows = sparsity_pattern(matrix[end[are_distinct]])
    common = np.diff(start_rows.multiply(end_rows).indptr)
    return (common - 1).clip(0).sum() / max(1, start_rows.nnz)


def _tightest_neighbours(links: sp.csr_array) -> np.ndarray:
    """Return, for each row, the other row with the most links to it for its size, or itself."""
    rows = links.shape[0]
    lengths = np.diff(links.indptr)
    row_of_entry = np.repeat(np.arange(rows, dtype=np.int32), lengths)
    scores = links.data / np.sqrt(1 + links.sum(axis=1))[links.indices]
    scores[links.indices == row_of_entry] = 0

    has_entries = lengths > 0
    best_scores = np.zeros(rows, scores.dtype)
    best_scores[has_entries] = np.maximum.reduceat(scores, links.indptr[:-1][has_entries])
    best_entries = np.flatnonzero(scores == np.repeat(best_scores, lengths))
    is_first_in_row = np.diff(row_of_entry[best_entries], prepend=-1) > 0  # This breaks ties.
    best_entries = best_entries[is_first_in_row]

    neighbours = np.arange(rows)
    neighbours[row_of_entry[best_entries]] = links.indices[best_entries]
    return neighbours
