"""The score of a pair of nodes, which ranks similar nodes, links and recommendations alike.

`queries.py` chooses the scorer for a question, and `search.py` finds its best pairs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.matrices import row_slices
from sgrl_dgl.sides import Sides

# A batch of query nodes holds at most so many nodes, and about so many ends of their paths.
MAX_BATCH_NODES = 512
MAX_BATCH_PATH_ENDS = 2**23
PAIRS_IN_CACHE = 256  # The vectors of so many pairs stay in the processor's cache.


class Matches(NamedTuple):
    """The best other nodes of some query nodes, as the columns of a table."""

    node: np.ndarray
    rank: np.ndarray  # From 1, for each node.
    other: np.ndarray
    score: np.ndarray

    @classmethod
    def concatenate(cls, batches: Iterable["Matches"]) -> "Matches":
        """Return the rows of all batches as one table."""
        return cls(*(np.concatenate(column) for column in zip(*batches, strict=True)))


@dataclass(frozen=True, eq=False)
class Candidates:
    """Limits the nodes that a query node is offered to one side of the graph."""

    side: np.ndarray  # [N]: the side that each node is on, or -1 for neither.
    wanted_side: np.ndarray  # [N]: the side that each node is offered, or -1 for all nodes.

    @classmethod
    def across(cls, sides: Sides) -> "Candidates":
        """Offer each node the side that it is not on."""
        return cls(sides.side, np.where(sides.side < 0, -1, 1 - sides.side))

    def group(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each group of `nodes` that wants the same side, with the nodes of that side."""
        wanted = self.wanted_side[nodes]
        for side in dict.fromkeys(wanted.tolist()):
            offered = np.flatnonzero((self.side == side) | (side < 0))
            yield nodes[wanted == side], offered


class Pruning(NamedTuple):
    """Limits that make a walk cheap, at the price of missing the paths that count least."""

    max_degree: int  # No path passes through a node with more neighbours.
    max_ends: int  # After two steps, paths go on only from so many ends: those that carry most.


