"""How well edges that were held out of training are found again."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

from sgrl_dgl.errors import InputError
from sgrl_dgl.inference.ranking import Ranking
from sgrl_dgl.matrices import sample

HELD_SHARE, TOP = 0.1, 10
MOST_QUERIES, MOST_PAIRS = 4000, 20_000
DESCRIPTION = (
    f"{100 * HELD_SHARE:g}% of the edges held out; recall@{TOP} over at most {MOST_QUERIES:,} "
    "nodes that lost one, AUC against as many unlinked pairs"
)


@dataclass(frozen=True, eq=False)
class HeldOut:
    rest: sp.csr_array  # All that training, embedding and scoring may see.
    hidden: sp.csr_array  # Both directions of each edge.
    seed: int

    def scores(self, ranking: Ranking) -> dict[str, list[float]]:
        """Recall is the share of a node's hidden edges among its TOP, averaged over the nodes."""
        lost = np.diff(self.hidden.indptr)
        nodes = np.flatnonzero(lost)
        nodes = nodes[sample(len(nodes), MOST_QUERIES, self.seed)]
        found = [(best["node"], best["other"]) for best in ranking.best(nodes, TOP)]
        node, other = np.hstack(found)
        recall = np.sum((self.hidden[node, other] != 0) / lost[node]) / len(nodes)

        edges = sp.triu(self.hidden, format="coo")
        some = sample(edges.nnz, MOST_PAIRS, self.seed)
        real = ranking.pairs(edges.row[some], edges.col[some])
        fake = ranking.pairs(*self._unlinked_pairs(len(some)))
        # Rounded, so that what only breaks a tie leaves it one.
        auc = roc_auc_score(np.repeat([1, 0], len(some)), np.concatenate([real, fake]).round(6))
        return {"recall": [float(recall)], "auc": [float(auc)]}

    def allocation(self) -> Ranking:
        """Resource allocation alone, with its many ties broken at random."""
        noise = np.random.default_rng(self.seed).standard_normal((self.rest.shape[0], 8))
        return Ranking(noise, self.rest, cosine_weight=4e-7, path_weights=(1,))

    def _unlinked_pairs(self, count: int) -> np.ndarray:
        rng, pairs = np.random.default_rng(self.seed), np.empty((2, 0), int)
        while pairs.shape[1] < count:
            i, j = drawn = rng.integers(self.rest.shape[0], size=(2, max(count, 1000)))
            free = (i != j) & (self.rest[i, j] == 0) & (self.hidden[i, j] == 0)
            pairs = np.hstack([pairs, drawn[:, free]])
        return pairs[:, :count]


def check_links(a: sp.csr_array) -> None:
    n, edges = a.shape[0], a.nnz // 2
    if HELD_SHARE * edges < 1 or edges > 0.99 * n * (n - 1) / 2:
        raise InputError(
            f"scoring links needs {1 / HELD_SHARE:g} edges or more, and pairs that are not linked; "
            f"this graph has {edges} edges among {n} nodes"
        )


def hold_out(a: sp.csr_array, seed: int) -> HeldOut:
    check_links(a)
    edges = sp.triu(a, format="coo")
    order = np.random.default_rng([seed, edges.nnz]).permutation(edges.nnz)
    some = order[: round(HELD_SHARE * edges.nnz)]
    hidden = sp.csr_array((edges.data[some], (edges.row[some], edges.col[some])), a.shape)
    hidden = sp.csr_array(hidden + hidden.T)
    return HeldOut(a - hidden, hidden, seed)
