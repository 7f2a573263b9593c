"""The encoders f_θ and f_φ. Ours and a user's are all called as `encoder(graph, features)`."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sgrl_dgl import graphs
from sgrl_dgl.errors import InputError
from sgrl_dgl.nn import aggregation
from sgrl_dgl.nn.draws import generator, glorot
from sgrl_dgl.nn.features import ALL, Features, FeatureTensor, Rows
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops import dense

EncoderFactory = Callable[[int, int], nn.Module]
_prepared: weakref.WeakKeyDictionary[Any, list[Neighbourhood]] = weakref.WeakKeyDictionary()


def dgl_graph_for(layers: list[Neighbourhood]) -> Any:
    """The graph with its loops, which `Encoder` knows again and so need not convert."""
    graph = aggregation.graph_like(layers[0].looped[0], layers[0].like)
    _prepared[graph] = layers
    return graph


class BatchNorm(nn.BatchNorm1d):
    """Row-normalised features vary so little that torch's ε of 1e-5 would outweigh them, and so,
    for a hundred steps, would the running variance's start at 1."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-9)

    def forward(self, h: Tensor) -> Tensor:
        assert self.running_var is not None
        assert self.num_batches_tracked is not None
        if self.training:
            self.running_var.data.mul_(self.num_batches_tracked > 0)
        return super().forward(h)


class GCNLayer(nn.Module):
    """PReLU(Â X W + b), after Kipf and Welling, ICLR 2017."""

    def __init__(self, in_dim: int, out_dim: int, batch_norm: bool) -> None:
        super().__init__()
        self.norm = BatchNorm(out_dim) if batch_norm else nn.Identity()
        self.weight = glorot(in_dim, out_dim)
        self.bias = nn.Parameter(torch.zeros(out_dim))
        self.slope = nn.Parameter(torch.tensor([0.25]))

    def forward(self, graph: Neighbourhood, x: Features, rows: Rows = ALL) -> Tensor:
        return self.activate((graph.gcn @ x)[rows] @ self.weight)

    def activate(self, h: Tensor) -> Tensor:
        return dense.bias_prelu(self.norm(h), self.bias, self.slope)


class SAGELayer(GCNLayer):
    """PReLU(mean of the neighbours' X W + X W_self + b), after Hamilton et al., NeurIPS 2017."""

    def __init__(self, in_dim: int, out_dim: int, batch_norm: bool) -> None:
        super().__init__(in_dim, out_dim, batch_norm)
        self.self_weight = glorot(in_dim, out_dim)

    def forward(self, graph: Neighbourhood, x: Features, rows: Rows = ALL) -> Tensor:
        neighbours = (graph.mean @ x)[rows] @ self.weight
        return self.activate(neighbours + (x[rows] @ self.self_weight)[: len(neighbours)])


LAYERS: dict[str, type[GCNLayer]] = {"gcn": GCNLayer, "sage": SAGELayer}


class Encoder(nn.Module):
    """Layers of one kind, "gcn" or "sage", all `hidden_dim` wide."""

    def __init__(
        self,
        in_dim: int,
        hidden_dim: int,
        layers: int = 1,
        kind: str = "gcn",
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        widths = [in_dim] + [hidden_dim] * (layers - 1)
        self.layers = nn.ModuleList(LAYERS[kind](width, hidden_dim, batch_norm) for width in widths)

    def forward(self, graph: Any, features: Features | Tensor, rows: Rows = ALL) -> Tensor:
        """Takes a DGL graph and a tensor, or their prepared forms."""
        x = features.features if isinstance(features, FeatureTensor) else features
        x = Features(x) if isinstance(x, Tensor) else x
        hops = graph if isinstance(graph, list) else _prepared.get(graph)
        if hops is None:
            like = next(self.parameters()).detach()
            hops = [Neighbourhood(graphs.to_matrix(graph), like)] * len(self.layers)
        *early, (last, last_hop) = zip(self.layers, hops, strict=True)
        for layer, hop in early:
            x = Features(layer(hop, x))
        return last(last_hop, x, rows)

    @torch.no_grad()
    def orthogonalise(self) -> None:
        """Redraws the weights at the same size, so that they preserve angles."""
        for weight in self.parameters():
            if weight.dim() == 2:
                gain = float(weight.norm()) / min(weight.shape) ** 0.5
                nn.init.orthogonal_(weight, gain, generator())


class NodeEncoder(nn.Module):
    """Two layers of LayerNorm(PReLU(X W + b)) on each node alone."""

    def __init__(self, in_dim: int, width: int) -> None:
        super().__init__()
        self.first, self.second = (GCNLayer(each, width, False) for each in (in_dim, width))
        for layer in self.first, self.second:  # The norm undoes this, so it learns twice as fast.
            layer.weight.data /= 2

    def forward(self, h: Tensor) -> Tensor:
        for layer in self.first, self.second:
            h = layer.activate(Features(h) @ layer.weight)
            h = F.layer_norm(h, h.shape[1:])
        return h


class OwnEncoder(nn.Module):
    """The module of a user's `factory(in_dim, hidden_dim)`, held to its contract."""

    def __init__(self, factory: EncoderFactory, in_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.module, self.hidden_dim = factory(in_dim, hidden_dim), hidden_dim
        if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
            raise InputError(
                f"the encoder factory must return a torch module with parameters, got "
                f"{type(self.module).__name__}"
            )

    def forward(self, hops: list[Neighbourhood], x: Features, rows: Rows = ALL) -> Tensor:
        graph = hops[0].dgl_graph
        with graph.local_scope():
            h = self.module(graph, x.tensor)
        got = list(h.shape) if isinstance(h, Tensor) else type(h).__name__
        if got != (shape := [graph.num_nodes(), self.hidden_dim]):
            raise InputError(f"the encoder must return a tensor of shape {shape}, got {got}")
        return dense.working(h[rows])
