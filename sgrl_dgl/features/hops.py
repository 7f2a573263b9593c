"""The part of a graph that a few nodes' rows depend on. It needs a graph that is not sharded."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from torch import Tensor

from sgrl_dgl import ops
from sgrl_dgl.features.host_graph import AggregationKind, HostGraph


class Hop:
    """All edges into some distinct nodes, the outputs. They are also the first of its inputs."""

    def __init__(self, graph: HostGraph, outputs: np.ndarray) -> None:
        self.graph = graph
        self.outputs = outputs
        self.edges = graph.local_adjacency[outputs]  # [outputs, N]
        self.inputs = pd.unique(np.concatenate([outputs, self.edges.indices]))

    def matrix(self, kind: AggregationKind) -> ops.Adjacency:
        """Return the outputs' rows of the whole graph's aggregation: [outputs, inputs]."""
        edges, row_scale, column_scale = self.graph.aggregation_matrix(kind, self.outputs)
        position = np.empty(self.graph.num_nodes, np.int32)
        position[self.inputs] = np.arange(len(self.inputs))
        shape = len(self.outputs), len(self.inputs)
        block = sp.csr_array((edges.data, position[edges.indices], edges.indptr), shape)
        block = block.sorted_indices()
        return ops.Adjacency.for_one_product(block, row_scale, column_scale[self.inputs])

    def propagate(self, h: Tensor) -> Tensor:
        """Return the outputs' rows of Â h, from the inputs' rows of h."""
        return ops.propagate(self.matrix("gcn"), h)


def hops_into(graph: HostGraph, nodes: np.ndarray, count: int) -> list[Hop]:
    """Return so many hops that end in these distinct nodes, from the furthest to the last."""
    hops: list[Hop] = []
    for _ in range(count):
        hops.insert(0, Hop(graph, nodes))
        nodes = hops[0].inputs
    return hops
