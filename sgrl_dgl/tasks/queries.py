"""Chooses the scorer for a question: which nodes are like this one, or which might it link to?

Nodes are row numbers here. The `similar` command uses this module, so it must not import pandas.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.messages import arg
from sgrl_dgl.sides import Sides, kind_number
from sgrl_dgl.tasks.scorer import (
    Candidates,
    Matches,
    Scorer,
    inverse_degrees,
    truncated_svd,
    unweighted,
)
from sgrl_dgl.tasks.search import search

# The weights in a link's score; see docs/results.md.
COSINE_WEIGHT = 0.1
PATH_WEIGHTS = (1, 0.5)

# For graphs of two sides. They were chosen on the earlier ratings of MovieLens, and on two other
# graphs; see docs/results.md.
TWO_SIDED_PATH_WEIGHTS = (0, 2)
SVD_RANK = 128
HALF_WEIGHT_RANK = 32
DEGREE_POWER = 0.25
COLD_START_NEIGHBOURS = 10
SVD_TOLERANCE = 1e-4  # Relative to the largest singular value.


def find_matches(
    z: np.ndarray,
    adjacency: sp.csr_array | None,
    sides: Sides | None,
    nodes: np.ndarray | None,
    *,
    top: int,
    exact: bool,
    kind: str | None,
) -> Iterator[Matches]:
    """Return the likeliest new links of `nodes` or, without a graph, their most similar nodes.

    With `kind`, only nodes of that kind are listed. Without `nodes`, the queries are all nodes
    that can be offered any.
    """
    wanted_side = None
    if kind is not None:
        wanted_side = kind_number(sides, kind)

    if adjacency is None:
        scorer = similarity_scorer(z, sides, wanted_side)
    else:
        scorer = link_scorer(z, adjacency, sides)

    can_ask = np.ones(len(z), bool)
    if wanted_side is not None and scorer.candidates is not None:
        can_ask = scorer.candidates.wanted_side == wanted_side
    if nodes is None:
        nodes = np.flatnonzero(can_ask)
    elif not can_ask[nodes].all():
        raise InputError(f"no {kind} is ever linked to another; leave out {arg('kind')}")
    return search(scorer, nodes, check_integer("top", top, 1), exact=exact)


def similarity_scorer(z: np.ndarray, sides: Sides | None, wanted_side: int | None) -> Scorer:
    """Return the cosine. With declared kinds, a node is offered `wanted_side`, or else its own."""
    if sides is None or sides.kinds is None:
        return Scorer(z)
    if wanted_side is None:
        return Scorer(z, candidates=Candidates(sides.side, sides.side))
    return Scorer(z, candidates=Candidates(sides.side, np.full(len(z), wanted_side)))


def link_scorer(z: np.ndarray, adjacency: sp.csr_array, sides: Sides | None) -> Scorer:
    """Return the scorer that suggests links: short paths, and a little of the cosine.

    A graph of two sides, such as users and items, also gets low-rank factors, and a node is offered
    only the other side. If no `sides` are given, they are looked for in the graph.
    """
    sides = sides or Sides.from_graph(adjacency)
    if sides is None:
        return Scorer(z, adjacency, cosine_weight=COSINE_WEIGHT, path_weights=PATH_WEIGHTS)

    edges = unweighted(adjacency)
    factors = _edge_factors(edges, sides)
    borrowed_edges = None
    stand_ins = _cold_start_weights(z, edges, sides)
    if stand_ins.nnz:
        factors += stand_ins @ factors
        borrowed_edges = stand_ins @ edges
    return Scorer(
        z,
        edges,
        cosine_weight=COSINE_WEIGHT,
        path_weights=TWO_SIDED_PATH_WEIGHTS,
        factors=factors,
        borrowed_edges=borrowed_edges,
        candidates=Candidates.across(sides),
    )


def _edge_factors(edges: sp.csr_array, sides: Sides) -> np.ndarray:
    """Return [N, r] factors whose products are R V F Vᵀ, a smoothed copy of the edges R.

    R is [sources, targets], and V holds the right singular vectors of D^-DEGREE_POWER R. The
    diagonal F fades them out around the HALF_WEIGHT_RANK-th, which suits more graphs than a cut at
    any one rank.
    """
    sources = sides.nodes(0)
    targets = sides.nodes(1)
    r = edges[sources][:, targets]
    # Vectors past an eighth of the shorter side would only copy the edges that there are.
    rank = min(SVD_RANK, min(r.shape) // 8)
    if rank < 1 or not r.nnz:
        return np.zeros((edges.shape[0], 0), np.float32)

    damped = sp.diags_array(inverse_degrees(edges)[sources] ** DEGREE_POWER) @ r
    values, v = truncated_svd(damped.astype(np.float32), rank, SVD_TOLERANCE)
    v = v[:, values > SVD_TOLERANCE * values[0]]
    inverse_f = 1 + (np.arange(v.shape[1]) / HALF_WEIGHT_RANK) ** 2
    factors = np.zeros((edges.shape[0], v.shape[1]), np.float32)
    factors[sources] = r @ v / inverse_f
    factors[targets] = v
    return factors


def _cold_start_weights(z: np.ndarray, edges: sp.csr_array, sides: Sides) -> sp.csr_array:
    """Return [N, N] weights by which each node without edges borrows those of similar nodes.

    It takes an equal share from each of the COLD_START_NEIGHBOURS linked nodes of its side whose
    embeddings are most like its own. The other rows are empty.
    """
    is_linked = np.diff(edges.indptr) > 0
    new_nodes = np.flatnonzero(~is_linked & (sides.side >= 0))
    if not len(new_nodes):
        return sp.csr_array(edges.shape)
    linked_of_same_side = Candidates(np.where(is_linked, sides.side, -1), sides.side)
    cosine = Scorer(z, candidates=linked_of_same_side)
    matches = Matches.concatenate(search(cosine, new_nodes, COLD_START_NEIGHBOURS, exact=True))
    weights = 1 / np.bincount(matches.node)[matches.node].astype(np.float32)
    return sp.csr_array((weights, (matches.node, matches.other)), edges.shape)