class Scorer:
    """Scores a pair of nodes by their embeddings, their factors and the paths between them.

        score(i, j) = cosine_weight · cos(z_i, z_j) + f_i · f_j + Σ_paths w / Π degrees

    The sum is over the paths from i to j. Each counts with the weight w of its length, divided by
    the degrees of the nodes between its ends. Paths of length 2 alone give the resource allocation
    index (Zhou, Lü and Zhang, 2009). The first two terms are called the vector score.

    Parameters
    ----------
    embeddings
        z, of shape [N, d], which may be memory-mapped. None leaves the cosine out.
    adjacency
        The graph. Its weights are ignored, and a search never lists a node's neighbours.
    cosine_weight
        The weight of the cosine.
    path_weights
        The weights of the paths of length 2, 3 and so on.
    factors
        f, of shape [N, r]: a low-rank model of the edges. None leaves that term out.
    borrowed_edges
        [N, N]: weighted edges that stand in for those that a new node lacks. A path may start or
        end on one, but not pass along it.
    candidates
        The nodes that a search may list for each node. By default it may list all.
    """

    def __init__(
        self,
        embeddings: np.ndarray | None,
        adjacency: sp.csr_array | None = None,
        *,
        cosine_weight: float = 1,
        path_weights: tuple[float, ...] = (),
        factors: np.ndarray | None = None,
        borrowed_edges: sp.csr_array | None = None,
        candidates: Candidates | None = None,
    ) -> None:
        self.path_weights = path_weights
        self.candidates = candidates
        self._terms: list[_DotProduct] = []
        if embeddings is not None:
            self._terms.append(_DotProduct(embeddings, _inverse_norms(embeddings), cosine_weight))
        if factors is not None:
            self._terms.append(_DotProduct(factors, np.ones(len(factors), np.float32), 1))
        self.num_nodes = len(self._terms[0].vectors)

        if adjacency is None:
            adjacency = sp.csr_array((self.num_nodes, self.num_nodes))
        self.edges = unweighted(adjacency)
        self._inverse_degrees = inverse_degrees(adjacency)
        self._first_step = self.edges
        self._last_step = self.edges
        if borrowed_edges is not None:
            self._first_step = sp.csr_array(self.edges + borrowed_edges)
            self._last_step = sp.csr_array(self._first_step.T)

        # _reach[k][i] bounds the number of nodes that are k + 1 steps away from node i.
        self._reach = [np.diff(adjacency.indptr).astype(np.float32)]
        for _ in path_weights:
            self._reach.append(np.minimum(self.edges @ self._reach[-1], self.num_nodes))

    def score_pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the whole score of each pair (first[k], second[k])."""
        scores = self.vector_scores(first, second)
        if not self.path_weights:
            return scores
        # The last step is taken backward from the second node, which spares the widest product.
        for batch in _batch_positions(self._reach[-2][first]):
            outflow = self._walk(first[batch])
            scores[batch] += outflow.multiply(self._first_step[second[batch]]).sum(axis=1)
        return scores

    def vector_scores(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the score of each pair (first[k], second[k]), without its paths."""
        scores = np.zeros(len(first), np.float32)
        for term in self._terms:
            scores += term.score_pairs(first, second)
        return scores

    def query_vectors(self, nodes: np.ndarray) -> np.ndarray:
        """Return the rows whose dot products with `key_vectors` are the vector scores."""
        return _join_columns([term.weight * term.rows(nodes) for term in self._terms])

    def key_vectors(self, nodes: np.ndarray) -> np.ndarray:
        """Return the rows whose dot products with `query_vectors` are the vector scores."""
        return _join_columns([term.rows(nodes) for term in self._terms])

    def path_scores(self, nodes: np.ndarray, pruning: Pruning | None = None) -> sp.csr_array:
        """Return what the paths from each of `nodes` add to its scores, as [len(nodes), N]."""
        if not self.path_weights:
            return sp.csr_array((len(nodes), self.num_nodes), dtype=np.float32)
        return self._walk(nodes, pruning) @ self._last_step

    def excluded(self, nodes: np.ndarray) -> sp.csr_array:
        """Return [len(nodes), N], which is positive at each node itself and at its neighbours."""
        return self.edges[nodes] + indicator_rows(nodes[:, None], self.num_nodes)

    def batches(self, nodes: np.ndarray) -> list[np.ndarray]:
        """Split `nodes` into batches whose `path_scores` take a bounded amount of memory."""
        return [nodes[batch] for batch in _batch_positions(self._reach[-1][nodes])]

    def _walk(self, nodes: np.ndarray, pruning: Pruning | None = None) -> sp.csr_array:
        """Walk all but the last step of the paths from each of `nodes`.

        Entry [i, k] of the result is what node k adds to the score of nodes[i] with each of k's
        own neighbours, summed over the lengths of path.
        """
        terms = []
        flow = self._first_step[nodes]
        for step, weight in enumerate(self.path_weights):
            if step > 0:
                flow = flow @ self.edges
            shares = self._inverse_degrees[flow.indices]
            flow.data *= shares
            if pruning is not None:
                flow.data[shares * pruning.max_degree < 1] = 0
                flow.eliminate_zeros()
                if step > 0:
                    flow = largest_per_row(flow, pruning.max_ends)
            if weight:
                terms.append(weight * flow)
        return sum(terms[1:], start=terms[0])


