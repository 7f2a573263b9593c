"""The kernels of csrc/ in torch's own ops, for a device without a native library."""

import warnings
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-12  # kEpsilon in csrc/problems.h


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type of the arithmetic on elements of this one."""
    return dtype if dtype == torch.float64 else torch.float32


def sweep(
    indptr: Tensor,
    indices: Tensor,
    numbers: Tensor,
    order: Tensor,
    cols: int,
    hops: int,
    x: Tensor,
    residual: Tensor | None,
    target: Tensor | None,
    measure: bool,
) -> tuple[Tensor, Tensor | None]:
    if len(x) != cols:
        raise RuntimeError(f"expected {cols} rows, got {len(x)}")
    if not x.is_floating_point() or (target is not None and target.dtype != x.dtype):
        raise RuntimeError("expected matrices of one floating type")
    out = x
    for _ in range(hops):
        out = hop([indptr, indices, numbers, order], out.to(x.dtype), _product)
    out = (out if residual is None else with_residual(out, residual)).to(x.dtype)
    return out, unit_sums(out if target is None else target) if measure else None


def hop(plan: list[Tensor], x: Tensor, product: Callable) -> Tensor:
    indptr, indices, numbers, order = plan
    x, numbers, rows = x.to(wide(x.dtype)), numbers.to(wide(x.dtype)), len(order)
    is_scaled, pieces = numbers.dim() == 2, len(indptr) - 1 - rows
    values = numbers.new_ones(len(indices)) if is_scaled else numbers
    x = x * numbers[0, rows:, None] if is_scaled else x

    def segments(bounds: Tensor, x: Tensor) -> Tensor:
        begin, end = int(bounds[0]), int(bounds[-1])
        return product(bounds - begin, indices[begin:end].long(), values[begin:end], x)

    if pieces:
        x = torch.cat([x, segments(indptr[: pieces + 1], x)])
    out = segments(indptr[pieces:], x)[order.argsort()]
    return out * numbers[0, :rows, None] if is_scaled else out


def _product(indptr: Tensor, indices: Tensor, values: Tensor, x: Tensor) -> Tensor:
    with warnings.catch_warnings(), torch.autocast(x.device.type, enabled=False):
        warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
        shape = len(indptr) - 1, len(x)
        return torch.sparse_csr_tensor(indptr, indices, values, shape, check_invariants=False) @ x


def with_residual(out: Tensor, residual: Tensor) -> Tensor:
    missing = len(out) - len(residual)
    return out + (F.pad(residual, (0, 0, 0, missing)) if missing > 0 else residual[: len(out)])


def norms(h: Tensor) -> Tensor:
    """[N, 1], also of rows whose squares would overflow."""
    if h.shape[1] == 0:
        return h.new_zeros(len(h), 1)
    largest = h.detach().abs().amax(1, keepdim=True).clamp_min(1)
    return (h / largest).norm(dim=1, keepdim=True) * largest


def unit_sums(h: Tensor) -> Tensor:
    norm = norms(h := h.to(wide(h.dtype)))
    divisor = norm.clamp_min(EPSILON)
    squares = (norm / divisor).square().sum(0, dtype=torch.float64)
    return torch.cat([(h / divisor).sum(0).double(), squares])


def unit_sums_backward(h: Tensor, g: Tensor, add: Tensor | None) -> Tensor:
    norm = norms(x := h.to(g.dtype))
    scale = (norm > EPSILON) / norm.clamp_min(EPSILON)
    along = (x * g).sum(1, keepdim=True) * scale * scale
    out = torch.addcmul(g, along, x, value=-1) * scale
    return (out if add is None else out + add).to(h.dtype)
