"""How well edges that were held out of training are found again."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.data.graph_data import Timeline
from sgrl_dgl.errors import InputError
from sgrl_dgl.evaluation.recommendations import baselines
from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.sides import Sides
from sgrl_dgl.tasks.ranking import Ranking
from sgrl_dgl.tasks.recommendations import across, link_ranking

HELD_SHARE, LATEST_SHARE, TOP = 0.1, 0.2, 10
MOST_QUERIES, MOST_PAIRS = 4000, 20_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    rest: sp.csr_array  # All that training, embedding and scoring may see.
    hidden: sp.csr_array  # Both directions of each edge.
    seed: int
    sides: Sides | None = None  # With two, only the sources are asked, and only about the targets.

    def score_embeddings(
        self, trained: np.ndarray, control: np.ndarray
    ) -> dict[str, dict[str, list[float]]]:
        """Return the scores of our suggestions, and of each alternative, by their names."""
        rankings = {
            "suggested": link_ranking(trained, self.rest, self.sides),
            "trained": Ranking(trained, self.rest),
            "untrained": Ranking(control, self.rest),
            "resource_allocation": self.allocation(),
        }
        rankings |= baselines(self.rest, self.sides) if self.sides else {}
        return {name: self.scores(ranking) for name, ranking in rankings.items()}

    def scores(self, ranking: Ranking) -> dict[str, list[float]]:
        """Recall is the share of a node's hidden edges among its TOP, averaged over the nodes."""
        lost = np.diff(self.hidden.indptr)
        if self.sides:
            lost, ranking = lost * (self.sides.of == 0), across(ranking, self.sides)
        nodes = np.flatnonzero(lost)
        nodes = nodes[sample_indices(len(nodes), MOST_QUERIES, self.seed)]
        found = [(best["node"], best["other"], best["rank"]) for best in ranking.best(nodes, TOP)]
        node, other, rank = np.hstack(found)
        hits, gains = self.hidden[node, other] != 0, 1 / np.log2(np.arange(TOP) + 2)
        shares = {"recall": hits / lost[node]}
        if self.sides:
            shares["ndcg"] = hits * gains[rank - 1] / gains.cumsum()[lost[node].clip(max=TOP) - 1]

        edges = sp.triu(self.hidden, format="coo")
        some = sample_indices(edges.nnz, MOST_PAIRS, self.seed)
        ends = np.array([edges.row[some], edges.col[some]])
        ends = np.where(self.sides.of[ends[0]] == 0, ends, ends[::-1]) if self.sides else ends
        real, fake = ranking.pairs(*ends), ranking.pairs(*self._unlinked_pairs(len(some)))
        # Rounded, so that what only breaks a tie leaves it one.
        auc = roc_auc_score(np.repeat([1, 0], len(some)), np.concatenate([real, fake]).round(6))
        return {k: [float(v.sum() / len(nodes))] for k, v in shares.items()} | {"auc": [float(auc)]}

    def allocation(self) -> Ranking:
        """Resource allocation alone, with its many ties broken at random. Across two sides, the
        shortest paths have three steps."""
        noise = np.random.default_rng(self.seed).standard_normal((self.rest.shape[0], 8))
        return Ranking(
            noise, self.rest, cosine_weight=4e-7, path_weights=(0, 1) if self.sides else (1,)
        )

    def _unlinked_pairs(self, count: int) -> np.ndarray:
        rng, pairs = np.random.default_rng(self.seed), np.empty((2, 0), int)
        ends = [np.flatnonzero(self.sides.of == s) for s in (0, 1)] if self.sides else []
        while pairs.shape[1] < count:
            drawn = rng.integers(self.rest.shape[0], size=(2, max(count, 1000)))
            i, j = drawn = (
                np.array([rng.choice(e, drawn.shape[1]) for e in ends]) if ends else drawn
            )
            free = (i != j) & (self.rest[i, j] == 0) & (self.hidden[i, j] == 0)
            pairs = np.hstack([pairs, drawn[:, free]])
        return pairs[:, :count]


def described(inputs: Inputs) -> str:
    held = f"{100 * HELD_SHARE:g}% of the edges held out"
    if inputs.timeline:
        held = f"the latest {100 * LATEST_SHARE:g}% of each source's edges held out"
    asked = (
        "sources that lost one, ranking the other side" if _sides(inputs) else "nodes that lost one"
    )
    recall = f"recall@{TOP} over at most {MOST_QUERIES:,} {asked}"
    return f"{held}; {recall}, AUC against as many unlinked pairs"


def check_links(inputs: Inputs) -> None:
    (n, edges, _), sides = inputs.sizes, _sides(inputs)
    pairs = np.sum(sides.of == 0) * np.sum(sides.of == 1) if sides else n * (n - 1) / 2
    if HELD_SHARE * edges < 1 or edges > 0.99 * pairs:
        raise InputError(
            f"scoring links needs {1 / HELD_SHARE:g} edges or more, and pairs that are not linked; "
            f"this graph has {edges} edges among {n} nodes"
        )
    if inputs.timeline and not len(_latest(inputs.matrix, inputs.timeline, 0)[0]):
        raise InputError("no source has three edges or more, so none can spare its latest")


def held_out(inputs: Inputs, seed: int) -> HeldOut:
    check_links(inputs)
    a = inputs.matrix
    if inputs.timeline:
        row, column = _latest(a, inputs.timeline, seed)
    else:
        edges = sp.triu(a, format="coo")
        order = np.random.default_rng([seed, edges.nnz]).permutation(edges.nnz)
        row, column = (end[order[: round(HELD_SHARE * edges.nnz)]] for end in edges.coords)
    hidden = sp.csr_array((a[row, column], (row, column)), a.shape)
    hidden = sp.csr_array(hidden + hidden.T)
    return HeldOut(a - hidden, hidden, seed, _sides(inputs))


def _sides(inputs: Inputs) -> Sides | None:
    return inputs.sides or Sides.of_graph(inputs.matrix)


def _latest(a: sp.csr_array, timeline: Timeline, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """An edge counts from when its pair was first linked. Chance breaks ties, since a file's order
    may follow the targets' ids."""
    ties = np.random.default_rng(seed).random(len(timeline.time))
    source, target = (end[np.lexsort((ties, timeline.time))] for end in timeline[:2])
    pairs = np.minimum(source, target).astype(np.int64) * a.shape[0] + np.maximum(source, target)
    firsts = np.sort(np.unique(pairs, return_index=True)[1])
    firsts = firsts[a[source[firsts], target[firsts]] != 0]  # No loop, and no weight of 0.
    firsts = firsts[np.argsort(source[firsts], kind="stable")]
    source, target = source[firsts], target[firsts]
    counts = np.bincount(source)
    later = counts.cumsum()[source] - np.arange(len(source)) - 1
    held = later < np.round(LATEST_SHARE * counts)[source]
    return source[held], target[held]
