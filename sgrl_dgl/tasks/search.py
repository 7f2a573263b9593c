"""Finds the best other nodes of each query node under a `Scorer`, exactly or by an index."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.messages import arg, note
from sgrl_dgl.tasks.index import IndexedSearch
from sgrl_dgl.tasks.scorer import Matches, Scorer

CANDIDATES_PER_BLOCK = 8192  # The exact search scores so many at once.
MAX_KEPT_VALUES = 2**26  # It keeps the candidates' vectors between batches, if they are no more.

# An index pays only for so many queries and candidates, and for short lists.
MIN_INDEXED_NODES = 20_000
MIN_CANDIDATES_PER_MATCH = 100

# An index gets the lowest effort at which it finds MIN_RECALL of some nodes' exact lists.
EFFORTS = (2, 3, 5, 10, 20)
MIN_RECALL = 0.96
RECALL_SAMPLE_SIZE = 300
TIE_TOLERANCE = 1e-5


class Search(Protocol):
    """A way to find the best among a fixed set of candidates: `ExactSearch` or `IndexedSearch`."""

    def best(self, nodes: np.ndarray, top: int) -> Iterator[Matches]:
        """Yield up to `top` matches for each of `nodes`, a batch of nodes at a time.

        A node's matches include neither itself nor its neighbours.
        """


def search(scorer: Scorer, nodes: np.ndarray, top: int, *, exact: bool) -> Iterator[Matches]:
    """Return the `top` matches of each of `nodes`, in batches that are computed as they are read.

    Very many nodes are searched by an index, unless `exact` is set or the scorer has a graph
    filter. The index is built, and its recall is reported, before this returns.
    """
    if scorer.candidates is None or not len(nodes):
        groups = [(nodes, np.arange(scorer.num_nodes))]
    else:
        groups = list(scorer.candidates.group(nodes))

    may_index = not exact and scorer.graph_filter is None
    results = []
    for queries, offered in groups:
        method: Search = ExactSearch(scorer, offered)
        if may_index and _index_pays(len(queries), len(offered), top):
            method = _tune_index(scorer, offered, queries, top) or method
        results.append(method.best(queries, top))
    return itertools.chain(*results)


class ExactSearch:
    """Scores each query node against all of the `offered` nodes."""

    def __init__(self, scorer: Scorer, offered: np.ndarray) -> None:
        self.scorer = scorer
        self.offered = offered
        self._kept_keys: dict[int, np.ndarray] = {}

    def best(self, nodes: np.ndarray, top: int) -> Iterator[Matches]:
        """Yield up to `top` matches for each of `nodes`, a batch of nodes at a time."""
        top = min(top, self.scorer.num_nodes)
        for batch in self.scorer.batches(nodes):
            scores, others = self._search_batch(batch, top)
            row, column = np.nonzero(scores > -np.inf)
            yield Matches(batch[row], column + 1, others[row, column], scores[row, column])

    def _search_batch(self, nodes: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the best scores and their nodes, as [len(nodes), top]. Unused places are -inf."""
        scorer = self.scorer
        queries = scorer.query_vectors(nodes)
        sparse_scores, dense_scores = scorer.graph_scores(nodes)
        sparse_scores = (sparse_scores + -np.inf * scorer.excluded(nodes)).tocsc()

        best_scores = np.full((len(nodes), top), -np.inf, np.float32)
        best_others = np.zeros((len(nodes), top), int)
        for start in range(0, len(self.offered), CANDIDATES_PER_BLOCK):
            block = self.offered[start : start + CANDIDATES_PER_BLOCK]
            scores = queries @ self._keys(start).T
            if dense_scores is not None:
                scores += dense_scores[:, block]
            addends = sparse_scores[:, block].tocoo()
            scores[addends.coords] += addends.data

            # Merge the block's best into the lists that it improves, which are soon only a few.
            rows = np.flatnonzero(scores.max(axis=1) > best_scores[:, -1])
            scores = scores[rows]
            columns = np.argpartition(scores, -min(top, len(block)))[:, -top:]
            merged_scores = np.hstack([best_scores[rows], np.take_along_axis(scores, columns, 1)])
            merged_others = np.hstack([best_others[rows], block[columns]])
            order = np.lexsort((merged_others, -merged_scores))[:, :top]
            best_scores[rows] = np.take_along_axis(merged_scores, order, 1)
            best_others[rows] = np.take_along_axis(merged_others, order, 1)
        return best_scores, best_others

    def _keys(self, start: int) -> np.ndarray:
        """Return the key vectors of the block of offered nodes that begins at `start`."""
        if start in self._kept_keys:
            return self._kept_keys[start]
        keys = self.scorer.key_vectors(self.offered[start : start + CANDIDATES_PER_BLOCK])
        if len(self.offered) * self.scorer.width <= MAX_KEPT_VALUES:
            self._kept_keys[start] = keys
        return keys


def _index_pays(num_queries: int, num_candidates: int, top: int) -> bool:
    """Return whether an index is worth building."""
    is_large = min(num_queries, num_candidates) >= MIN_INDEXED_NODES
    return is_large and num_candidates >= MIN_CANDIDATES_PER_MATCH * top


def _tune_index(
    scorer: Scorer, offered: np.ndarray, nodes: np.ndarray, top: int
) -> IndexedSearch | None:
    """Return an index at the lowest effort that finds enough on a sample, or None if none does."""
    index = IndexedSearch(scorer, offered)
    sample = np.unique(nodes[sample_indices(len(nodes), RECALL_SAMPLE_SIZE)])
    exact = Matches.concatenate(ExactSearch(scorer, offered).best(sample, top))
    # A match that ties with the last of the exact list is as good as that one.
    min_scores = np.full(scorer.num_nodes, np.inf)
    np.minimum.at(min_scores, exact.node, exact.score - TIE_TOLERANCE)

    for effort in EFFORTS:
        index.effort = effort
        matches = Matches.concatenate(index.best(sample, top))
        hits = np.sum(scorer.score_pairs(matches.node, matches.other) >= min_scores[matches.node])
        recall = hits / max(1, len(exact.node))
        if recall >= MIN_RECALL:
            note(
                f"an index found {recall:.1%} of the exact lists of {len(sample)} sampled nodes; "
                f"{arg('exact')} finds all"
            )
            return index
    warnings.warn(
        f"an index found only {recall:.1%} of the best, so all nodes are compared, which is slow",
        stacklevel=2,
    )
    return None
