"""The ops in torch's elementary ones, which every transform of `torch.func` can differentiate.

A hop holds a row for each entry of the matrix, so this is no way to train.
"""

import torch
from torch import Tensor

from sgrl_dgl.ops import torch_kernels
from sgrl_dgl.ops.torch_kernels import EPSILON, norms, wide


def propagate(h: Tensor, plans: list[Tensor], residual: bool) -> Tensor:
    x = h
    for i in range(0, len(plans), 8):
        x = torch_kernels.hop(plans[i : i + 4], x, _product).to(h.dtype)
    return torch_kernels.with_residual(x, h) if residual else x


def _product(indptr: Tensor, indices: Tensor, values: Tensor, x: Tensor) -> Tensor:
    rows = torch.repeat_interleave(indptr.diff())
    return x.new_zeros(len(indptr) - 1, x.shape[1]).index_add(0, rows, values[:, None] * x[indices])


def tcm_scatter(h: Tensor, target: Tensor | None, plans: list[Tensor]) -> tuple[Tensor, Tensor]:
    out = propagate(h, plans, True)
    return out, unit_sums(out if target is None else target)


def unit_sums(h: Tensor) -> Tensor:
    h = h.to(wide(h.dtype))
    is_tiny = norms(h.detach()) <= EPSILON
    u = torch.where(is_tiny, h.detach() / EPSILON, h / norms(torch.where(is_tiny, 1, h)))
    return torch.cat([u.sum(0), u.square().sum()[None]]).double()


def unit_sums_backward(h: Tensor, grad_sums: Tensor, add: Tensor | None) -> Tensor:
    return torch_kernels.unit_sums_backward(h, grad_sums[:-1].to(wide(h.dtype)), add)
