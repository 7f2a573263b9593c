"""The sparse kernels of csrc/ in torch's own ops, for a device without a native library."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

EPSILON = 1e-12  # kEpsilon in csrc/problems.h

# Takes (indptr, indices, values, x), and returns that CSR matrix times x.
CsrProduct = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_piece_entries = WeakTensorKeyDictionary()  # By a plan's `indptr`.


def compute_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return the dtype in which elements of this one are computed: float32, unless float64."""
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
    """Return matrix^hops · x + residual and, if `measure`, the unit sums of `target`.

    The first four arguments are the matrix's `Plan`. Without a target, the sums are those of the
    first result.
    """
    if len(x) != cols:
        raise RuntimeError(f"expected {cols} rows, got {len(x)}")
    if not x.is_floating_point() or (target is not None and target.dtype != x.dtype):
        raise RuntimeError("expected matrices of one floating type")

    out = x
    for _ in range(hops):
        out = multiply((indptr, indices, numbers, order), out.to(x.dtype), _sparse_product)
    if residual is not None:
        out = add_residual(out, residual)
    out = out.to(x.dtype)

    if not measure:
        return out, None
    if target is None:
        return out, unit_sums(out)
    return out, unit_sums(target)


def multiply(plan: Sequence[Tensor], x: Tensor, csr_product: CsrProduct) -> Tensor:
    """Return the plan's matrix times x, in float32 or float64."""
    indptr, indices, numbers, order = plan
    x = x.to(compute_dtype(x.dtype))
    numbers = numbers.to(x.dtype)
    rows = len(order)
    pieces = len(indptr) - 1 - rows

    has_scales = numbers.dim() == 2
    if has_scales:
        values = numbers.new_ones(len(indices))
        column_scales = numbers[0, rows:, None]
        x = x * column_scales
    else:
        values = numbers

    def sum_segments(bounds: Tensor, entries: slice, x: Tensor) -> Tensor:
        """Return a row for each segment that this slice of `indptr` bounds."""
        return csr_product(bounds - bounds[0], indices[entries].long(), values[entries], x)

    piece_entries = 0
    if pieces > 0:  # The pieces' sums follow x, as scratch rows for the long rows to add up.
        piece_entries = _count_piece_entries(indptr, pieces)
        x = torch.cat([x, sum_segments(indptr[: pieces + 1], slice(piece_entries), x)])
    out = sum_segments(indptr[pieces:], slice(piece_entries, None), x)[order.argsort()]
    if has_scales:
        row_scales = numbers[0, :rows, None]
        return out * row_scales
    return out


def _count_piece_entries(indptr: Tensor, pieces: int) -> int:
    """Return how many entries lie in pieces. Reading that waits for a GPU, so it is kept."""
    if indptr not in _piece_entries:
        _piece_entries[indptr] = int(indptr[pieces])
    return _piece_entries[indptr]


def _sparse_product(indptr: Tensor, indices: Tensor, values: Tensor, x: Tensor) -> Tensor:
    """Multiply a CSR matrix by x. Unlike cuSPARSE, `embedding_bag` adds in a fixed order."""
    if x.numel() == 0 or len(indices) == 0:
        return x.new_zeros(len(indptr) - 1, x.shape[1])
    return F.embedding_bag(
        indices, x, indptr, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def add_residual(out: Tensor, residual: Tensor) -> Tensor:
    """Return out + residual, with the residual cut or padded with zeros to as many rows."""
    missing_rows = len(out) - len(residual)
    if missing_rows > 0:
        return out + F.pad(residual, (0, 0, 0, missing_rows))
    return out + residual[: len(out)]


def row_norms(h: Tensor) -> Tensor:
    """Return the rows' norms as [N, 1], even of rows whose squares would overflow."""
    if h.shape[1] == 0:
        return h.new_zeros(len(h), 1)
    largest = h.detach().abs().amax(1, keepdim=True).clamp_min(1)
    return (h / largest).norm(dim=1, keepdim=True) * largest


def unit_sums(h: Tensor) -> Tensor:
    """Return [Σ u_i, Σ |u_i|²] in float64, with u_i = h_i / max(|h_i|, ε)."""
    h = h.to(compute_dtype(h.dtype))
    norms = row_norms(h)
    divisors = norms.clamp_min(EPSILON)
    sum_of_squares = (norms / divisors).square().sum(0, dtype=torch.float64)
    return torch.cat([(h / divisors).sum(0).double(), sum_of_squares])


def unit_sums_backward(h: Tensor, grad_unit: Tensor, add: Tensor | None) -> Tensor:
    """Return the gradient of h, given the gradient g of Σ u_i, plus `add` if there is one.

    Row i gets (g - (g · u_i) u_i) / |h_i|, or zero if its norm is at most ε.
    """
    x = h.to(grad_unit.dtype)
    norms = row_norms(x)
    inverse_norms = (norms > EPSILON) / norms.clamp_min(EPSILON)
    # (g · u_i) u_i is this multiple of h_i.
    projections = (x * grad_unit).sum(1, keepdim=True) * inverse_norms * inverse_norms
    grad_h = torch.addcmul(grad_unit, projections, x, value=-1) * inverse_norms
    if add is not None:
        grad_h = grad_h + add
    return grad_h.to(h.dtype)
