"""SGRL's equations (He et al., NeurIPS 2024) as differentiable functions.

Where an op takes `adj` and `hops`, `adj` is one matrix to apply `hops` times, or a list of `hops`
blocks, first hop first. A block's output nodes are the first of its input nodes, as in DGL.
"""

from collections.abc import Callable, Sequence
from numbers import Integral

import torch
from torch import Tensor

from sgrl_dgl.ops import registered
from sgrl_dgl.ops.adjacency import Adjacency
from sgrl_dgl.ops.plan import identity_plan
from sgrl_dgl.ops.torch_kernels import wide

Hops = Adjacency | Sequence[Adjacency]
Average = Callable[[Tensor], Tensor]


def propagate(adj: Hops, h: Tensor, hops: int = 1) -> Tensor:
    """Â^k h"""
    h = _matrix("h", h)
    return registered.propagate(h, _plans(adj, h, hops, residual=False), False)


def tcm(adj: Hops, h: Tensor, hops: int = 1) -> Tensor:
    """The topology-based constraint, Â^k h + h."""
    h = _matrix("h", h)
    return registered.propagate(h, _plans(adj, h, hops, residual=True), True)


def scattering_loss(h: Tensor) -> Tensor:
    """-mean |u_i - c|², with u_i = h_i / max(|h_i|, 1e-12) and c their mean.

    A row whose norm is at most 1e-12 gets no gradient.
    """
    h = _matrix("h", h)
    return _loss(registered.unit_sums(h), h)


def tcm_scatter(
    adj: Hops,
    h_online: Tensor,
    h_target: Tensor | None = None,
    hops: int = 1,
    *,
    average: Average | None = None,
) -> tuple[Tensor, Tensor]:
    """`tcm(adj, h_online, hops)` and `scattering_loss(h_target)`, in one sweep over the rows.

    `h_target` may have its own number of rows. Without it, the loss is that of the first result.
    Where ranks share a batch, `average` turns a mean over these rows into the mean over them all.
    """
    h_online = _matrix("h_online", h_online)
    if h_target is not None:
        h_target = _matrix("h_target", h_target)
        _check_alike(h_online, h_target)
    plans = _plans(adj, h_online, hops, residual=True)
    h_topology, sums = registered.tcm_scatter(h_online, h_target, plans)
    return h_topology, _loss(sums, h_topology if h_target is None else h_target, average)


def _loss(sums: Tensor, h: Tensor, average: Average | None = None) -> Tensor:
    """|c|² - mean |u_i|², from the unit sums of h."""
    if h.shape[0] == 0:
        raise ValueError("the scattering loss is a mean over rows, but the matrix has none")
    means = sums / h.shape[0] if average is None else average(sums / h.shape[0])
    centre = means[:-1]
    return (centre.dot(centre) - means[-1]).to(wide(h.dtype))


def _matrix(name: str, h: Tensor) -> Tensor:
    if not isinstance(h, Tensor) or h.layout != torch.strided:
        got = h.layout if isinstance(h, Tensor) else type(h).__name__
        raise TypeError(f"{name} must be a dense torch tensor, got {got}")
    if h.dim() != 2:
        raise ValueError(f"{name} must have shape [nodes, width], got {list(h.shape)}")
    if h.dtype in (torch.float32, torch.float64):
        return h
    if h.dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(
            f"{name} must be a float of 16, 32 or 64 bits, got {h.dtype}; call .float()"
        )
    return h.float() if torch.is_autocast_enabled(h.device.type) else h


def _check_alike(h_online: Tensor, h_target: Tensor) -> None:
    if h_target.dtype != h_online.dtype:
        raise TypeError(f"h_online is {h_online.dtype}, but h_target is {h_target.dtype}")
    if h_target.device != h_online.device:
        raise ValueError(f"h_online is on {h_online.device}, but h_target on {h_target.device}")
    if h_target.shape[1] != h_online.shape[1]:
        raise ValueError(f"h_online has width {h_online.shape[1]}, h_target {h_target.shape[1]}")


def _plans(adj: Hops, h: Tensor, hops: int, residual: bool) -> list[Tensor]:
    if isinstance(hops, bool) or not isinstance(hops, int | Integral):
        raise TypeError(f"hops must be an integer, got {hops!r}")
    if hops < 0:
        raise ValueError(f"hops must be 0 or more, got {hops}")
    if isinstance(adj, Adjacency):
        blocks = [adj] * max(hops, 1)  # With no hops it is still checked against h.
    elif isinstance(adj, list | tuple) and all(isinstance(block, Adjacency) for block in adj):
        blocks = list(adj)
        if len(blocks) != hops:
            raise ValueError(f"expected a block for each of {hops} hops, got {len(blocks)}")
    else:
        raise TypeError(
            f"adj must be an Adjacency or a list of them, got {type(adj).__name__}; "
            "make one with Adjacency.from_graph"
        )

    rows = h.shape[0]
    for block in blocks:
        if block.device != h.device:
            raise ValueError(f"adj is on {block.device}, h on {h.device}; call adj.to(h.device)")
        if block.shape[1] != rows:
            raise ValueError(f"an adjacency of shape {block.shape} can't multiply {rows} rows")
        rows = block.shape[0]
    if hops == 0:
        return [*identity_plan(h.shape[0], h.device)] * 2
    if residual and rows > h.shape[0]:
        raise ValueError(f"the residual needs a row of h for each of {rows} rows, got {h.shape[0]}")
    return [tensor for block in blocks for tensor in block._tensors()]
