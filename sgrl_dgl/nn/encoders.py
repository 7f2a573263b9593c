"""The encoders f_θ and f_φ. Ours and a user's are all called as `encoder(graph, features)`.

The names of the modules' parameters and buffers are the keys in stored models.
"""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sgrl_dgl import graphs
from sgrl_dgl.errors import InputError
from sgrl_dgl.nn import aggregation
from sgrl_dgl.nn.features import ALL, Features, FeatureTensor, Rows
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.nn.seeding import generator, glorot
from sgrl_dgl.ops import dense

if TYPE_CHECKING:
    from dgl import DGLGraph

EncoderFactory = Callable[[int, int], nn.Module]  # Takes (in_dim, hidden_dim).

# The neighbourhoods behind each graph that `dgl_graph_for` has returned, while that graph lives.
_neighbourhoods_of_graph: "weakref.WeakKeyDictionary[DGLGraph, list[Neighbourhood]]" = (
    weakref.WeakKeyDictionary()
)


def dgl_graph_for(layers: list[Neighbourhood]) -> "DGLGraph":
    """Return the layers' graph, with its loops, as a DGL graph that any module can use.

    An `Encoder` recognises this graph, and takes `layers` instead of converting it back.
    """
    with_loops = layers[0].looped[0]
    graph = aggregation.to_dgl_graph(with_loops, layers[0].like)
    _neighbourhoods_of_graph[graph] = layers
    return graph


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation for activations of very small variance.

    Row-normalised features vary so little that torch's ε of 1e-5 would outweigh them. So would the
    running variance's initial value of 1, for a hundred steps. Here ε is 1e-9, and the first
    training step clears that value.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-9)

    def forward(self, h: Tensor) -> Tensor:
        assert self.running_var is not None
        assert self.num_batches_tracked is not None
        if self.training:
            # This zeroes it on the first step. An `if` on the count would wait for a GPU.
            self.running_var.data.mul_(self.num_batches_tracked > 0)
        return super().forward(h)


class GCNLayer(nn.Module):
    """Computes PReLU(Â X W + b), after Kipf and Welling, ICLR 2017."""

    def __init__(self, in_dim: int, out_dim: int, batch_norm: bool) -> None:
        super().__init__()
        self.norm = BatchNorm(out_dim) if batch_norm else nn.Identity()
        self.weight = glorot(in_dim, out_dim)
        self.bias = nn.Parameter(torch.zeros(out_dim))
        self.slope = nn.Parameter(torch.tensor([0.25]))

    def forward(self, graph: Neighbourhood, x: Features, rows: Rows = ALL) -> Tensor:
        """Return the output for the nodes in `rows`. `features.py` explains these products."""
        return self.activate((graph.gcn @ x)[rows] @ self.weight)

    def activate(self, h: Tensor) -> Tensor:
        """Apply the batch norm if there is one, then the bias, and then PReLU."""
        return dense.bias_prelu(self.norm(h), self.bias, self.slope)


class SAGELayer(GCNLayer):
    """Computes PReLU(neighbours' mean X W + X W_self + b), after Hamilton et al., NeurIPS 2017."""

    def __init__(self, in_dim: int, out_dim: int, batch_norm: bool) -> None:
        super().__init__(in_dim, out_dim, batch_norm)
        self.self_weight = glorot(in_dim, out_dim)

    def forward(self, graph: Neighbourhood, x: Features, rows: Rows = ALL) -> Tensor:
        """Return the output for the nodes in `rows`."""
        from_neighbours = (graph.mean @ x)[rows] @ self.weight
        from_self = x[rows] @ self.self_weight
        # A sampled block has fewer output nodes than input nodes, and they come first.
        return self.activate(from_neighbours + from_self[: len(from_neighbours)])


LAYERS: dict[str, type[GCNLayer]] = {"gcn": GCNLayer, "sage": SAGELayer}


