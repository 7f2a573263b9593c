"""The nodes most like a node, and those that it is most likely to link to."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.matrices import row_slices

COSINE_WEIGHT, PATH_WEIGHTS = 0.1, (1, 0.5)  # In a link's score; see docs/results.md.
QUERIES, CANDIDATES, PATH_ENDS = 512, 8192, 2**23  # What is held at once.


class Ranking:
    """score(i, j) = cosine_weight · cos(z_i, z_j), plus for each path from i to j its length's
    weight over the product of the degrees on its way. `path_weights` start at length 2.

    Paths of length 2 alone are resource allocation (Zhou, Lü and Zhang, 2009). With a graph, a
    node's neighbours are never among its best.
    """

    groups: np.ndarray | None = None  # [N]: the side of each node, or -1.
    wanted: np.ndarray | None = None  # [N]: the side that each is offered, or -1 for any.

    def __init__(
        self,
        z: np.ndarray,
        a: sp.csr_array | None = None,
        cosine_weight: float = 1,
        path_weights: tuple[float, ...] = (),
    ) -> None:
        self.z, self.cosine_weight, self.path_weights = z, cosine_weight, path_weights
        squares = (np.einsum("ij,ij->i", z[r], z[r], dtype=np.float64) for r in row_slices(z))
        norms = np.concatenate(list(squares)) ** 0.5
        self.inverse_norms = (1 / np.where(norms > 0, norms, np.inf))[:, None].astype(np.float32)
        a = sp.csr_array((len(z), len(z))) if a is None else a
        self.links = sp.csr_array((np.ones(a.nnz, np.float32), a.indices, a.indptr), a.shape)
        self.ends = self.last = self.links  # A path's first step, and its last.
        reach = np.diff(a.indptr).astype(np.float32)
        self.shares = 1 / np.maximum(reach, 1)
        self.reaches = [reach]  # The most nodes that a node's paths of each length end at.
        for _ in path_weights:
            self.reaches.append(np.minimum(self.links @ self.reaches[-1], len(z)))

    @classmethod
    def of_links(cls, z: np.ndarray, a: sp.csr_array) -> "Ranking":
        return cls(z, a, COSINE_WEIGHT, PATH_WEIGHTS)

    def keeping_to(self, groups: np.ndarray, wanted: np.ndarray) -> "Ranking":
        self.groups, self.wanted = groups, wanted
        return self

    def by_candidates(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Those of the nodes that are offered the same candidates, and those candidates."""
        if self.groups is None or self.wanted is None or not len(nodes):
            yield nodes, np.arange(len(self.z))
            return
        for side in dict.fromkeys(self.wanted[nodes].tolist()):
            offered = np.flatnonzero((self.groups == side) | (side < 0))
            yield nodes[self.wanted[nodes] == side], offered

    def pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A path's last step is taken backward, from the second node."""
        scores = self.likeness(first, second)
        for some in self._chunks(first, self.reaches[-2]) if self.path_weights else []:
            flow, into = self.ends[first[some]], self.ends[second[some]]
            for length, weight in enumerate(self.path_weights):
                flow = flow @ self.links if length else flow
                flow.data *= self.shares[flow.indices]
                scores[some] += weight * flow.multiply(into).sum(axis=1)
        return scores

    def likeness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The part of these pairs' scores that is no path's."""
        found = np.empty(len(first), np.float32)
        for some in (slice(i, i + 256) for i in range(0, len(first), 256)):  # These stay in cache.
            found[some] = np.einsum(
                "ij,ij->i",
                self.z[first[some]],
                self.z[second[some]],
                dtype=np.result_type(self.z, np.float32),
            )
        return (
            self.cosine_weight
            * found
            * self.inverse_norms[first, 0]
            * self.inverse_norms[second, 0]
        )

    def best(self, nodes: np.ndarray, top: int) -> Iterator[dict[str, np.ndarray]]:
        """Columns of node, rank, other and score, for some of `nodes` at a time."""
        for run, offered in self.by_candidates(nodes):
            for some in self._chunks(run, self.reaches[-1]):
                scores, others = self._best(run[some], offered, top)
                row, rank = np.nonzero(scores > -np.inf)
                found = {"rank": rank + 1, "other": others[row, rank], "score": scores[row, rank]}
                yield {"node": run[some][row], **found}

    def _chunks(self, nodes: np.ndarray, reach: np.ndarray) -> list[np.ndarray]:
        """Positions in `nodes`."""
        chunk = (
            np.cumsum(np.maximum(reach[nodes], PATH_ENDS // QUERIES), dtype=np.int64) // PATH_ENDS
        )
        return np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(chunk)) + 1)

    def unit(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.multiply(self.z[rows], self.inverse_norms[rows], dtype=np.float32)

    def queries(self, nodes: np.ndarray) -> np.ndarray:
        """Their products with the `keys` are the `likeness`."""
        return self.cosine_weight * self.unit(nodes)

    def keys(self, nodes: np.ndarray) -> np.ndarray:
        return self.unit(nodes)

    def step(self, flow: sp.csr_array, length: int) -> sp.csr_array:
        return flow @ (self.last if length + 1 == len(self.path_weights) else self.links)

    def _paths(self, nodes: np.ndarray) -> sp.csr_array:
        flow = self.ends[nodes]
        total = sp.csr_array(flow.shape, dtype=np.float32)
        for length, weight in enumerate(self.path_weights):
            flow.data *= self.shares[flow.indices]
            flow = self.step(flow, length)
            total += weight * flow
        return total

    def _best(
        self, nodes: np.ndarray, offered: np.ndarray, top: int
    ) -> tuple[np.ndarray, np.ndarray]:
        queries, linked = self.queries(nodes), self.links[nodes]
        itself = np.ones(len(nodes), np.float32), (np.arange(len(nodes)), nodes)
        barred = -np.inf * (linked + sp.csr_array(itself, linked.shape))
        bonus = (self._paths(nodes) + barred).tocsc()

        top = min(top, len(self.z))
        best, others = (
            np.full((len(nodes), top), -np.inf, np.float32),
            np.zeros((len(nodes), top), int),
        )
        for start in range(0, len(offered), CANDIDATES):
            candidates = offered[start : start + CANDIDATES]
            scores, extra = queries @ self.keys(candidates).T, bonus[:, candidates].tocoo()
            scores[extra.coords] += extra.data
            rows = np.flatnonzero(scores.max(axis=1) > best[:, -1])  # Soon only a few.
            scores = scores[rows]
            places = np.argpartition(scores, -min(top, scores.shape[1]))[:, -top:]
            both = np.hstack([best[rows], np.take_along_axis(scores, places, 1)])
            whose = np.hstack([others[rows], candidates[places]])
            order = np.lexsort((whose, -both))[:, :top]
            best[rows], others[rows] = (np.take_along_axis(x, order, 1) for x in (both, whose))
        return best, others
