"""What a method sees in one step: the whole graph, or some nodes and a sample of their reach."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.nn import aggregation, encoders
from sgrl_dgl.nn.draws import generator
from sgrl_dgl.nn.features import ALL, AlteredFeatures, Features, FeatureTensor, Rows
from sgrl_dgl.nn.neighbourhood import Block, Neighbourhood
from sgrl_dgl.ops.plan import moved

View = tuple[list[Neighbourhood], Features]  # An encoder's arguments.


@dataclass(frozen=True)
class Batch:
    """Each stage's output nodes are the first of its input nodes, as in DGL's blocks."""

    features: Any  # `Features`; from `from_graph`, a tensor.
    layers: Any  # A `Neighbourhood` for each layer of the encoder; from `from_graph`, a DGL graph.
    topology: list[ops.Adjacency]  # One for each hop of TCM.
    nodes: Tensor  # The numbers of the output nodes.

    @classmethod
    def from_graph(
        cls,
        graph: Any,
        features: Tensor | FeatureMatrix,
        layers: int = 1,
        hops: int = 1,
        device: torch.device | str = "cpu",
    ) -> "Batch":
        """A whole graph with its preprocessed features. `.layers` and `.features` suit any DGL
        module, and a built-in encoder of `layers` layers."""
        like = torch.empty(0, dtype=torch.float32, device=device)
        whole = Neighbourhood(graphs.to_matrix(graph), like)
        if features.ndim != 2 or features.shape[0] != whole.matrix.shape[0]:
            raise InputError(
                f"expected a row of features for each of {whole.matrix.shape[0]} nodes, got shape "
                f"{list(features.shape)}"
            )
        batch = cls.of_whole(whole, Features.from_array(features, like), layers, hops)
        if aggregation.dgl_supports(like.device):
            batch = dataclasses.replace(batch, layers=encoders.dgl_graph_for(batch.layers))
        return dataclasses.replace(batch, features=FeatureTensor(batch.features, like))

    @classmethod
    def of_whole(cls, graph: Neighbourhood, x: Features, layers: int, hops: int) -> "Batch":
        nodes = torch.arange(x.shape[0], device=graph.like.device)
        return cls(x, [graph] * layers, [graph.a_hat for _ in range(hops)], nodes)

    def view(self, reach: int = 1) -> View:
        """Of the output nodes: each alone (0), the graph as it is (1), or with Â X for X (2)."""
        if reach == 0:
            return [layer.unlinked for layer in self.layers], self.features
        return self.layers, self.features if reach == 1 else self.layers[0].gcn @ self.features

    def thinned(self, drop_edges: float, drop_features: float) -> View:
        """Without some undirected edges, and with the same columns masked for every node."""
        graph = self.layers[0]
        edges = sp.triu(graph.matrix, format="csr")
        kept = torch.rand(edges.nnz, generator=generator()) >= drop_edges
        edges.data = edges.data * kept.numpy()
        keep = torch.rand(self.features.shape[1], generator=generator()) >= drop_features
        layers = [Neighbourhood(sp.csr_array(edges + edges.T), graph.like)] * len(self.layers)
        return layers, AlteredFeatures(self.features, keep=keep.to(graph.like))

    def shuffled(self) -> View:
        """Each node with the features of another."""
        order = torch.randperm(len(self.nodes), generator=generator()).to(self.nodes.device)
        return self.layers, AlteredFeatures(self.features, order)

    def some_outputs(self, count: int) -> Rows:
        """A random sample of the output nodes."""
        device = self.nodes.device
        return torch.randperm(len(self.nodes), device=device, generator=generator(device))[:count]

    def some_nodes(self, count: int) -> np.ndarray:
        """Output nodes drawn with replacement, in a time that does not depend on their number."""
        return torch.randint(len(self.nodes), (count,), generator=generator()).numpy()

    def with_walks(self, rows: np.ndarray, steps: int) -> Tensor:
        """These output nodes, and then the end of a random walk from each."""
        at = rows
        for hop in self._hops_back(steps):
            chances = torch.rand(len(at), dtype=torch.float64, generator=generator())
            at = hop.neighbours(at, chances.numpy())
        return moved(torch.from_numpy(np.concatenate([rows, at])), self.nodes.device)

    def _hops_back(self, steps: int) -> list[Neighbourhood]:
        return self.layers[:1] * steps

    def average(self, mean: Tensor) -> Tensor:
        """From a mean over the output nodes to the mean over those of every rank."""
        return mean


@dataclass(frozen=True)
class SampledBatch(Batch):
    blocks: list[Block]  # From the input to the output.
    x: FeatureMatrix  # The preprocessed features of the first block's inputs.
    share: float = 1  # Of the whole batch's output nodes, which the ranks divide among them.
    ranks: int = 1

    @classmethod
    def of_blocks(
        cls, blocks: list[Block], x: FeatureMatrix, outputs: np.ndarray, layers: int, hops: int
    ) -> "SampledBatch":
        """The encoder and TCM take the last `layers + hops` blocks."""
        taken = blocks[-(layers + hops) :]
        nodes = moved(torch.from_numpy(outputs.copy()), taken[0].like.device)
        topology = [block.a_hat for block in taken[layers:]]
        return cls(_inputs(taken[0], x), taken[:layers], topology, nodes, blocks, x)

    def view(self, reach: int = 1) -> View:
        """No hop follows, so the last blocks serve."""
        depth = len(self.layers)
        layers: list[Neighbourhood] = [*self.blocks[-depth:]]
        if reach == 2:
            return layers, self._smoothed
        layers = layers if reach == 1 else [layers[-1].unlinked] * depth
        return layers, _inputs(layers[0], self.x)

    @functools.cached_property
    def _smoothed(self) -> Any:
        before: Any = self.blocks[-len(self.layers) - 1]
        return before.gcn @ _inputs(before, self.x)

    def some_outputs(self, count: int) -> Rows:
        return ALL  # They are a sample already.

    def _hops_back(self, steps: int) -> list[Neighbourhood]:
        return [*self.blocks[::-1][:steps]]

    def average(self, mean: Tensor) -> Tensor:
        if self.ranks == 1:
            return mean
        part = mean * self.share
        whole = part.detach().clone()
        dist.all_reduce(whole)
        # The value is the whole batch's. The gradient is this rank's part of it, times the number
        # of ranks, by which DistributedDataParallel divides their sum.
        return whole + self.ranks * (part - part.detach())


def _inputs(graph: Neighbourhood, x: FeatureMatrix) -> Features:
    return Features.from_array(x[: graph.matrix.shape[1]], graph.like)
