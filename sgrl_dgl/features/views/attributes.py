"""The view of what a node's edges carry: amounts, signs, categories and times, in and out."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl.features.host_graph import FeatureReader, HostGraph
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.features.views.base import ColumnBlock, GraphView
from sgrl_dgl.matrices import FeatureMatrix, sample_indices
from sgrl_dgl.storage import State

SAMPLE_SIZE = 2**15
CHUNK_ROWS = 2**16


class AttributesView(GraphView):
    """It is the summaries of `edge_summaries.py`, preprocessed as features are.

    As a view of their own, they can't drown the features or the position.
    """

    name = "attributes"
    BLOCKS = (
        ColumnBlock(
            "attributes",
            share=3.5,
            weight=0.6,
            share_without_features=5,
            weight_without_features=0.6,
            min_width=4,
            max_width=32,
        ),
    )

    projection: PrincipalProjection

    def fit(self, graph: HostGraph, read_features: FeatureReader | None, seed: int) -> None:
        sample = graph.to_local(sample_indices(graph.num_nodes, SAMPLE_SIZE, seed))
        rows = graph.gather(_summaries(graph)[sample])

        def fit_projection() -> State:
            unlinked = HostGraph(sp.csr_array((rows.shape[0], rows.shape[0])))
            return PrincipalProjection.fit(rows, unlinked, self.width - 1, 0, seed).state_dict()

        self.load_state_dict(graph.on_main(fit_projection))

    def transform(self, graph: HostGraph, read_features: FeatureReader | None) -> list[Tensor]:
        return self.transform_nodes(graph, read_features, np.arange(graph.num_local))

    def transform_nodes(
        self, graph: HostGraph, read_features: FeatureReader | None, nodes: np.ndarray
    ) -> list[Tensor]:
        summaries = _summaries(graph)
        h = torch.zeros(len(nodes), self.width)
        for start in range(0, len(nodes), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            projected = self.projection.transform(summaries[nodes[rows]])
            h[rows, : projected.shape[1]] = torch.from_numpy(projected)
        return [h]

    def state_dict(self) -> State:
        return self.projection.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.projection = PrincipalProjection.from_state_dict(state)


def _summaries(graph: HostGraph) -> FeatureMatrix:
    """Return the local nodes' summaries. Holding edges out may leave no attribute that varies."""
    if graph.edge_summaries is None:
        return np.zeros((graph.num_local, 1))
    return graph.local(graph.edge_summaries)
