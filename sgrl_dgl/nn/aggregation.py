"""Sums over neighbours, by DGL's message passing or, where DGL can't run, by our kernel.

An aggregation stands for a constant sparse matrix, such as Â. `aggregation(h)` multiplies a tensor
by it. `aggregation @ features` is defined in `features.py`.
"""

import functools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from sgrl_dgl import _dgl, graphs, ops
from sgrl_dgl.ops import dense
from sgrl_dgl.ops.autograd_context import AutogradContext

if TYPE_CHECKING:
    from dgl import DGLGraph

MIN_TILE = 64  # A tile is a range of columns. Its width is a multiple of this.
MIN_HUGE_NODES = 2**18  # No tile of so many rows stays in a cache, so narrower ones save memory.

# Takes (tile, out), and writes a linear map of the tile's rows into `out`.
TileMap = Callable[[Tensor, Tensor], None]


@functools.cache
def dgl_supports(device: torch.device) -> bool:
    """Return whether DGL is installed and can run on the device.

    PyPI's DGL runs on the CPU only, and has no wheels for Python 3.13 or later.
    """
    if not _dgl.installed():
        warnings.warn("DGL is not installed, so the encoders use our kernel", stacklevel=1)
        return False
    dgl = _dgl.load("message passing")
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:
        return False
    return True


class KernelAggregation:
    """Multiplies by a matrix with our kernel. A matrix of None stands for the identity."""

    def __init__(self, matrix: ops.Adjacency | None) -> None:
        self.matrix = matrix

    def __call__(self, h: Tensor, sparse_factor: ops.Adjacency | None = None) -> Tensor:
        """Aggregate h, or the product `sparse_factor · h`."""
        if sparse_factor is not None:
            h = ops.propagate(sparse_factor, h)
        if self.matrix is None:
            return h
        return ops.propagate(self.matrix, h)


