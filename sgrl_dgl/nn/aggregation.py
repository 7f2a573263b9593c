"""Sums over neighbours: DGL's message passing, or our kernel where DGL can't run."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from sgrl_dgl import _dgl, graphs, ops
from sgrl_dgl.ops import dense

MIN_TILE = 64


@functools.cache
def dgl_supports(device: torch.device) -> bool:
    """PyPI's DGL runs on the CPU only, and has no wheels for Python 3.13 or later."""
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
    """h ↦ matrix · h, where None is the identity."""

    def __init__(self, matrix: ops.Adjacency | None) -> None:
        self.matrix = matrix

    def __call__(self, h: Tensor, first: ops.Adjacency | None = None) -> Tensor:
        """Aggregates h, or the product `first · h`."""
        h = h if first is None else ops.propagate(first, h)
        return h if self.matrix is None else ops.propagate(self.matrix, h)


class DglAggregation:
    """h ↦ diag(dst_scale) · (matrix + diag(loops)) · diag(src_scale) · h

    The scales and the loops go on the nodes, since `copy_u` is ten times as fast as `u_mul_e`. The
    scales also widen 16-bit rows, which DGL can't sum on a CPU.
    """

    def __init__(
        self,
        matrix: sp.csr_array,
        dst_scale: np.ndarray,
        src_scale: np.ndarray,
        like: Tensor,
        loops: np.ndarray | None = None,
    ) -> None:
        self.matrix, self.like, self.graph = matrix, like, graph_like(matrix, like)
        self.dst_scale = torch.from_numpy(dst_scale).to(like)[:, None]
        self.src_scale = torch.from_numpy(src_scale).to(like)[:, None]
        self.loops = None if loops is None else torch.from_numpy(loops).to(like)[:, None]

    @functools.cached_property
    def reverse(self) -> Any:
        turned = self.matrix.T.tocsr()
        symmetric = self.matrix.shape == turned.shape and (self.matrix != turned).nnz == 0
        return self.graph if symmetric else graph_like(turned, self.like)

    def _sum(self, graph: Any, h: Tensor) -> Tensor:
        out = _pass_messages(graph, h)
        if self.loops is not None:
            out[: len(self.loops)].addcmul_(h[: len(self.loops)], self.loops)
        return out

    def __call__(self, h: Tensor, first: ops.Adjacency | None = None) -> Tensor:
        """Aggregates h, or the product `first · h`, which is then never held whole."""

        def forward(tile: Tensor, out: Tensor) -> None:
            if first is None:
                tile = tile * self.src_scale
            else:
                tile = ops.propagate(first, tile).to(self.like).mul_(self.src_scale)
            torch.mul(self._sum(self.graph, tile), self.dst_scale, out=out)

        def backward(tile: Tensor, out: Tensor) -> None:
            tile = self._sum(self.reverse, tile * self.dst_scale)
            if first is None:
                torch.mul(tile, self.src_scale, out=out)
            else:
                out.copy_(ops.propagate(first.transpose(), tile.mul_(self.src_scale).to(out.dtype)))

        return _TiledLinearMap.apply(h, len(self.dst_scale), len(self.src_scale), forward, backward)


Aggregation = KernelAggregation | DglAggregation


def graph_like(matrix: sp.csr_array, like: Tensor) -> Any:
    """The matrix as a graph on `like`'s device, with any weights in its type."""
    graph = graphs.to_graph(matrix)
    if graphs.WEIGHT in graph.edata:
        graph.edata[graphs.WEIGHT] = graph.edata[graphs.WEIGHT].to(like.dtype)
    return graph.to(like.device)


def _pass_messages(graph: Any, h: Tensor) -> Tensor:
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


class _TiledLinearMap(torch.autograd.Function):
    """A linear map of rows and its transpose, applied to a few columns at a time on a CPU.

    A tile stays in cache from one step of the map to the next, and DGL's outputs stay small
    enough for the allocator to reuse.
    """

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, rows: int, nodes: int, forward: Callable, backward: Callable
    ) -> Tensor:
        tile = max(1, dense.CHUNK_ELEMENTS // max(nodes, 1) // MIN_TILE) * MIN_TILE
        ctx.tile = tile if h.device.type == "cpu" else h.shape[1]
        ctx.rows, ctx.transposed = len(h), backward
        return _by_tiles(forward, h, rows, ctx.tile)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        return _by_tiles(ctx.transposed, grad, ctx.rows, ctx.tile), None, None, None, None


def _by_tiles(apply: Callable, h: Tensor, rows: int, tile: int) -> Tensor:
    out = dense.empty(h, rows, h.shape[1])
    for source, target in zip(h.detach().split(tile, 1), out.split(tile, 1), strict=True):
        apply(source, target)
    return out