class Encoder(nn.Module):
    """A graph neural network that turns node features into node vectors: SGRL's f_θ or f_φ.

    Call it as `encoder(graph, features)`. It takes any DGL graph and tensor, and is fastest on a
    `Batch`'s `.layers` and `.features`, which are prepared only once. It returns a tensor of shape
    [nodes, hidden_dim], and has first derivatives only.

    Parameters
    ----------
    in_dim : int
        The number of feature columns.
    hidden_dim : int
        The width of every layer's output.
    layers : int, default 1
        The number of layers. A `Batch` must be made with the same `layers`.
    kind : {"gcn", "sage"}, default "gcn"
        A "gcn" layer is PReLU(Â X W + b). A "sage" layer takes the mean over a node's neighbours
        instead of Â, and has a second weight matrix for the node itself.
    batch_norm : bool, default False
        Whether each layer applies batch normalisation before its bias and activation.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> import torch
    >>> from sgrl_dgl.nn import Batch, Encoder
    >>> path = sp.csr_array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> batch = Batch.from_graph(path, torch.randn(3, 5), layers=2)
    >>> encoder = Encoder(in_dim=5, hidden_dim=16, layers=2)
    >>> encoder(batch.layers, batch.features).shape
    torch.Size([3, 16])
    """

    def __init__(
        self,
        in_dim: int,
        hidden_dim: int,
        layers: int = 1,
        kind: str = "gcn",
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        layer_type = LAYERS[kind]
        self.layers = nn.ModuleList([layer_type(in_dim, hidden_dim, batch_norm)])
        for _ in range(layers - 1):
            self.layers.append(layer_type(hidden_dim, hidden_dim, batch_norm))

    def forward(
        self,
        graph: "DGLGraph | list[Neighbourhood]",
        features: Features | Tensor,
        rows: Rows = ALL,
    ) -> Tensor:
        """Encode the nodes of a graph.

        Parameters
        ----------
        graph : dgl.DGLGraph
            Any DGL graph, or a `Batch`'s `.layers`.
        features : torch.Tensor of shape [nodes, in_dim]
            A row for each node, or a `Batch`'s `.features`.
        rows : torch.Tensor of integers, optional
            The nodes whose vectors are wanted. By default all of them are.

        Returns
        -------
        torch.Tensor of shape [wanted nodes, hidden_dim]
            The last layer's output.
        """
        x = _as_features(features)
        stages = list(zip(self.layers, self._neighbourhoods(graph), strict=True))
        for layer, neighbourhood in stages[:-1]:
            x = Features(layer(neighbourhood, x))
        last_layer, last_neighbourhood = stages[-1]
        return last_layer(last_neighbourhood, x, rows)

    def _neighbourhoods(self, graph: "DGLGraph | list[Neighbourhood]") -> list[Neighbourhood]:
        """Return the neighbourhood of each layer, converting the graph only if that is needed."""
        if isinstance(graph, list):
            return graph
        prepared = _neighbourhoods_of_graph.get(graph)
        if prepared is not None:
            return prepared
        like = next(self.parameters()).detach()
        return [Neighbourhood(graphs.to_matrix(graph), like)] * len(self.layers)

    @torch.no_grad()
    def orthogonalise(self) -> None:
        """Redraw each weight matrix as an orthogonal one of the same norm, to preserve angles."""
        for weight in self.parameters():
            if weight.dim() == 2:
                gain = float(weight.norm()) / min(weight.shape) ** 0.5
                nn.init.orthogonal_(weight, gain, generator())


def _as_features(features: Features | Tensor) -> Features:
    """Unwrap a `FeatureTensor`, and wrap any other tensor."""
    if isinstance(features, FeatureTensor):
        return features.features
    if isinstance(features, Tensor):
        return Features(features)
    return features


class NodeEncoder(nn.Module):
    """Applies two layers of LayerNorm(PReLU(X W + b)) to each node alone, without the graph."""

    def __init__(self, in_dim: int, hidden_width: int, width: int) -> None:
        super().__init__()
        self.first = GCNLayer(in_dim, hidden_width, batch_norm=False)
        self.second = GCNLayer(hidden_width, width, batch_norm=False)
        # The layer norm undoes this scale, so halved weights learn twice as fast.
        for layer in (self.first, self.second):
            layer.weight.data /= 2

    def forward(self, h: Tensor) -> Tensor:
        """Map [nodes, in_dim] to [nodes, width]."""
        for layer in (self.first, self.second):
            h = layer.activate(dense.linear(h, layer.weight.T))
            if h.shape[1] > 1:  # The norm would make a single column zero.
                h = F.layer_norm(h, h.shape[1:])
        return h


class UserEncoder(nn.Module):
    """Wraps the module from a user's `factory(in_dim, hidden_dim)`, and checks its contract."""

    def __init__(self, factory: EncoderFactory, in_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.module = factory(in_dim, hidden_dim)
        self.hidden_dim = hidden_dim
        if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
            raise InputError(
                f"the encoder factory must return a torch module with parameters, got "
                f"{type(self.module).__name__}"
            )

    def forward(self, layers: list[Neighbourhood], x: Features, rows: Rows = ALL) -> Tensor:
        """Call the module on a DGL graph and a dense tensor, and return its output for `rows`."""
        graph = layers[0].dgl_graph
        with graph.local_scope():
            h = self.module(graph, x.tensor)

        shape = [graph.num_nodes(), self.hidden_dim]
        requirement = f"the encoder must return a tensor of shape {shape}"
        if not isinstance(h, Tensor):
            raise InputError(f"{requirement}, got {type(h).__name__}")
        if list(h.shape) != shape:
            raise InputError(f"{requirement}, got {list(h.shape)}")
        return dense.to_working_dtype(h[rows])
