"""Remembers each node's community, and passes it on to the new nodes of a later graph."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.views.ids import UNKNOWN, first_positions, hash_ids
from sgrl_dgl.matrices import NodeRows, sample_indices
from sgrl_dgl.storage import State
from sgrl_dgl.tasks.probe import l2_normalise

SAMPLE_SIZE = 2048
# Equal ids are the same nodes if they keep this share of their closeness to their communities.
MIN_CLOSENESS_SHARE = 0.5
CLOSENESS_TOLERANCE = 1e-4
MAX_HOPS = 50  # A community is passed on over so many new nodes.


@dataclass(frozen=True, eq=False)
class Members:
    """The community of each node of the graph in which they were found. It holds no edge."""

    id_hashes: np.ndarray  # [N] uint64
    community: np.ndarray  # [N]
    closeness: float  # The nodes' own `_closeness`.

    @classmethod
    def fit(
        cls, community: np.ndarray, z: NodeRows, graph: HostGraph, centres: np.ndarray
    ) -> "Members":
        """Remember the communities. `centres` has the mean unit embedding of the first few."""
        return cls(hash_ids(graph), community, _closeness(community, z, graph, centres) or 0)

    def assign(self, z: NodeRows, graph: HostGraph, centres: np.ndarray) -> np.ndarray:
        """Return every node's community, or UNKNOWN if no known node lies within MAX_HOPS.

        A known node keeps its community, and a new one joins that of most of its neighbours.
        """
        community = self._recognise(z, graph, centres)
        for _ in range(MAX_HOPS):
            voted = graph.all_values(_vote(community, graph))
            if np.array_equal(voted, community):
                break
            community = voted
        return community

    def _recognise(self, z: NodeRows, graph: HostGraph, centres: np.ndarray) -> np.ndarray:
        """Return the stored community of each node, matched by id or else by row, or UNKNOWN.

        Another graph may have the same ids, as when both count from 0. Its nodes then lie no closer
        to their supposed communities than to others, and none is taken as known.
        """
        old_numbers = first_positions(self.id_hashes, hash_ids(graph))
        if (old_numbers < 0).all() and graph.ids is None:
            old_numbers = np.arange(graph.num_nodes)
            old_numbers[len(self.community) :] = UNKNOWN
        community = np.where(old_numbers >= 0, self.community[old_numbers], UNKNOWN)

        closeness = _closeness(community, z, graph, centres)
        least = self.closeness - (1 - MIN_CLOSENESS_SHARE) * abs(self.closeness)
        if closeness is not None and closeness < least - CLOSENESS_TOLERANCE:
            community[:] = UNKNOWN
        return community

    def state_dict(self) -> State:
        return {
            "keys": self.id_hashes,
            "of_nodes": self.community.astype(np.int32),
            "closeness": self.closeness,
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "Members":
        return cls(state["keys"], state["of_nodes"].astype(int), state["closeness"])


def _closeness(
    community: np.ndarray, z: NodeRows, graph: HostGraph, centres: np.ndarray
) -> float | None:
    """Return how much closer nodes lie to their own centres than to those of random nodes.

    Return None if no node's community has a centre.
    """
    nodes = np.flatnonzero((community >= 0) & (community < len(centres)))
    if not len(nodes):
        return None
    nodes = nodes[sample_indices(len(nodes), SAMPLE_SIZE)]
    rows = graph.fetch(z, nodes)

    def measure() -> float:
        own = centres[community[nodes]]
        return float(np.einsum("ij,ij->i", l2_normalise(rows), own - own.mean(axis=0)).mean())

    return graph.on_main(measure)


def _vote(community: np.ndarray, graph: HostGraph) -> np.ndarray:
    """Return the local nodes' communities. An unknown node's edges vote by their weights."""
    voted = community[graph.local_nodes].copy()
    unknown = np.flatnonzero(voted < 0)
    edges = graph.local_adjacency[unknown].tocoo()
    choices = community[edges.col]
    counts = choices >= 0
    if counts.any():
        voters, rows = np.unique(edges.row[counts], return_inverse=True)
        votes = sp.csr_array((edges.data[counts], (rows, choices[counts])))
        voted[unknown[voters]] = votes.argmax(axis=1)
    return voted
