"""SGRL's equations (He et al., NeurIPS 2024) as differentiable functions.

They take floats of 16, 32 or 64 bits, and add up 16-bit ones in float32. Under autocast they
compute in float32. They work under `torch.compile(fullgraph=True)` and, slowly, under
`torch.func`. On a native backend, the results are the same bits for every thread count.
"""

from collections.abc import Callable, Sequence
from numbers import Integral

import torch
from torch import Tensor

from sgrl_dgl.ops import registered
from sgrl_dgl.ops.adjacency import Adjacency
from sgrl_dgl.ops.plan import identity_plan
from sgrl_dgl.ops.torch_kernels import compute_dtype

Hops = Adjacency | Sequence[Adjacency]  # One matrix for every hop, or a block for each.
Average = Callable[[Tensor], Tensor]  # From one rank's mean to the mean over all ranks.


def propagate(adj: Hops, h: Tensor, hops: int = 1) -> Tensor:
    """Multiply node vectors by a sparse matrix `hops` times: Â^k h.

    Parameters
    ----------
    adj : Adjacency or list of Adjacency
        The matrix Â, on the device of `h`. It may instead be a list of `hops` rectangular blocks,
        first hop first.
    h : torch.Tensor of shape [nodes, width]
        A row for each node, as floats of 16, 32 or 64 bits.
    hops : int, default 1
        The power k. With 0, the result equals `h`.

    Returns
    -------
    torch.Tensor of shape [rows of the last matrix, width]
        The product, differentiable with respect to `h`. It has the dtype of `h`, except that
        16-bit floats become float32 under autocast.

    Examples
    --------
    With one edge between two nodes, Â averages them:

    >>> import scipy.sparse as sp
    >>> import torch
    >>> from sgrl_dgl import ops
    >>> adj = ops.Adjacency.from_graph(sp.csr_array([[0, 1], [1, 0]]))
    >>> ops.propagate(adj, torch.tensor([[1.0], [4.0]]))
    tensor([[2.5000],
            [2.5000]])
    """
    h = _check_matrix("h", h)
    plans = _plan_tensors(adj, h, hops, residual=False)
    return registered.propagate(h, plans, False)


def tcm(adj: Hops, h: Tensor, hops: int = 1) -> Tensor:
    """Apply the topology-based constraint mechanism (TCM): Â^k h + h.

    Parameters
    ----------
    adj : Adjacency or list of Adjacency
        The matrix Â, on the device of `h`. It may instead be a list of `hops` rectangular blocks,
        first hop first. A block's output nodes must be the first of its input nodes, as in DGL,
        since the first rows of `h` are the ones added.
    h : torch.Tensor of shape [nodes, width]
        A row for each node, as floats of 16, 32 or 64 bits.
    hops : int, default 1
        The power k. With 0, the result is `2 * h`.

    Returns
    -------
    torch.Tensor of shape [rows of the last matrix, width]
        The sum, differentiable with respect to `h`. It has the dtype of `h`, except that 16-bit
        floats become float32 under autocast.

    Examples
    --------
    With one edge between two nodes, each node gains their average:

    >>> import scipy.sparse as sp
    >>> import torch
    >>> from sgrl_dgl import ops
    >>> adj = ops.Adjacency.from_graph(sp.csr_array([[0, 1], [1, 0]]))
    >>> ops.tcm(adj, torch.tensor([[1.0], [4.0]]))
    tensor([[3.5000],
            [6.5000]])
    """
    h = _check_matrix("h", h)
    plans = _plan_tensors(adj, h, hops, residual=True)
    return registered.propagate(h, plans, True)


def scattering_loss(h: Tensor) -> Tensor:
    """Return the negated mean squared distance of the unit rows of `h` from their centre.

    That is -mean |u_i - c|², where u_i = h_i / max(|h_i|, 1e-12) and c is the mean of the u_i.
    Minimising it spreads the rows over the unit sphere.

    Parameters
    ----------
    h : torch.Tensor of shape [nodes, width]
        At least one row, as floats of 16, 32 or 64 bits. A row whose norm is at most 1e-12 gets
        no gradient.

    Returns
    -------
    torch.Tensor
        A scalar from -1, for rows that balance each other, to 0, for rows that all point one way.
        It is float64 if `h` is, and otherwise float32.

    Examples
    --------
    >>> import torch
    >>> from sgrl_dgl import ops
    >>> ops.scattering_loss(torch.tensor([[2.0, 0.0], [0.0, 4.0]]))
    tensor(-0.5000)
    """
    h = _check_matrix("h", h)
    return _loss_from_unit_sums(registered.unit_sums(h), h)


