"""Communities by the Leiden algorithm (Traag, Waltman and van Eck, 2019), guided by embeddings."""

import graspologic_native
import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sgrl_dgl.tasks.scorer import Scorer

ITERATIONS = 2
RESOLUTIONS = (0.5, 0.7, 1)  # From the coarsest communities to the finest.
MAX_MODULARITY_LOSS = 0.007  # Guided communities may fall so far short of plain Leiden's.
MIN_COSINE = 0.05  # Every edge keeps some weight.


def leiden(adjacency: sp.csr_array, seed: int, resolution: float = 1) -> np.ndarray:
    """Return each node's community, from 0 for the largest. Each community is connected."""
    num_nodes = adjacency.shape[0]
    if not adjacency.nnz:
        return np.arange(num_nodes)
    _, community_of_node = graspologic_native.leiden_csr(
        adjacency.indptr.astype(np.int64),
        adjacency.indices.astype(np.int32),
        adjacency.data.astype(np.float64),
        num_nodes,
        resolution=resolution,
        iterations=ITERATIONS,
        seed=seed % 2**64,
    )
    groups = np.fromiter(map(community_of_node.__getitem__, range(num_nodes)), int, num_nodes)

    # The algorithm promises connected communities. Splitting them makes sure, and costs little.
    inner = sp.csr_array(
        (_is_inner(adjacency, groups), adjacency.indices, adjacency.indptr),
        adjacency.shape,
        copy=True,
    )
    inner.eliminate_zeros()
    _, pieces = connected_components(inner, directed=False)
    return rank_by_size(np.bincount(pieces))[pieces]


def guided_leiden(adjacency: sp.csr_array, z: np.ndarray, seed: int) -> np.ndarray:
    """Return each node's community, with each edge weighted by the cosine of its ends.

    Many partitions have nearly the best modularity. Those that keep like nodes together, and are
    coarse, agree better with known classes. So the coarsest is taken whose modularity on the given
    edges is about plain Leiden's. If there is none, plain Leiden's communities are.
    """
    plain = leiden(adjacency, seed)
    min_modularity = modularity_of(adjacency, plain) - MAX_MODULARITY_LOSS

    upper = sp.triu(adjacency, format="coo")
    # Rounded, so that the embeddings' last bits, which differ between machines, seldom matter.
    cosines = Scorer(z).score_pairs(upper.row, upper.col).round(2)
    upper.data = upper.data * cosines.clip(MIN_COSINE)
    guided_edges = sp.csr_array(upper + upper.T)
    for resolution in RESOLUTIONS:
        groups = leiden(guided_edges, seed, resolution)
        if modularity_of(adjacency, groups) >= min_modularity:
            return groups
    return plain


def modularity_of(adjacency: sp.csr_array, groups: np.ndarray) -> float:
    """Return the share of the edges that lie within groups, less the share expected by chance."""
    return modularity(inner_weight(adjacency, groups), adjacency.sum(axis=1), groups)


def inner_weight(rows: sp.csr_array, groups: np.ndarray, first_row: int = 0) -> float:
    """Return the weight that lies within groups, in a range of an adjacency's rows."""
    return float(rows.data[_is_inner(rows, groups, first_row)].sum())


def modularity(inner: float, degrees: np.ndarray, groups: np.ndarray) -> float:
    """Return the modularity, from the `inner_weight` of all rows and every node's degree."""
    total = degrees.sum() or 1
    return float(inner / total - np.square(np.bincount(groups, degrees) / total).sum())


def rank_by_size(sizes: np.ndarray) -> np.ndarray:
    """Return each group's rank, from 0 for the largest."""
    return np.argsort(np.argsort(-sizes, kind="stable"))


def _is_inner(rows: sp.csr_array, groups: np.ndarray, first_row: int = 0) -> np.ndarray:
    """Return whether each stored entry joins two nodes of one group."""
    row_groups = groups[first_row : first_row + rows.shape[0]]
    return np.repeat(row_groups, np.diff(rows.indptr)) == groups[rows.indices]
