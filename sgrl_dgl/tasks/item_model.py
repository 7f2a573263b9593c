"""The recommender's model of which items go together.

It works on R, a sparse matrix of users by items. With its degrees D_u and D_i, N = D_u^-½ R D_i^-½
and P = NᵀN, the scores are

    R D_i^-a F D_i^b  +  c R W Wᵀ,    where F is P, or else P - P² + 0.4 P³ + 0.15 V Vᵀ.

P links the items that share users. V holds N's leading right singular vectors, and finds niches. W
holds those of D_u^-¼ R, and finds broad tastes. `item_settings.py` chooses F, a, b and c.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sgrl_dgl.tasks.low_rank import Gram, leading_eigenvectors, random_start
from sgrl_dgl.tasks.paths import positive_sums

COEFFICIENTS: tuple[float, ...] = (1, -1, 0.4)
NICHE_WEIGHT = 0.15
NICHE_RANK = 384
TASTE_DEGREE_POWER = -0.25
TASTE_RANK = 128
TASTE_HALF_RANK = 32  # W's vectors fade out round this one, which suits more graphs than a cut.
MIN_NODES_PER_VECTOR = 8  # On the shorter side. More vectors would only copy R.
MIN_COMPONENT_SHARE = 0.01  # Of the entries. Each smaller component would waste a vector.
SVD_ROUNDS = 3
SVD_ROUNDS_FROM_NEARBY = 2


class ItemSettings(NamedTuple):
    """The model's few settings. The defaults serve a matrix that is too small to choose on."""

    rarity_power: float = 0.5  # a: how much more a user's rare items say.
    popularity_power: float = 0.5  # b: how much popular items are favoured.
    higher_order: bool = False  # Whether F is more than P.
    taste_weight: float = 0.6  # c


class ItemModel:
    """The parts of the scores that don't depend on the settings. The SVDs are made on first use.

    `nearby` is the model of nearly the same matrix, from whose vectors the SVDs start.
    """

    def __init__(self, r: sp.csr_array, nearby: "ItemModel | None" = None) -> None:
        self.r = r
        self.item_degrees = positive_sums(r, axis=0)
        self._user_degrees = positive_sums(r, axis=1)
        n = _scale_rows(scale_columns(r, self.item_degrees**-0.5), self._user_degrees**-0.5)
        self.p = Gram(n)
        self._starts: dict[str, np.ndarray] = {} if nearby is None else nearby._subspaces
        self._subspaces: dict[str, np.ndarray] = {}

    @functools.cached_property
    def niches(self) -> np.ndarray:
        """V, times the root of its weight: [items, rank]."""
        return NICHE_WEIGHT**0.5 * self._leading_vectors("niches", self.p, NICHE_RANK)

    @functools.cached_property
    def tastes(self) -> np.ndarray:
        """W: [items, rank]."""
        gram = Gram(_scale_rows(self.r, self._user_degrees**TASTE_DEGREE_POWER))
        w = self._leading_vectors("tastes", gram, TASTE_RANK)
        ranks = np.arange(w.shape[1], dtype=np.float32)
        return w / np.sqrt(1 + (ranks / TASTE_HALF_RANK) ** 2)

    def _leading_vectors(self, name: str, gram: Gram, max_rank: int) -> np.ndarray:
        """Return a Gram matrix's leading eigenvectors, and keep them for a nearby model."""
        rank = min(max_rank, min(self.r.shape) // MIN_NODES_PER_VECTOR)
        if name in self._starts:
            subspace = leading_eigenvectors(gram, self._starts.pop(name), SVD_ROUNDS_FROM_NEARBY)
        else:
            start = _in_large_component(self.r)[:, None] * random_start(self.r.shape[1], rank)
            subspace = leading_eigenvectors(gram, start, SVD_ROUNDS)
        self._subspaces[name] = subspace
        return subspace[:, :rank]


def scale_columns(matrix: sp.csr_array, scales: np.ndarray) -> sp.csr_array:
    """Return matrix · diag(scales). It shares the indices."""
    values = matrix.data * scales[matrix.indices]
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _scale_rows(matrix: sp.csr_array, scales: np.ndarray) -> sp.csr_array:
    """Return diag(scales) · matrix. It shares the indices."""
    values = matrix.data * np.repeat(scales, np.diff(matrix.indptr))
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _in_large_component(r: sp.csr_array) -> np.ndarray:
    """Return whether each item's connected component holds MIN_COMPONENT_SHARE of the entries."""
    num_users, num_items = r.shape
    indptr = np.concatenate([np.zeros(num_items, r.indptr.dtype), r.indptr])
    items_then_users = sp.csr_array((r.data, r.indices, indptr), (num_items + num_users,) * 2)
    count, component = connected_components(items_then_users, directed=False)
    sizes = np.bincount(component[r.indices], minlength=count)
    return sizes[component[:num_items]] > MIN_COMPONENT_SHARE * r.nnz
