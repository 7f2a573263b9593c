"""The view of where a node lies in its graph: in its near circle, and in its far region."""

import math

import numpy as np
import torch
from torch import Tensor

from sgrl_dgl.errors import InputError
from sgrl_dgl.features.host_graph import FeatureReader, HostGraph, ScaledEdges
from sgrl_dgl.features.views.base import ColumnBlock, GraphView
from sgrl_dgl.features.views.diffusion import Diffusion
from sgrl_dgl.features.views.known_nodes import KnownNodes
from sgrl_dgl.matrices import NodeRows, sample_indices
from sgrl_dgl.messages import note
from sgrl_dgl.ops import dense
from sgrl_dgl.storage import State

SAMPLE_SIZE = 2**14  # Nodes enough for a covariance.
CHUNK_ROWS = 2**14
MAX_HOPS = 10  # A new node further than this from every known one is placed by its features.


class PositionView(GraphView):
    """It stores each training node's position before the last hop.

    `transform` takes that hop on the graph at hand, so a vector follows changes around its node.
    """

    name = "position"
    BLOCKS = (
        ColumnBlock(
            "near", share=10, weight=0.55, share_without_features=12, weight_without_features=1
        ),
        ColumnBlock(
            "far", share=5, weight=0.4, share_without_features=7, weight_without_features=0.9
        ),
    )
    PER_NODE_ARRAYS = "places", "keys", "witnesses"

    known_nodes: KnownNodes
    positions: NodeRows  # [training nodes, width] float16
    from_features: np.ndarray  # [F, width]: predicts a position. Without features, F is 0.

    def fit(self, graph: HostGraph, read_features: FeatureReader | None, seed: int) -> None:
        linked_nodes = np.flatnonzero(graph.degrees)
        if len(linked_nodes):
            sample = linked_nodes[sample_indices(len(linked_nodes), SAMPLE_SIZE, seed)]
            sample = graph.to_local(sample)
            near_width, far_width = self.block_widths
            positions = Diffusion(graph, sample).positions(near_width, far_width, seed).numpy()
        else:
            sample = graph.to_local(np.array([0]))
            positions = np.zeros((graph.num_local, self.width), np.float16)
        self.positions = graph.from_local(positions)
        self.known_nodes = KnownNodes.fit(graph)

        self.from_features = np.zeros((0, self.width), np.float32)
        if read_features is not None:
            x = graph.gather(read_features(sample).astype(np.float32, copy=False))
            y = graph.gather(positions[sample].astype(np.float32))
            self.from_features = graph.on_main(lambda: _ridge_regression(x, y))

    def transform(self, graph: HostGraph, read_features: FeatureReader | None) -> list[Tensor]:
        """A known node starts from its stored position. A new one starts among its neighbours or,
        failing that, where its features suggest."""
        old_numbers = self.known_nodes.find(graph)
        h = self._stored_positions(graph, old_numbers)
        unplaced = _place_among_neighbours(graph, h, np.flatnonzero(old_numbers < 0))

        if graph.total(len(unplaced)) == graph.num_nodes and self.known_nodes.had_edges(graph):
            if read_features is None:
                raise InputError(
                    "the model was fitted without features, so it embeds only graphs that share "
                    "nodes and edges with its own, under the same ids; fit a new model on this one"
                )
            note("this graph is unrelated to the training graph: all its nodes count as new")
        if read_features is not None and len(unplaced):
            for nodes in np.array_split(unplaced, math.ceil(len(unplaced) / CHUNK_ROWS)):
                h[nodes] = torch.from_numpy(read_features(nodes) @ self.from_features).float()
        return list(graph.propagate(h).split(self.block_widths, dim=1))

    def _stored_positions(self, graph: HostGraph, old_numbers: np.ndarray) -> Tensor:
        """Return the local nodes' stored positions in float32, with zeros for unknown nodes."""
        h = dense.empty(torch.empty(0), graph.num_local, self.width)
        start = 0
        while graph.any(start < graph.num_local):  # Every process must fetch as many times.
            rows = slice(start, start + CHUNK_ROWS)
            h[rows] = torch.from_numpy(self.positions[old_numbers[rows].clip(0)])
            start += CHUNK_ROWS
        h.numpy()[old_numbers < 0] = 0
        return h

    def state_dict(self) -> State:
        return {
            "near": self.block_widths[0],
            "places": self.positions,
            "keys": self.known_nodes.id_hashes,
            "witnesses": self.known_nodes.witnesses,
            "from_features": self.from_features,
        }

    def load_state_dict(self, state: State) -> None:
        self.positions = state["places"]
        self.block_widths = [state["near"], self.positions.shape[1] - state["near"]]
        self.known_nodes = KnownNodes(state["keys"], state["witnesses"])
        self.from_features = state["from_features"]


def _ridge_regression(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    num_rows, width = x.shape
    penalty = 1 + 0.1 * num_rows / width
    return np.linalg.solve(x.T @ x + penalty * np.eye(width), x.T @ y).astype(np.float32)


def _place_among_neighbours(graph: HostGraph, h: Tensor, unplaced: np.ndarray) -> np.ndarray:
    """Give each unplaced node the mean of its placed neighbours' rows of h, one hop at a time.

    The unplaced nodes' rows must be zero. Return the nodes that no hop reached.
    """
    is_placed = np.ones(graph.num_local, np.float32)
    is_placed[unplaced] = 0
    for _ in range(MAX_HOPS):
        edges = graph.local_adjacency[unplaced]
        weight_to_placed = edges @ graph.all_values(is_placed)
        is_reached = weight_to_placed > 0
        if not graph.any(is_reached.any()):
            break
        row_scale = 1 / weight_to_placed[is_reached]
        averaging = ScaledEdges(edges[is_reached], row_scale, np.ones(graph.num_nodes))
        reached = unplaced[is_reached]
        h[reached] = graph.product(averaging)(h)
        is_placed[reached] = 1
        unplaced = unplaced[~is_reached]
    return unplaced
