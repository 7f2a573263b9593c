"""A model's graph views, side by side."""

import numpy as np
import torch

from sgrl_dgl import storage
from sgrl_dgl.features.host_graph import FeatureReader, HostGraph
from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.features.views.base import GraphView
from sgrl_dgl.ops import dense

MIN_NORM = 1e-6  # A shorter row is only rounding, and becomes zero.
ALWAYS_STORED = "position", "role"  # The file lists these as null if they have no columns.


class GraphViewStack:
    """Fits, applies and stores several graph views. Those without columns take no part."""

    def __init__(self, views: list[GraphView]) -> None:
        self.views = [view for view in views if view.width > 0]
        for view in self.views:
            view.connect(self.views)

    @property
    def width(self) -> int:
        return sum(view.width for view in self.views)

    def adapt(self, preprocessor: Preprocessor) -> None:
        for view in self.views:
            view.adapt(preprocessor)

    def fit(self, graph: HostGraph, read_features: FeatureReader | None, seed: int) -> None:
        for view in self.views:
            view.fit(graph, read_features, seed)

    def transform(
        self, graph: HostGraph, read_features: FeatureReader | None, nodes: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the views' columns, with each block scaled to its weight.

        They are those of the local nodes, or of some distinct `nodes` of an unsharded graph.
        """
        scaled_blocks = []
        for view in self.views:
            if nodes is None:
                blocks = view.transform(graph, read_features)
            else:
                blocks = view.transform_nodes(graph, read_features, nodes)
            for block, weight in zip(blocks, view.block_weights, strict=True):
                norms = block.norm(dim=1, keepdim=True)
                scaled_blocks.append(block.mul_(torch.where(norms > MIN_NORM, weight / norms, 0)))
        width = sum(block.shape[1] for block in scaled_blocks)
        rows = dense.empty(scaled_blocks[0], len(scaled_blocks[0]), width)
        return torch.cat(scaled_blocks, 1, out=rows).numpy()

    def state_dict(self) -> storage.State:
        """Return the views' JSON values under "structure", and each array as "VIEW.NAME"."""
        records: dict[str, object] = dict.fromkeys(ALWAYS_STORED)
        weights = [weight for view in self.views for weight in view.block_weights]
        state: storage.State = {"structure.weights": np.array(weights, np.float64)}
        for view in self.views:
            record, arrays = storage.split_state(view.state_dict())
            records[view.name] = record | {"kind": view.name}
            state |= storage.add_prefix(view.name, arrays)
        return state | {"structure": records | {"kind": "structure"}}

    def load_state_dict(self, state: storage.State) -> None:
        weights = iter(state["structure.weights"].tolist())
        for view in self.views:
            view.block_weights = [next(weights) for _ in view.BLOCKS]
            view.load_state_dict(
                state["structure"][view.name] | storage.strip_prefix(view.name, state)
            )
