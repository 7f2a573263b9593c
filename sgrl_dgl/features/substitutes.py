"""What a model reads in place of features, if its graph has none."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs, ops
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.matrices import NodeRows, fingerprint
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
    """Unit rows that span the graph's leading eigenvectors. They mean nothing on another graph."""

    KIND: ClassVar[str] = "spectral"

    graph_fingerprint: str
    features: NodeRows

    @classmethod
    def fit(cls, graph: HostGraph, seed: int) -> "SpectralFeatures":
        adjacency = graph.gather(graph.local_adjacency)
        features = graph.from_main(lambda: _spectral_rows(adjacency, seed))
        return cls(graph.on_main(lambda: fingerprint(adjacency)), features)

    def moved_to(self, graph: HostGraph) -> "SpectralFeatures":
        """Return the same features for the same nodes, in a graph with more of their edges."""
        return SpectralFeatures(fingerprint(graph.adjacency), self.features)

    def check_graph(self, graph: HostGraph) -> None:
        """Raise unless this is the graph that the features belong to."""
        if fingerprint(graph.adjacency) != self.graph_fingerprint:
            raise InputError(
                "the model was fitted without features, on its graph's own spectral ones, so it "
                "embeds only that graph, without features; fit a new model on this one"
            )

    def state_dict(self) -> State:
        return {"kind": self.KIND, "graph": self.graph_fingerprint, "features": self.features}

    @classmethod
    def from_state_dict(cls, state: State) -> "SpectralFeatures":
        return cls(state["graph"], state["features"])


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
