"""Links across a graph of two sides: items for a user, and users for an item."""

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import arg
from sgrl_dgl.sides import Sides
from sgrl_dgl.tasks.ranking import COSINE_WEIGHT, Ranking

# Chosen on the earlier ratings of MovieLens, and on two other graphs; see docs/results.md.
RANK, HALF_RANK, DAMPING, PATH_WEIGHTS = 128, 32, 0.25, (0, 2)
LENDERS = 10


def link_ranking(z: np.ndarray, a: sp.csr_array, sides: Sides | None) -> Ranking:
    """`sides` are those that the edges were given with, if any."""
    sides = sides or Sides.of_graph(a)
    return Ranking.of_links(z, a) if sides is None else Recommending(z, a, sides)


def across(ranking: Ranking, sides: Sides) -> Ranking:
    return ranking.keeping_to(sides.of, np.where(sides.of < 0, -1, 1 - sides.of))


class Recommending(Ranking):
    """To the paths and the cosine it adds R V F Vᵀ, a smoothed copy of the edges R.

    V holds the right singular vectors of D^-DAMPING R. F fades them out around the HALF_RANK-th,
    which suits more graphs than a cut at any one rank.

    A node without edges borrows those of the LENDERS whose embeddings are most like its own.
    """

    def __init__(self, z: np.ndarray, a: sp.csr_array, sides: Sides) -> None:
        super().__init__(z, a, COSINE_WEIGHT, PATH_WEIGHTS)
        across(self, sides)
        first, second = (np.flatnonzero(sides.of == side) for side in (0, 1))
        edges = self.links[first][:, second]
        axes = top_axes(sp.diags_array(self.shares[first] ** DAMPING) @ edges, RANK)
        self.factors = np.zeros((len(z), axes.shape[1]), np.float32)
        self.factors[first] = edges @ axes / (1 + (np.arange(axes.shape[1]) / HALF_RANK) ** 2)
        self.factors[second] = axes
        if (loans := self._loans(sides.of)).nnz:
            self.factors += loans @ self.factors
            self.ends = sp.csr_array(self.links + loans @ self.links)
            self.last = sp.csr_array(self.ends.T)

    def _loans(self, side: np.ndarray) -> sp.csr_array:
        """Row i holds the share that node i takes of each lender's edges."""
        is_linked, n = np.diff(self.links.indptr) > 0, len(side)
        if not len(new := np.flatnonzero(~is_linked & (side >= 0))):
            return sp.csr_array((n, n))
        nearest = list(
            Ranking(self.z).keeping_to(np.where(is_linked, side, -1), side).best(new, LENDERS)
        )
        nodes, lenders = (
            np.concatenate([part[end] for part in nearest]) for end in ("node", "other")
        )
        shares = 1 / np.bincount(nodes)[nodes].astype(np.float32)
        return sp.csr_array((shares, (nodes, lenders)), (n, n))

    def queries(self, nodes: np.ndarray) -> np.ndarray:
        return np.hstack([super().queries(nodes), self.factors[nodes]])

    def keys(self, nodes: np.ndarray) -> np.ndarray:
        return np.hstack([super().keys(nodes), self.factors[nodes]])

    def likeness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        found = super().likeness(first, second)
        for some in (slice(i, i + 4096) for i in range(0, len(first), 4096)):
            found[some] += np.einsum(
                "ij,ij->i", self.factors[first[some]], self.factors[second[some]]
            )
        return found


def top_axes(matrix: sp.csr_array, rank: int) -> np.ndarray:
    """[columns, rank or fewer]: right singular vectors, the leading first.

    Those past an eighth of the shorter side would only copy the edges that there are.
    """
    from scipy.sparse.linalg import svds

    if (rank := min(rank, min(matrix.shape) // 8)) < 1 or not matrix.nnz:
        return np.zeros((matrix.shape[1], 0), np.float32)
    start = np.random.default_rng(0).standard_normal(min(matrix.shape)).astype(np.float32)
    _, values, axes = svds(matrix.astype(np.float32), rank, v0=start, tol=1e-4)
    order = np.argsort(-values)
    return axes[order[values[order] > 1e-4 * values.max()]].T


def ranking_for(
    z: np.ndarray, a: sp.csr_array | None, sides: Sides | None, kind: str | None
) -> Ranking:
    """Of links if there is a graph, and else of like nodes: of this kind, or of their own."""
    wanted = None if kind is None else (sides or Sides(np.empty(0))).number(kind)
    if a is not None:
        return link_ranking(z, a, sides)
    if sides is None or sides.kinds is None:
        return Ranking(z)
    return Ranking(z).keeping_to(sides.of, sides.of if wanted is None else np.full(len(z), wanted))


def asking(
    nodes: np.ndarray | None, ranking: Ranking, sides: Sides | None, kind: str | None
) -> np.ndarray:
    """These nodes, or else all that can be offered the kind."""
    if kind is None or sides is None or ranking.wanted is None:
        return np.arange(len(ranking.z)) if nodes is None else nodes
    can = ranking.wanted == sides.number(kind)
    if nodes is not None and not can[nodes].all():
        raise InputError(f"no {kind} is ever linked to another; leave out {arg('kind')}")
    return np.flatnonzero(can) if nodes is None else nodes
