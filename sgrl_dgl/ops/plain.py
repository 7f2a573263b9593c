"""The ops of `registered` in elementary torch ops, which all of `torch.func` can differentiate.

A hop holds a dense row for each entry of the matrix, so this is no way to train.
"""

import torch
from torch import Tensor

from sgrl_dgl.ops import torch_kernels
from sgrl_dgl.ops.plan import split_hops
from sgrl_dgl.ops.torch_kernels import EPSILON, compute_dtype, row_norms


def propagate(h: Tensor, plans: list[Tensor], residual: bool) -> Tensor:
    """Multiply h by each hop's matrix, and with `residual` add h."""
    out = h
    for plan, _ in split_hops(plans):
        out = torch_kernels.multiply(plan, out, _gather_product).to(h.dtype)
    if residual:
        return torch_kernels.add_residual(out, h)
    return out


def _gather_product(indptr: Tensor, indices: Tensor, values: Tensor, x: Tensor) -> Tensor:
    """Multiply a CSR matrix by x without a sparse tensor."""
    row_of_entry = torch.repeat_interleave(indptr.diff())
    terms = values[:, None] * x[indices]  # [entries, width]
    return x.new_zeros(len(indptr) - 1, x.shape[1]).index_add(0, row_of_entry, terms)


def tcm_scatter(h: Tensor, target: Tensor | None, plans: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return Â^k h + h, and the unit sums of `target` or, without one, of that result."""
    out = propagate(h, plans, residual=True)
    if target is None:
        return out, unit_sums(out)
    return out, unit_sums(target)


def unit_sums(h: Tensor) -> Tensor:
    """Return [Σ u_i, Σ |u_i|²] in float64, with u_i = h_i / max(|h_i|, ε)."""
    h = h.to(compute_dtype(h.dtype))
    is_tiny = row_norms(h.detach()) <= EPSILON
    # A tiny row gets no gradient. It is kept out of the norm, which has no derivative at zero.
    norms = row_norms(torch.where(is_tiny, 1, h))
    unit = torch.where(is_tiny, h.detach() / EPSILON, h / norms)
    return torch.cat([unit.sum(0), unit.square().sum()[None]]).double()


def unit_sums_backward(h: Tensor, grad_sums: Tensor, add: Tensor | None) -> Tensor:
    """Return the gradient of h, given that of its unit sums, plus `add` if there is one."""
    return torch_kernels.unit_sums_backward(h, grad_sums[:-1].to(compute_dtype(h.dtype)), add)