class DglAggregation:
    """Multiplies by diag(dst_scale) · (matrix + diag(loops)) · diag(src_scale) with DGL.

    The scales and the loops go on the nodes rather than the edges, since `copy_u` is ten times as
    fast as `u_mul_e`. The scales take `like`'s dtype and device, so they also widen 16-bit rows,
    which DGL can't sum on a CPU.
    """

    def __init__(
        self,
        matrix: sp.csr_array,
        dst_scale: np.ndarray,
        src_scale: np.ndarray,
        like: Tensor,
        loops: np.ndarray | None = None,
    ) -> None:
        self.matrix = matrix  # [output nodes, input nodes]
        self.like = like
        self.graph = to_dgl_graph(matrix, like)
        self.dst_scale = _as_column(dst_scale, like)
        self.src_scale = _as_column(src_scale, like)
        self.loops = None if loops is None else _as_column(loops, like)

    @functools.cached_property
    def reverse_graph(self) -> "DGLGraph":
        """The graph with its edges reversed, for the backward pass."""
        transposed = self.matrix.T.tocsr()
        if self.matrix.shape == transposed.shape and (self.matrix != transposed).nnz == 0:
            return self.graph
        return to_dgl_graph(transposed, self.like)

    def __call__(self, h: Tensor, sparse_factor: ops.Adjacency | None = None) -> Tensor:
        """Aggregate h, or the product `sparse_factor · h`, which is then never held whole."""
        forward_map = functools.partial(self._forward_tile, sparse_factor)
        backward_map = functools.partial(self._backward_tile, sparse_factor)
        output_nodes = len(self.dst_scale)
        return _TiledLinearMap.apply(
            h, output_nodes, self._tile_width(h), forward_map, backward_map
        )

    def _tile_width(self, h: Tensor) -> int:
        """Return how many columns to take at a time: a chunk's worth on a CPU, and all on a GPU."""
        if h.device.type != "cpu":
            return h.shape[1]
        input_nodes = len(self.src_scale)
        max_width = dense.CHUNK_ELEMENTS // max(input_nodes, 1)
        if input_nodes >= MIN_HUGE_NODES:
            return MIN_TILE // 2
        return max(1, max_width // MIN_TILE) * MIN_TILE

    def _forward_tile(self, sparse_factor: ops.Adjacency | None, tile: Tensor, out: Tensor) -> None:
        """Write the aggregation of some columns into `out`."""
        if sparse_factor is None:
            scaled = tile * self.src_scale
        else:
            scaled = ops.propagate(sparse_factor, tile).to(self.like).mul_(self.src_scale)
        torch.mul(self._sum_with_loops(self.graph, scaled), self.dst_scale, out=out)

    def _backward_tile(
        self, sparse_factor: ops.Adjacency | None, grad: Tensor, out: Tensor
    ) -> None:
        """Apply the transpose of `_forward_tile` to some columns of the gradient."""
        sums = self._sum_with_loops(self.reverse_graph, grad * self.dst_scale)
        if sparse_factor is None:
            torch.mul(sums, self.src_scale, out=out)
        else:
            scaled = sums.mul_(self.src_scale).to(out.dtype)
            out.copy_(ops.propagate(sparse_factor.transpose(), scaled))

    def _sum_with_loops(self, graph: "DGLGraph", h: Tensor) -> Tensor:
        """Return (graph + diag(loops)) · h."""
        out = _sum_neighbours(graph, h)
        if self.loops is not None:
            looped_nodes = len(self.loops)
            out[:looped_nodes].addcmul_(h[:looped_nodes], self.loops)
        return out


Aggregation = KernelAggregation | DglAggregation


def to_dgl_graph(matrix: sp.csr_array, like: Tensor) -> "DGLGraph":
    """Return the matrix as a DGL graph on `like`'s device, with any weights in `like`'s dtype."""
    graph = graphs.to_graph(matrix)
    if graphs.WEIGHT in graph.edata:
        graph.edata[graphs.WEIGHT] = graph.edata[graphs.WEIGHT].to(like.dtype)
    return graph.to(like.device)


def _as_column(values: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(values).to(like)[:, None]


def _sum_neighbours(graph: "DGLGraph", h: Tensor) -> Tensor:
    """Return, for each destination node, the weighted sum of its sources' rows."""
    if graph.num_edges() == 0:
        return h.new_zeros(graph.num_dst_nodes(), h.shape[1])
    function = _dgl.load("message passing").function
    if graphs.WEIGHT in graph.edata:
        message = function.u_mul_e("h", graphs.WEIGHT, "message")
    else:
        message = function.copy_u("h", "message")
    with graph.local_scope():
        graph.srcdata["h"] = h.contiguous()
        graph.update_all(message, function.sum("message", "sum"))
        return graph.dstdata["sum"]


class _TileContext(AutogradContext, Protocol):
    """What `_TiledLinearMap` keeps for its backward pass."""

    input_rows: int
    tile_width: int
    backward_map: TileMap


class _TiledLinearMap(torch.autograd.Function):
    """Applies a linear map of rows, and backward its transpose, to a few columns at a time.

    On a CPU a tile stays in cache from one step of the map to the next, and DGL's outputs stay
    small enough for the allocator to reuse.
    """

    @staticmethod
    def forward(
        ctx: _TileContext,
        h: Tensor,
        output_rows: int,
        tile_width: int,
        forward_map: TileMap,
        backward_map: TileMap,
    ) -> Tensor:
        ctx.input_rows = len(h)
        ctx.tile_width = tile_width
        ctx.backward_map = backward_map
        return _map_tiles(forward_map, h, output_rows, tile_width)

    @staticmethod
    @once_differentiable
    def backward(ctx: _TileContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_h = _map_tiles(ctx.backward_map, grad, ctx.input_rows, ctx.tile_width)
        return grad_h, None, None, None, None


def _map_tiles(tile_map: TileMap, h: Tensor, output_rows: int, tile_width: int) -> Tensor:
    """Return the map of h, filled in one tile at a time."""
    out = dense.empty(h, output_rows, h.shape[1])
    input_tiles = h.detach().split(tile_width, dim=1)
    output_tiles = out.split(tile_width, dim=1)
    for input_tile, output_tile in zip(input_tiles, output_tiles, strict=True):
        tile_map(input_tile, output_tile)
    return out
