"""What a model reads in place of features, if its graph has none."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F

from sgrl_dgl import graphs, ops
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.views import placement
from sgrl_dgl.features.views.known_nodes import KnownNodes
from sgrl_dgl.features.views.sameness import Coordinates
from sgrl_dgl.matrices import NodeRows
from sgrl_dgl.storage import State

SUBSTITUTE_WIDTH = 128  # The most columns that stand in for features.
QR_ROUNDS = 6
HOPS_PER_ROUND = 5


@dataclass(frozen=True, eq=False)
class ViewFeatures:
    """The encoders read the first `width` columns of the model's graph views. It is for `fast`."""

    KIND: ClassVar[str] = "no_features"  # Its name in stored models.

    width: int

    def state_dict(self) -> State:
        return {"kind": self.KIND, "width": self.width}

    @classmethod
    def from_state_dict(cls, state: State) -> "ViewFeatures":
        return cls(state["width"])


@dataclass(frozen=True, eq=False)
class SpectralFeatures:
    """Unit rows that span the graph's leading eigenvectors. They mean nothing for other nodes."""

    KIND: ClassVar[str] = "spectral"

    features: NodeRows
    known_nodes: KnownNodes | None = None  # None if they are only ever asked for their own graph.

    @classmethod
    def fit(cls, graph: HostGraph, seed: int) -> "SpectralFeatures":
        adjacency = graph.gather(graph.local_adjacency)
        features = graph.from_main(lambda: _spectral_rows(adjacency, seed))
        is_placed = np.ones(graph.num_nodes, bool)
        return cls(features, KnownNodes.fit(graph, is_placed, _coordinates(features), None))

    def transform(self, graph: HostGraph) -> NodeRows:
        """Return a graph's features. A new node's point the mean way of its neighbours'."""
        old_numbers = self.find_known(graph)
        rows = placement.place(graph, self.features, old_numbers).rows
        is_new = torch.from_numpy(old_numbers < 0)
        rows[is_new] = F.normalize(rows[is_new])
        return graph.from_local(rows.numpy())

    def find_known(self, graph: HostGraph) -> np.ndarray:
        """Return each local node's number in the training graph, or -1. Raise if none has one."""
        if self.known_nodes is None:
            return np.arange(graph.num_nodes)[graph.local_nodes]
        old_numbers = self.known_nodes.find(graph, _coordinates(self.features), None)
        if not graph.any((old_numbers >= 0).any()):
            raise placement.unrelated_graph_error()
        return old_numbers

    def state_dict(self) -> State:
        state: State = {"kind": self.KIND, "features": self.features}
        if self.known_nodes is not None:
            state |= self.known_nodes.state_dict()
        return state

    @classmethod
    def from_state_dict(cls, state: State) -> "SpectralFeatures":
        return cls(state["features"], KnownNodes.from_state_dict(state))


def _coordinates(features: NodeRows) -> Coordinates:
    return Coordinates(features, block_starts=(0,))


def _spectral_rows(adjacency: sp.csr_array, seed: int) -> np.ndarray:
    """Run subspace iteration, with the mean degree added to every degree (Qin and Rohe, 2013).

    Without that, each component has an eigenvalue of 1, and many small ones would use up the width.
    What is left of the random start still gives each of them a direction of its own.
    """
    num_nodes = adjacency.shape[0]
    degrees = adjacency.sum(axis=1)
    scale = (degrees + (degrees.mean() or 1)) ** -0.5
    matrix = ops.Adjacency(graphs.scale_rows_and_columns(adjacency, scale, scale))
    width = max(min(SUBSTITUTE_WIDTH, num_nodes // 4), min(num_nodes, 2))
    x = torch.from_numpy(np.random.default_rng(seed).standard_normal((num_nodes, width)))
    for _ in range(QR_ROUNDS):
        x, _ = torch.linalg.qr(x)
        for _ in range(HOPS_PER_ROUND):
            x = ops.tcm(matrix, x)  # Adding x makes the most negative eigenvalues the weakest.
    return (x / x.norm(dim=1, keepdim=True)).float().numpy()
