"""The simple ways to suggest links that ours is scored beside."""

import numpy as np

from sgrl_dgl.sides import Sides
from sgrl_dgl.tasks.low_rank import Gram, leading_eigenvectors, random_start
from sgrl_dgl.tasks.paths import Paths, unweighted
from sgrl_dgl.tasks.queries import KnownLinks
from sgrl_dgl.tasks.scorer import Candidates, Scorer

SVD_RANKS = (16, 32, 64)
SVD_ROUNDS = 12

# The cosine of random vectors, at a weight that can only break ties.
TIE_BREAK_WIDTH = 8
TIE_BREAK_WEIGHT = 4e-7


def resource_allocation(links: KnownLinks, sides: Sides | None, seed: int) -> Scorer:
    """Return the resource allocation index, with its many ties broken at random."""
    edges = unweighted(links.adjacency)
    noise = np.random.default_rng(seed).standard_normal((edges.shape[0], TIE_BREAK_WIDTH))
    if sides is None:
        return Scorer(
            noise, links.pairs(), cosine_weight=TIE_BREAK_WEIGHT, paths=Paths(edges, (1,))
        )
    return Scorer(
        noise,
        links.pairs(),
        cosine_weight=TIE_BREAK_WEIGHT,
        paths=Paths(edges, (0, 1)),  # Across two sides, the shortest paths have three steps.
        candidates=Candidates.across(sides),
    )


def recommenders(links: KnownLinks, sides: Sides) -> dict[str, Scorer]:
    """Return popularity, and truncated SVDs of the edges as 0 and 1, by their names.

    The SVDs are the PureSVD of Cremonesi et al. (RecSys 2010).
    """
    degrees = np.diff(links.adjacency.indptr)
    # A source's 1 times a target's degree is that target's popularity.
    factors_by_name = {"popularity": np.where(sides.side == 1, degrees, 1)[:, None]}

    sources = sides.nodes(0)
    targets = sides.nodes(1)
    edges = unweighted(links.adjacency[sources][:, targets])
    ranks = [rank for rank in SVD_RANKS if rank < min(edges.shape)]
    if ranks:
        start = random_start(len(targets), max(ranks))
        vectors = leading_eigenvectors(Gram(edges), start, SVD_ROUNDS)
        factors = np.zeros((len(degrees), vectors.shape[1]))
        factors[sources] = edges @ vectors
        factors[targets] = vectors
        for rank in ranks:
            factors_by_name[f"svd_{rank}"] = factors[:, :rank]

    candidates = Candidates.across(sides)
    known = links.pairs()
    return {
        name: Scorer(None, known, factors=factors.astype(np.float32), candidates=candidates)
        for name, factors in factors_by_name.items()
    }
