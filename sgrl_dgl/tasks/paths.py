"""Scores pairs of nodes by the short paths between them, with sparse products."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

MIN_DAMPED_WEIGHT = 1e-3  # Scores divide by sums of weights.


class Pruning(NamedTuple):
    """Limits that make a walk cheap, at the price of missing the paths that count least."""

    max_degree: int  # No path passes through a node with more neighbours.
    max_ends: int  # After two steps, paths go on only from so many ends: those that carry most.


class Paths:
    """The sum, over the paths between two nodes, of w · Π edge weights / Π degrees.

    w is the weight of the path's length. The degrees are weighted, and are those of the nodes
    between the path's ends. Paths of length 2 alone give the resource allocation index (Zhou, Lü
    and Zhang, 2009).

    Parameters
    ----------
    edges
        [N, N], symmetric and float32.
    length_weights
        The weights of the paths of length 2, 3 and so on.
    end_steps
        [N, N]: row i takes the place of node i's edges where a path starts or ends at i.
    """

    def __init__(
        self,
        edges: sp.csr_array,
        length_weights: tuple[float, ...],
        end_steps: sp.csr_array | None = None,
    ) -> None:
        self._edges = edges
        self._length_weights = length_weights
        self._num_neighbours = np.diff(edges.indptr)
        self._inverse_degrees = 1 / positive_sums(edges, axis=1)
        self._first_step = edges
        self._last_step = edges
        if end_steps is not None:
            self._first_step = end_steps
            self._last_step = sp.csr_array(end_steps.T)

        # reach[k][i] bounds the number of nodes that are k + 1 steps away from node i.
        self.reach = [self._num_neighbours.astype(np.float32)]
        steps = unweighted(edges)
        for _ in length_weights:
            self.reach.append(np.minimum(steps @ self.reach[-1], edges.shape[0]))

    def score_pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the score of each pair (first[k], second[k])."""
        # The last step is taken backward from the second node, which spares the widest product.
        return self._walk(first).multiply(self._first_step[second]).sum(axis=1)

    def score_nodes(self, nodes: np.ndarray, pruning: Pruning | None = None) -> sp.csr_array:
        """Return the score of each of `nodes` with every node, as [len(nodes), N]."""
        return self._walk(nodes, pruning) @ self._last_step

    def score_nodes_densely(self, nodes: np.ndarray) -> np.ndarray:
        """Return `score_nodes` as a dense matrix, in a time that no hub or degree adds to."""
        flow = self._first_step[nodes].T.toarray(order="C")  # [N, len(nodes)]
        total = np.zeros_like(flow)
        for step, weight in enumerate(self._length_weights):
            if step > 0:
                flow = self._edges @ flow
            flow *= self._inverse_degrees[:, None]
            if weight:
                total += weight * flow
        return (self._first_step @ total).T

    def _walk(self, nodes: np.ndarray, pruning: Pruning | None = None) -> sp.csr_array:
        """Walk all but the last step of the paths from each of `nodes`.

        Entry [i, k] of the result is what node k adds to the score of nodes[i] with each of k's
        own neighbours, summed over the lengths of path.
        """
        terms = []
        flow = self._first_step[nodes]
        for step, weight in enumerate(self._length_weights):
            if step > 0:
                flow = flow @ self._edges
            flow.data *= self._inverse_degrees[flow.indices]
            if pruning is not None:
                flow.data[self._num_neighbours[flow.indices] > pruning.max_degree] = 0
                flow.eliminate_zeros()
                if step > 0:
                    flow = largest_per_row(flow, pruning.max_ends)
            if weight:
                terms.append(weight * flow)
        return sum(terms[1:], start=terms[0])


def unweighted(matrix: sp.csr_array) -> sp.csr_array:
    """Return the matrix with a float32 1 for each stored entry. It shares the indices."""
    ones = np.ones(matrix.nnz, np.float32)
    return sp.csr_array((ones, matrix.indices, matrix.indptr), matrix.shape)


def damped(matrix: sp.csr_array) -> sp.csr_array:
    """Return the matrix with log2(1 + w / median) for each weight w. It shares the indices.

    So the unit doesn't matter, a typical edge weighs 1, and no single edge drowns the others.
    """
    if not matrix.nnz or matrix.data.min() == matrix.data.max():
        return unweighted(matrix)
    exponents = np.log2(matrix.data, dtype=np.float64) - np.log2(np.median(matrix.data))
    weights = np.logaddexp2(0, exponents).clip(MIN_DAMPED_WEIGHT).astype(np.float32)
    return sp.csr_array((weights, matrix.indices, matrix.indptr), matrix.shape)


def positive_sums(matrix: sp.csr_array, axis: int) -> np.ndarray:
    """Return the sums along an axis, with 1 in place of 0."""
    sums = matrix.sum(axis=axis)
    return np.where(sums > 0, sums, 1).astype(np.float32)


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
