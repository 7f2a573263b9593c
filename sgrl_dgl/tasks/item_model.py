"""The recommender's model of which items go together.

It works on R, a sparse matrix of users by items. S is R with more weight on the active users' rows.
With S's degrees D_u and D_i, N = D_u^-½ S D_i^-½ and P = NᵀN, the scores are

    R D_i^-a (P - h P²) D_i^b  +  c R W Wᵀ

P links the items that share users, and P² takes back what they share only through a wide
neighbourhood. W holds the leading right singular vectors of R with less weight on the active users'
rows, and so finds broad tastes. `item_settings.py` chooses a, h, b and c.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sgrl_dgl.tasks.low_rank import Gram, leading_eigenvectors, random_start
from sgrl_dgl.tasks.paths import positive_sums

# Each row of R is multiplied by its sum to one of these powers: for S, and for W.
ACTIVITY_POWER = 0.35
TASTE_ACTIVITY_POWER = -0.25

TASTE_RANK = 128
TASTE_HALF_RANK = 32  # W's vectors fade out round this one, which suits more graphs than a cut.
MIN_NODES_PER_VECTOR = 8  # On the shorter side. More vectors would only copy R.
MIN_COMPONENT_SHARE = 0.01  # Of the entries. Each smaller component would waste a vector.
SVD_ROUNDS = 3
SVD_ROUNDS_FROM_NEARBY = 2


class ItemSettings(NamedTuple):
    """The model's few settings. The defaults serve a matrix that is too small to choose on."""

    rarity_power: float = 0.5  # a: how much more a user's rare items say.
    sharpening: float = 0  # h
    popularity_power: float = 0.5  # b: how much popular items are favoured.
    taste_weight: float = 0.6  # c


class ItemModel:
    """The parts of the scores that don't depend on the settings.

    `nearby` is the model of nearly the same matrix, from whose vectors the SVD starts.
    """

    def __init__(self, r: sp.csr_array, nearby: "ItemModel | None" = None) -> None:
        self.r = r
        activity = positive_sums(r, axis=1)
        self.s = _scale_rows(r, (activity / activity.mean()) ** ACTIVITY_POWER)
        self.item_degrees = positive_sums(self.s, axis=0)
        user_degrees = positive_sums(self.s, axis=1)
        n = _scale_rows(scale_columns(self.s, self.item_degrees**-0.5), user_degrees**-0.5)
        self.p = Gram(n)

        rank = min(TASTE_RANK, min(r.shape) // MIN_NODES_PER_VECTOR)
        if nearby is None:
            start = _in_large_component(r)[:, None] * random_start(r.shape[1], rank)
            rounds = SVD_ROUNDS
        else:
            start = nearby._subspace
            rounds = SVD_ROUNDS_FROM_NEARBY
        gram = Gram(_scale_rows(r, activity**TASTE_ACTIVITY_POWER))
        self._subspace: np.ndarray = leading_eigenvectors(gram, start, rounds)
        w = self._subspace[:, :rank]
        ranks = np.arange(w.shape[1], dtype=np.float32)
        self.tastes = w / np.sqrt(1 + (ranks / TASTE_HALF_RANK) ** 2)  # W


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
