"""Communities without labels: k-means cuts the nodes into cells, and the edges join those."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import storage
from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.matrices import NodeRows, row_slices, sample_indices
from sgrl_dgl.messages import arg
from sgrl_dgl.storage import State
from sgrl_dgl.tasks.kmeans import kmeans
from sgrl_dgl.tasks.probe import l2_normalise

AUTO = "auto"
MAX_COMMUNITIES = 1000
MAX_KMEANS_ROWS = 50_000
EXTRA_CELLS = 0.25  # More cells than communities, so that a large community may take several.
# `auto` starts from so many cells. It doubles them while few are joined, and while that raises the
# modularity by MIN_GAIN, or by an eighth of what it lacks of 1.
FIRST_CELLS = 24
MIN_GAIN = 0.03


def check_count(count: object, num_nodes: int) -> int | str:
    """Return the number of communities that a user asked for, or AUTO."""
    if count == AUTO:
        return AUTO
    if isinstance(count, str):
        if not count.isdecimal():
            raise InputError(f"{arg('clusters')} must be a whole number or auto; got {count!r}")
        count = int(count)
    return check_integer("clusters", count, 1, min(num_nodes, MAX_COMMUNITIES))


@dataclass(frozen=True, eq=False)
class Communities:
    """A node belongs to the community of its nearest centre, so a new node needs no refitting."""

    FILE: ClassVar[str] = storage.COMMUNITIES

    centres: np.ndarray  # [cells, d]
    community_of_cell: np.ndarray  # [cells]: from 0 for the largest community.
    model_id: str

    @classmethod
    def fit(
        cls, z: NodeRows, graph: HostGraph, count: int | str, seed: int, model_id: str
    ) -> "Communities":
        """Find `count` communities, or as many as suit the graph, from its embeddings z."""
        search = _Search(z, graph, seed)
        if isinstance(count, int):
            if count > search.max_cells:
                raise InputError(
                    f"{arg('clusters', count)}, but only {search.max_cells} embeddings differ"
                )
            best = search.try_cells(count + int(EXTRA_CELLS * count), count)
        else:
            best = search.find_best()
        return cls(best.centres, best.community_of_cell, model_id)

    def assign(self, chunks: Iterable[np.ndarray]) -> np.ndarray:
        """Return the community of each row of these chunks of embeddings."""
        return self.community_of_cell[_nearest_centres(chunks, self.centres)]

    def check(self, model_id: str) -> None:
        """Raise unless they were found in this model's embeddings."""
        if model_id != self.model_id:
            raise InputError(
                f"the clusters belong to a different model: to {self.model_id}, and this is "
                f"{model_id}; fit them again"
            )

    def state_dict(self) -> State:
        return {
            "format_version": 2,
            "model_id": self.model_id,
            "centres": self.centres,
            "of_parts": self.community_of_cell,
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "Communities":
        return cls(state["centres"], state["of_parts"], state["model_id"])


class _Attempt(NamedTuple):
    centres: np.ndarray
    community_of_cell: np.ndarray
    modularity: float


class _Search:
    """Tries numbers of cells. k-means sees a sample of the nodes, and the joining all edges."""

    def __init__(self, z: NodeRows, graph: HostGraph, seed: int) -> None:
        self.z = z
        self.graph = graph
        self.seed = seed
        self.sample = graph.fetch(z, sample_indices(graph.num_nodes, MAX_KMEANS_ROWS, seed))
        self.max_cells = graph.on_main(self._count_distinct_rows)

    def find_best(self) -> _Attempt:
        num_cells = min(self.max_cells, FIRST_CELLS)
        best = self.try_cells(num_cells, None)
        while 2 * num_cells <= min(self.max_cells, MAX_COMMUNITIES):
            num_communities = best.community_of_cell.max() + 1
            if num_communities <= 0.75 * num_cells:  # So many were joined that the cells suffice.
                break
            num_cells *= 2
            finer = self.try_cells(num_cells, None)
            if finer.modularity < best.modularity + min(MIN_GAIN, (1 - best.modularity) / 8):
                break
            best = finer
        return best

    def try_cells(self, num_cells: int, num_communities: int | None) -> _Attempt:
        """Cut the nodes into cells, and join those: into so many, or while that gains."""
        graph = self.graph
        centres = graph.on_main(lambda: self._kmeans_centres(min(num_cells, self.max_cells)))
        cell_of_node = graph.all_values(_nearest_centres([graph.local(self.z)], centres))
        weights = weights_between(graph, cell_of_node, len(centres))
        group_of_cell = graph.on_main(lambda: _join_cells(weights, num_communities))

        sizes = np.bincount(group_of_cell[cell_of_node], minlength=len(centres))
        rank_by_size = np.argsort(np.argsort(-sizes, kind="stable"))
        members = _membership(group_of_cell, len(centres))
        score = graph.on_main(lambda: modularity(members.T @ weights @ members))
        return _Attempt(centres, rank_by_size[group_of_cell], score)

    def _count_distinct_rows(self) -> int:
        direction = np.random.default_rng(0).random(self.sample.shape[1])
        return len(np.unique((l2_normalise(self.sample) @ direction).round(5)))

    def _kmeans_centres(self, count: int) -> np.ndarray:
        rows = l2_normalise(self.sample)
        cell_of_row = kmeans(rows, count, self.seed)
        return np.array([rows[cell_of_row == cell].mean(axis=0) for cell in np.unique(cell_of_row)])


def weights_between(graph: HostGraph, groups: np.ndarray, num_groups: int) -> np.ndarray:
    """Return the total weight of the edges between each two groups of nodes: [groups, groups]."""
    members = _membership(groups, num_groups)
    local_members = members[graph.local_nodes].T.tocsr()
    return graph.total((local_members @ (graph.local_adjacency @ members)).toarray())


def modularity(weights: np.ndarray | sp.csr_array) -> float:
    """Return the share of the edges that lie within groups, less the share expected by chance.

    `weights` holds the total weight between each two groups.
    """
    total = weights.sum() or 1
    return float(weights.trace() / total - np.square(weights.sum(axis=1) / total).sum())


def modularity_of(adjacency: sp.csr_array, groups: np.ndarray) -> float:
    """Return the modularity of any number of groups, in a graph that is in memory whole."""
    members = _membership(groups, groups.max() + 1)
    return modularity(members.T @ adjacency @ members)


def _membership(groups: np.ndarray, num_groups: int) -> sp.csr_array:
    """Return a row for each member, with a 1 in its group's column."""
    count = len(groups)
    return sp.csr_array((np.ones(count), groups, np.arange(count + 1)), (count, num_groups))


def _nearest_centres(chunks: Iterable[NodeRows], centres: np.ndarray) -> np.ndarray:
    half_squared_norms = np.square(centres).sum(axis=1) / 2
    nearest = [np.empty(0, int)]
    for chunk in chunks:
        for rows in row_slices(chunk):
            closeness = l2_normalise(chunk[rows]) @ centres.T - half_squared_norms
            nearest.append(closeness.argmax(axis=1))
    return np.concatenate(nearest)


def _join_cells(weights: np.ndarray, num_communities: int | None) -> np.ndarray:
    """Return each cell's group, named by one of its cells.

    The two groups that gain most modularity for their size are joined, again and again: until
    `num_communities` are left or, without that, until no two gain.
    """
    shares = weights / (weights.sum() or 1)  # A row and a column for each group that is left.
    names = np.arange(len(shares))
    group_of_cell = np.arange(len(shares))
    while len(names) > (num_communities or 1):
        by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=1))
        gains = (shares - by_chance) / np.sqrt(by_chance + 1e-12)
        np.fill_diagonal(gains, -np.inf)
        kept, joined = np.unravel_index(gains.argmax(), gains.shape)
        if num_communities is None and gains[kept, joined] <= 0:
            break
        shares[kept] += shares[joined]
        shares[:, kept] += shares[:, joined]
        group_of_cell[group_of_cell == names[joined]] = names[kept]
        shares = np.delete(np.delete(shares, joined, axis=0), joined, axis=1)
        names = np.delete(names, joined)
    return group_of_cell