def tcm_scatter(
    adj: Hops,
    h_online: Tensor,
    h_target: Tensor | None = None,
    hops: int = 1,
    *,
    average: Average | None = None,
) -> tuple[Tensor, Tensor]:
    """Compute `tcm(adj, h_online, hops)` and `scattering_loss(h_target)` in one pass over the rows.

    Parameters
    ----------
    adj : Adjacency or list of Adjacency
        The matrix Â, on the device of `h_online`. It may instead be a list of `hops` rectangular
        blocks, first hop first. A block's output nodes must be the first of its input nodes, as
        in DGL.
    h_online : torch.Tensor of shape [nodes, width]
        The online encoder's output, as floats of 16, 32 or 64 bits.
    h_target : torch.Tensor of shape [any number of rows, width], optional
        The target encoder's output, with the dtype and device of `h_online`. Without it, the loss
        is that of `h_topology`.
    hops : int, default 1
        The power k of Â.
    average : callable, optional
        For ranks that share a batch. It takes a tensor of means over this rank's rows, and must
        return the means over the rows of all ranks.

    Returns
    -------
    h_topology : torch.Tensor of shape [rows of the last matrix, width]
        Â^k h_online + h_online.
    loss : torch.Tensor
        The scattering loss, a scalar. It is float64 if the inputs are, and otherwise float32.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> import torch
    >>> from sgrl_dgl import ops
    >>> adj = ops.Adjacency.from_graph(sp.csr_array([[0, 1], [1, 0]]))
    >>> h_online = torch.tensor([[1.0, 0.0], [4.0, 1.0]])
    >>> h_target = torch.tensor([[2.0, 0.0], [0.0, 4.0]], requires_grad=True)
    >>> h_topology, loss = ops.tcm_scatter(adj, h_online, h_target)
    >>> h_topology.detach()
    tensor([[3.5000, 0.5000],
            [6.5000, 1.5000]])
    >>> loss.item()
    -0.5
    >>> loss.backward()
    >>> h_target.grad.shape
    torch.Size([2, 2])
    """
    h_online = _check_matrix("h_online", h_online)
    if h_target is not None:
        h_target = _check_matrix("h_target", h_target)
        _check_compatible(h_online, h_target)
    plans = _plan_tensors(adj, h_online, hops, residual=True)
    h_topology, sums = registered.tcm_scatter(h_online, h_target, plans)
    scattered = h_topology if h_target is None else h_target
    return h_topology, _loss_from_unit_sums(sums, scattered, average)


def _loss_from_unit_sums(sums: Tensor, h: Tensor, average: Average | None = None) -> Tensor:
    """Return the scattering loss of h, |c|² - mean |u_i|², from its sums [Σ u_i, Σ |u_i|²]."""
    if h.shape[0] == 0:
        raise ValueError("the scattering loss is a mean over rows, but the matrix has none")
    means = sums / h.shape[0]
    if average is not None:
        means = average(means)
    centre = means[:-1]
    return (centre.dot(centre) - means[-1]).to(compute_dtype(h.dtype))


def _check_matrix(name: str, h: object) -> Tensor:
    """Return h if it is a dense matrix of floats. Under autocast, 16-bit ones become float32."""
    if not isinstance(h, Tensor):
        raise TypeError(f"{name} must be a dense torch tensor, got {type(h).__name__}")
    if h.layout != torch.strided:
        raise TypeError(f"{name} must be a dense torch tensor, got {h.layout}")
    if h.dim() != 2:
        raise ValueError(f"{name} must have shape [nodes, width], got {list(h.shape)}")
    if h.dtype in (torch.float32, torch.float64):
        return h
    if h.dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(
            f"{name} must be a float of 16, 32 or 64 bits, got {h.dtype}; call .float()"
        )
    if torch.is_autocast_enabled(h.device.type):
        return h.float()
    return h


def _check_compatible(h_online: Tensor, h_target: Tensor) -> None:
    """Raise unless both matrices have the same dtype, device and width."""
    if h_target.dtype != h_online.dtype:
        raise TypeError(f"h_online is {h_online.dtype}, but h_target is {h_target.dtype}")
    if h_target.device != h_online.device:
        raise ValueError(f"h_online is on {h_online.device}, but h_target on {h_target.device}")
    if h_target.shape[1] != h_online.shape[1]:
        raise ValueError(f"h_online has width {h_online.shape[1]}, h_target {h_target.shape[1]}")


def _block_per_hop(adj: Hops, hops: int) -> list[Adjacency]:
    """Check `adj` and `hops`, and return the matrix of each hop."""
    if isinstance(hops, bool) or not isinstance(hops, int | Integral):
        raise TypeError(f"hops must be an integer, got {hops!r}")
    if hops < 0:
        raise ValueError(f"hops must be 0 or more, got {hops}")
    if isinstance(adj, Adjacency):
        return [adj] * max(hops, 1)  # With no hops it is still checked against h.
    if isinstance(adj, list | tuple) and all(isinstance(block, Adjacency) for block in adj):
        if len(adj) != hops:
            raise ValueError(f"expected a block for each of {hops} hops, got {len(adj)}")
        return list(adj)
    raise TypeError(
        f"adj must be an Adjacency or a list of them, got {type(adj).__name__}; "
        "make one with Adjacency.from_graph"
    )


def _plan_tensors(adj: Hops, h: Tensor, hops: int, residual: bool) -> list[Tensor]:
    """Check that the hops can multiply h, and return their plans as `registered` takes them."""
    blocks = _block_per_hop(adj, hops)
    rows = h.shape[0]
    for block in blocks:
        if block.device != h.device:
            raise ValueError(f"adj is on {block.device}, h on {h.device}; call adj.to(h.device)")
        if block.shape[1] != rows:
            raise ValueError(f"an adjacency of shape {block.shape} can't multiply {rows} rows")
        rows = block.shape[0]

    if hops == 0:
        identity = identity_plan(h.shape[0], h.device)
        return [*identity, *identity]  # It is its own transpose.
    if residual and rows > h.shape[0]:
        raise ValueError(f"the residual needs a row of h for each of {rows} rows, got {h.shape[0]}")
    return [tensor for block in blocks for tensor in block._tensors()]
