"""Which nodes of a graph were in the training graph."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.matrices import NodeRows

MIN_SHARE_STILL_LINKED = 0.5
UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class KnownNodes:
    """The training graph's nodes.

    An equal id proves little, since two unrelated graphs may both count from 0. So each node keeps
    two of its neighbours as witnesses.
    """

    id_hashes: NodeRows  # [N] uint64
    witnesses: NodeRows  # [N, 2]: node numbers, or -1 if the node had no edge.

    @classmethod
    def fit(cls, graph: HostGraph) -> "KnownNodes":
        edges = graph.local_adjacency
        num_edges = np.diff(edges.indptr).astype(np.int64)
        linked = np.flatnonzero(num_edges)
        # The neighbours a third and two thirds of the way through each node's list.
        entries = edges.indptr[linked, None] + num_edges[linked, None] * [1, 2] // 3
        witnesses = np.full((graph.num_local, 2), UNKNOWN, np.int32)
        witnesses[linked] = edges.indices[entries]
        return cls(graph.from_local(_hash_ids(graph)), graph.from_local(witnesses))

    def had_edges(self, graph: HostGraph) -> bool:
        """Return whether the training graph had any edge."""
        return graph.any((graph.local(self.witnesses) >= 0).any())

    def find(self, graph: HostGraph) -> np.ndarray:
        """Return each local node's number in the training graph, or UNKNOWN.

        Nodes are matched by their ids or, if that finds none, by their row numbers.
        """
        hashes = graph.all_values(_hash_ids(graph))
        by_id = self._find_by_keys(graph, self.id_hashes[:], hashes)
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
        old_numbers = _positions(old_keys, new_keys)[graph.local_nodes]
        old_witnesses = self.witnesses[old_numbers.clip(0)]
        candidates = np.flatnonzero((old_numbers >= 0) & (old_witnesses[:, 0] >= 0))
        new_numbers = _positions(new_keys, old_keys)
        witnesses = new_numbers[old_witnesses[candidates]]  # [candidates, 2]

        is_here = witnesses >= 0
        is_linked = is_here & _has_edge(graph.local_adjacency, candidates, witnesses.clip(0))
        num_linked, num_here = graph.total([is_linked.sum(), is_here.sum()])
        matches = np.full(graph.num_local, UNKNOWN)
        if num_linked >= MIN_SHARE_STILL_LINKED * max(1, num_here):
            known = candidates[is_linked.any(axis=1) | ~is_here.any(axis=1)]
            matches[known] = old_numbers[known]
        return matches


def _hash_ids(graph: HostGraph) -> np.ndarray:
    """Hash the local nodes' ids. The id 7, the id "7" and row 7 (without ids) hash alike."""
    all_ids = range(graph.num_nodes) if graph.ids is None else graph.ids
    texts = np.fromiter(map(str, all_ids[graph.local_nodes]), object, graph.num_local)
    return pd.util.hash_array(texts, categorize=False)


def _positions(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the first position in `keys` of each wanted key, or UNKNOWN."""
    if np.array_equal(keys, wanted):
        return np.arange(len(keys))
    distinct, first_positions = np.unique(keys, return_index=True)
    matches = pd.Index(distinct).get_indexer(wanted)
    return np.where(matches >= 0, first_positions[matches], UNKNOWN)


def _has_edge(edges: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return whether `edges[rows[i], columns[i, j]]` is set, for each i and j."""
    if len(rows) == 0:
        return np.zeros(columns.shape, bool)
    return np.column_stack([edges[rows, column] != 0 for column in columns.T])
