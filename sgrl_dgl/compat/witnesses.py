"""How format 2 recognised the training graph's nodes: by two neighbours that it kept of each."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import storage
from sgrl_dgl.features.host_graph import FeatureReader, HostGraph
from sgrl_dgl.features.views.ids import UNKNOWN, first_positions, hash_ids
from sgrl_dgl.features.views.known_nodes import NodeFinder
from sgrl_dgl.features.views.position import PositionView
from sgrl_dgl.features.views.sameness import Coordinates
from sgrl_dgl.features.views.stack import GraphViewStack

MIN_SHARE_STILL_LINKED = 0.5


def load_graph_views(stack: GraphViewStack, state: storage.State) -> None:
    """Give the views their state from a stored model of any format."""
    for i, view in enumerate(stack.views):
        if isinstance(view, PositionView) and "position.witnesses" in state:
            stack.views[i] = _WitnessedPositionView(view.block_widths, view.block_weights)
    stack.load_state_dict(state)


class _WitnessedPositionView(PositionView):
    def _read_known_nodes(self, state: storage.State) -> NodeFinder:
        return _WitnessedNodes(state["keys"], state["witnesses"])


@dataclass(frozen=True, eq=False)
class _WitnessedNodes:
    id_hashes: np.ndarray  # [N] uint64
    witnesses: np.ndarray  # [N, 2]: node numbers, or -1 if the node had no edge.

    @property
    def is_placed(self) -> np.ndarray:
        return self.witnesses[:, 0] >= 0

    def state_dict(self) -> storage.State:
        return {"keys": self.id_hashes, "witnesses": self.witnesses}

    def find(
        self, graph: HostGraph, coordinates: Coordinates, read_features: FeatureReader | None
    ) -> np.ndarray:
        """Match nodes by their ids or, if that finds none, by their row numbers."""
        by_id = self._find_by_keys(graph, self.id_hashes, hash_ids(graph))
        if graph.any((by_id >= 0).any()):
            return by_id
        return self._find_by_keys(graph, np.arange(len(self.id_hashes)), np.arange(graph.num_nodes))

    def _find_by_keys(
        self, graph: HostGraph, old_keys: np.ndarray, new_keys: np.ndarray
    ) -> np.ndarray:
        """Match nodes with equal keys, and keep the matches that the witnesses confirm.

        A node is known if it had edges, and is still linked to a witness or has none in this graph.
        No node is known if too few of all the witnesses that are here are still linked.
        """
        old_numbers = first_positions(old_keys, new_keys)[graph.local_nodes]
        old_witnesses = self.witnesses[old_numbers.clip(0)]
        candidates = np.flatnonzero((old_numbers >= 0) & (old_witnesses[:, 0] >= 0))
        new_numbers = first_positions(new_keys, old_keys)
        witnesses = new_numbers[old_witnesses[candidates]]  # [candidates, 2]

        is_here = witnesses >= 0
        is_linked = is_here & _has_edge(graph.local_adjacency, candidates, witnesses.clip(0))
        num_linked, num_here = graph.total([is_linked.sum(), is_here.sum()])
        matches = np.full(graph.num_local, UNKNOWN)
        if num_linked >= MIN_SHARE_STILL_LINKED * max(1, num_here):
            known = candidates[is_linked.any(axis=1) | ~is_here.any(axis=1)]
            matches[known] = old_numbers[known]
        return matches


def _has_edge(edges: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return whether `edges[rows[i], columns[i, j]]` is set, for each i and j."""
    if len(rows) == 0:
        return np.zeros(columns.shape, bool)
    return np.column_stack([edges[rows, column] != 0 for column in columns.T])
