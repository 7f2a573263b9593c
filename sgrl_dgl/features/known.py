"""Which nodes of a graph were in the training graph."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.shares import Share, joined, own, share_of

LEAST_CONFIRMED = 0.5


@dataclass(frozen=True, eq=False)
class KnownNodes:
    """An id proves little, since two graphs may both count from 0. So each node has witnesses."""

    keys: np.ndarray  # [N] uint64: a hash of each id.
    witnesses: np.ndarray  # [N, 2]: two of each node's neighbours, or -1 if it had none.

    @staticmethod
    def of(inputs: Inputs) -> "KnownNodes":
        a, share = own(inputs.matrix), share_of(inputs.matrix)
        counts, witnesses = np.diff(a.indptr), np.full((a.shape[0], 2), -1, np.int32)
        linked = np.flatnonzero(counts)
        entries = a.indptr[linked, None] + counts[linked, None].astype(np.int64) * [1, 2] // 3
        witnesses[linked] = a.indices[entries]
        return KnownNodes(share.spread(_keys(inputs, share)), share.spread(witnesses))

    def find(self, inputs: Inputs) -> np.ndarray:
        """For each of this rank's nodes, its number in the training graph, or -1: by id, or
        failing that by row."""
        a, share = inputs.matrix, share_of(inputs.matrix)
        found = self._confirmed(a, joined(self.keys), share.joined(_keys(inputs, share)))
        if share.ranks.largest((found >= 0).any()):
            return found
        return self._confirmed(a, np.arange(len(self.keys)), np.arange(a.shape[0]))

    def _confirmed(self, a: sp.csr_array, old_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """A node is known if it had edges, and is still linked to a witness or has none here.

        No node is known unless LEAST_CONFIRMED of the witnesses that are here are still linked.
        """
        share = share_of(a)
        before = _places(old_keys, keys)[share.mine]
        now = np.append(_places(keys, old_keys), -1)  # The last is where -1 leads.
        witnesses = self.witnesses[before.clip(0)]
        nodes = np.flatnonzero((before >= 0) & (witnesses[:, 0] >= 0))
        witnesses = now[witnesses[nodes]]
        here = witnesses >= 0
        linked = here & _linked(own(a), nodes, witnesses.clip(0))
        found = np.full(share.size, -1)
        confirmed, present = share.ranks.total([linked.sum(), here.sum()])
        if confirmed >= LEAST_CONFIRMED * max(1, present):
            known = nodes[linked.any(axis=1) | ~here.any(axis=1)]
            found[known] = before[known]
        return found


def _keys(inputs: Inputs, share: Share) -> np.ndarray:
    """The id 7, the id "7" and row 7 of a graph without ids are one node."""
    ids = (range(inputs.sizes[0]) if inputs.ids is None else inputs.ids)[share.mine]
    return pd.util.hash_array(np.fromiter(map(str, ids), object, len(ids)), categorize=False)


def _places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if np.array_equal(keys, wanted):
        return np.arange(len(keys))
    distinct, first = np.unique(keys, return_index=True)
    return np.append(first, -1)[pd.Index(distinct).get_indexer(wanted)]


def _linked(a: sp.csr_array, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
    if not len(nodes):
        return np.zeros(others.shape, bool)
    return np.column_stack([a[nodes, column] != 0 for column in others.T])
