"""The simple recommenders that ours is scored beside."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import svds

from sgrl_dgl.sides import Sides
from sgrl_dgl.tasks.ranking import Ranking

RANKS = 16, 32, 64


def baselines(a: sp.csr_array, sides: Sides) -> dict[str, Ranking]:
    """Popularity, and truncated SVDs of the edges as 0 and 1 (Cremonesi et al., RecSys 2010)."""
    first, second = (np.flatnonzero(sides.of == side) for side in (0, 1))
    degrees = np.diff(a.indptr)
    found = {"popularity": _products(np.where(sides.of == 1, degrees, 1)[:, None], a)}
    edges = (a[first][:, second] != 0).astype(np.float64)
    if ranks := [rank for rank in RANKS if rank < min(edges.shape)]:
        start = np.random.default_rng(0).standard_normal(min(edges.shape))
        _, values, axes = svds(edges, ranks[-1], v0=start)
        axes, factors = axes[np.argsort(-values)].T, np.zeros((len(degrees), ranks[-1]))
        factors[first], factors[second] = edges @ axes, axes
        found |= {f"svd_{rank}": _products(factors[:, :rank], a) for rank in ranks}
    return found


def _products(factors: np.ndarray, a: sp.csr_array) -> Ranking:
    """By the rows' products, and not their cosines."""
    ranking = Ranking(factors.astype(np.float32), a)
    ranking.inverse_norms[:] = 1
    return ranking
