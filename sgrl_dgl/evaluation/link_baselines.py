"""The simple ways to suggest links that ours is scored beside."""

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.sides import Sides
from sgrl_dgl.tasks.scorer import Candidates, Scorer, truncated_svd

SVD_RANKS = (16, 32, 64)

# The cosine of random vectors, at a weight that can only break ties.
TIE_BREAK_WIDTH = 8
TIE_BREAK_WEIGHT = 4e-7


def resource_allocation(adjacency: sp.csr_array, sides: Sides | None, seed: int) -> Scorer:
    """Return the resource allocation index, with its many ties broken at random."""
    noise = np.random.default_rng(seed).standard_normal((adjacency.shape[0], TIE_BREAK_WIDTH))
    if sides is None:
        return Scorer(noise, adjacency, cosine_weight=TIE_BREAK_WEIGHT, path_weights=(1,))
    return Scorer(
        noise,
        adjacency,
        cosine_weight=TIE_BREAK_WEIGHT,
        path_weights=(0, 1),  # Across two sides, the shortest paths have three steps.
        candidates=Candidates.across(sides),
    )


def recommenders(adjacency: sp.csr_array, sides: Sides) -> dict[str, Scorer]:
    """Return popularity, and truncated SVDs of the edges as 0 and 1, by their names.

    The SVDs are the PureSVD of Cremonesi et al. (RecSys 2010).
    """
    degrees = np.diff(adjacency.indptr)
    # A source's 1 times a target's degree is that target's popularity.
    factors_by_name = {"popularity": np.where(sides.side == 1, degrees, 1)[:, None]}

    sources = sides.nodes(0)
    targets = sides.nodes(1)
    edges = (adjacency[sources][:, targets] != 0).astype(np.float64)
    ranks = [rank for rank in SVD_RANKS if rank < min(edges.shape)]
    if ranks:
        _, vectors = truncated_svd(edges, max(ranks))
        factors = np.zeros((len(degrees), max(ranks)))
        factors[sources] = edges @ vectors
        factors[targets] = vectors
        for rank in ranks:
            factors_by_name[f"svd_{rank}"] = factors[:, :rank]

    candidates = Candidates.across(sides)
    return {
        name: Scorer(None, adjacency, factors=factors.astype(np.float32), candidates=candidates)
        for name, factors in factors_by_name.items()
    }
