"""The view of a node's surroundings in a graph of several relations, each of which counts alike.

Â gives each edge a say, so a paper's one venue drowns among its many terms. B gives each relation
a say instead. Two hops of it lead from an author, by papers, to venues and to other authors.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from sgrl_dgl import ops
from sgrl_dgl.features.hops import hops_into
from sgrl_dgl.features.host_graph import FeatureReader, HostGraph, ScaledEdges
from sgrl_dgl.features.views.base import ColumnBlock, GraphView
from sgrl_dgl.features.views.position import PositionView
from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.storage import State

NUM_HOPS = 2
FEATURES_SHARE = 0.2  # Of the columns, if there are features and positions.
FAR_SHARE = 0.25  # Of the columns for positions.
FEATURES_WEIGHT = 3  # Beside the near and the far position, each of length 1.
NUM_EVEN_AXES = 5
MIN_LENGTH = 1e-6
SAMPLE_SIZE = 2**14
CHUNK_ROWS = 2**16


class RelationsView(GraphView):
    """It is B² X, where X holds the leading columns of each node's position and features."""

    name = "relations"
    BLOCKS = (
        ColumnBlock(
            "relations",
            share=10.5,
            weight=2,
            share_without_features=16,
            weight_without_features=1.5,
            max_width=160,
        ),
    )

    position: PositionView | None = None
    axis_scales: np.ndarray  # A factor for each column of the positions.

    def connect(self, views: Sequence[GraphView]) -> None:
        self.position = next((view for view in views if isinstance(view, PositionView)), None)

    def fit(self, graph: HostGraph, read_features: FeatureReader | None, seed: int) -> None:
        """Shorten the positions' few longest axes, which may only tell the kinds apart."""
        self.axis_scales = np.empty(0, np.float32)
        if self.position is None:
            return
        sample = self.position.positions[sample_indices(graph.num_nodes, SAMPLE_SIZE, seed)]
        lengths = np.sqrt(np.square(sample, dtype=np.float64).mean(axis=0)).clip(MIN_LENGTH)
        scales = []
        for block in np.split(lengths, self.position.block_widths[:1]):
            if len(block):
                scales.append(np.minimum(1, np.sort(block)[-NUM_EVEN_AXES:][0] / block))
        self.axis_scales = np.concatenate(scales, dtype=np.float32)

    def transform(self, graph: HostGraph, read_features: FeatureReader | None) -> list[Tensor]:
        means = _relation_means(graph)
        hop = graph.product(ScaledEdges(means, np.ones(graph.num_local), np.ones(graph.num_nodes)))
        h = self._inputs(graph, read_features, None)
        for _ in range(NUM_HOPS):
            h = hop(h)
        return [h]

    def transform_nodes(
        self, graph: HostGraph, read_features: FeatureReader | None, nodes: np.ndarray
    ) -> list[Tensor]:
        hops = hops_into(graph, nodes, NUM_HOPS)
        means = _relation_means(graph)
        h = self._inputs(graph, read_features, hops[0].inputs)
        for hop in hops:
            h = ops.propagate(ops.Adjacency(means[hop.outputs][:, hop.inputs]), h)
        return [h]

    def _inputs(
        self, graph: HostGraph, read_features: FeatureReader | None, nodes: np.ndarray | None
    ) -> Tensor:
        """Return X for these nodes, or for all local ones. Columns that nothing fills are 0."""
        x = torch.zeros(graph.num_local if nodes is None else len(nodes), self.width)
        filled = 0
        if self.position is not None:
            width = self.width
            if read_features is not None:
                width -= int(FEATURES_SHARE * self.width)
            positions = self.position.before_last_hop(graph, read_features, nodes)
            positions *= torch.tensor(self.axis_scales)
            near, far = positions.split(self.position.block_widths, 1)
            far = far[:, : int(FAR_SHARE * width)]
            for block in near[:, : width - far.shape[1]], far:
                x[:, filled : filled + block.shape[1]] = F.normalize(block)
                filled += block.shape[1]
        if read_features is not None:
            if nodes is None:
                nodes = np.arange(graph.num_local)
            for start in range(0, len(nodes), CHUNK_ROWS):
                rows = slice(start, start + CHUNK_ROWS)
                directions = read_features(nodes[rows])[:, :-1]  # The last column is the constant.
                leading = torch.from_numpy(directions[:, : self.width - filled])
                x[rows, filled : filled + leading.shape[1]] = FEATURES_WEIGHT * leading
        return x

    def state_dict(self) -> State:
        return {"axis_scales": self.axis_scales}

    def load_state_dict(self, state: State) -> None:
        self.axis_scales = state["axis_scales"]


def _relation_means(graph: HostGraph) -> sp.csr_array:
    """Return the local rows of B. Holding edges out may leave a graph only one relation."""
    if graph.relation_means is not None:
        return graph.local(graph.relation_means)
    degrees = graph.degrees[graph.local_nodes]
    return sp.diags_array(1 / np.where(degrees > 0, degrees, 1)) @ graph.local_adjacency