@dataclass(frozen=True, eq=False)
class _DotProduct:
    """One term of the vector score: weight · (scale_i vector_i) · (scale_j vector_j)."""

    vectors: np.ndarray  # [N, d]. They may be memory-mapped, so only a few are scaled at a time.
    scales: np.ndarray  # [N]
    weight: float

    def rows(self, nodes: np.ndarray) -> np.ndarray:
        """Return the scaled vectors of `nodes`, in float32."""
        return np.multiply(self.vectors[nodes], self.scales[nodes, None], dtype=np.float32)

    def score_pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return this term for each pair (first[k], second[k])."""
        dtype = np.result_type(self.vectors, np.float32)
        products = np.empty(len(first), np.float32)
        for start in range(0, len(first), PAIRS_IN_CACHE):
            batch = slice(start, start + PAIRS_IN_CACHE)
            left = self.vectors[first[batch]]
            right = self.vectors[second[batch]]
            products[batch] = np.einsum("ij,ij->i", left, right, dtype=dtype)
        return self.weight * products * self.scales[first] * self.scales[second]


def truncated_svd(
    matrix: sp.csr_array, rank: int, tolerance: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading singular values, and their right singular vectors as [columns, rank].

    The largest comes first. A `tolerance` of 0 asks for the precision of the matrix's dtype.
    """
    from scipy.sparse.linalg import svds  # Most look-ups never need it.

    start = np.random.default_rng(0).standard_normal(min(matrix.shape)).astype(matrix.dtype)
    _, values, vectors = svds(matrix, rank, v0=start, tol=tolerance)
    order = np.argsort(-values)
    return values[order], vectors[order].T


def unweighted(adjacency: sp.csr_array) -> sp.csr_array:
    """Return the graph with a float32 weight of 1 on each edge. It shares the indices."""
    ones = np.ones(adjacency.nnz, np.float32)
    return sp.csr_array((ones, adjacency.indices, adjacency.indptr), adjacency.shape)


def inverse_degrees(adjacency: sp.csr_array) -> np.ndarray:
    """Return 1 over each node's number of neighbours, or 1 if it has none."""
    return 1 / np.maximum(np.diff(adjacency.indptr).astype(np.float32), 1)


def indicator_rows(columns: np.ndarray, width: int) -> sp.csr_array:
    """Return a matrix whose row i has a 1 at each of `columns[i]`."""
    num_rows, per_row = columns.shape
    indptr = np.arange(num_rows + 1) * per_row
    ones = np.ones(columns.size, np.float32)
    return sp.csr_array((ones, columns.ravel(), indptr), (num_rows, width))


def largest_per_row(matrix: sp.csr_array, count: int) -> sp.csr_array:
    """Keep the `count` largest entries of each row. All must be positive and float32."""
    lengths = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    # Positive floats sort as their bits do, so one integer key orders by row and falling value.
    order = np.argsort((rows << 32) - matrix.data.view(np.int32))
    rank_in_row = np.arange(len(order)) - matrix.indptr[rows]
    kept = order[rank_in_row < count]
    indptr = np.concatenate([[0], lengths.clip(max=count).cumsum()])
    return sp.csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)


def _inverse_norms(z: np.ndarray) -> np.ndarray:
    """Return 1 over each row's length, or 0 for a row of zeros."""
    squares = [np.einsum("ij,ij->i", z[rows], z[rows], dtype=np.float64) for rows in row_slices(z)]
    norms = np.sqrt(np.concatenate(squares))
    return (1 / np.where(norms > 0, norms, np.inf)).astype(np.float32)


def _batch_positions(path_ends: np.ndarray) -> list[np.ndarray]:
    """Return the positions in each batch, given how many path ends each query may have."""
    costs = np.maximum(path_ends, MAX_BATCH_PATH_ENDS // MAX_BATCH_NODES)
    batch_numbers = np.cumsum(costs, dtype=np.int64) // MAX_BATCH_PATH_ENDS
    return np.split(np.arange(len(path_ends)), np.flatnonzero(np.diff(batch_numbers)) + 1)


def _join_columns(blocks: list[np.ndarray]) -> np.ndarray:
    """Return the blocks side by side, without copying a single one."""
    if len(blocks) == 1:
        return blocks[0]
    return np.hstack(blocks)
