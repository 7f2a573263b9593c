"""The kernels of csrc/ in torch's own ops, for a device without a native library."""

import warnings

import torch
from torch import Tensor

EPSILON = 1e-12  # kEpsilon in csrc/problems.h


def sweep(
    indptr: Tensor,
    indices: Tensor,
    values: Tensor,
    order: Tensor,
    cols: int,
    x: Tensor,
    residual: Tensor | None,
    target: Tensor | None,
    measure: bool,
) -> tuple[Tensor, Tensor]:
    if len(x) != cols:
        raise RuntimeError(f"expected {cols} rows, got {len(x)}")
    pieces = len(indptr) - 1 - len(order)
    if pieces:
        x = torch.cat([x, _product(indptr[: pieces + 1], indices, values, x)])
    product = _product(indptr[pieces:], indices, values, x)
    out = torch.empty_like(product).index_copy_(0, order.long(), product)
    if residual is not None:
        out[: len(residual)] += residual[: len(out)]
    if not measure:
        return out, out.new_empty(0, dtype=torch.float64)
    return out, unit_sums(out if target is None else target)


def _product(indptr: Tensor, indices: Tensor, values: Tensor, x: Tensor) -> Tensor:
    begin, end = int(indptr[0]), int(indptr[-1])
    with warnings.catch_warnings(), torch.autocast(x.device.type, enabled=False):
        warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
        parts = indptr - begin, indices[begin:end].long(), values[begin:end]
        matrix = torch.sparse_csr_tensor(*parts, (len(indptr) - 1, len(x)), check_invariants=False)
        return matrix @ x


def unit_sums(h: Tensor) -> Tensor:
    norm = h.norm(dim=1, keepdim=True)
    divisor = norm.clamp_min(EPSILON)
    squares = (norm / divisor).square().sum(0, dtype=torch.float64)
    return torch.cat([(h / divisor).sum(0).double(), squares])


def unit_sums_backward(h: Tensor, g: Tensor, add: Tensor | None) -> Tensor:
    norm = h.norm(dim=1, keepdim=True)
    scale = torch.where(norm <= EPSILON, 0, 1 / norm)
    along = (h * g).sum(1, keepdim=True) * scale * scale
    out = torch.addcmul(g, along, h, value=-1).mul_(scale)
    return out if add is None else out.add_(add)
