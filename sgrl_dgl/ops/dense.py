"""The dense steps of an epoch, with as few N×d temporaries as a CPU allows.

Without native kernels each function is its plain torch expression.
"""

import contextlib
import platform
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from sgrl_dgl.ops.backend import ISAS, backend_name, kernels
from sgrl_dgl.ops.torch_kernels import EPSILON, wide

# A temporary of this size stays in cache, and the allocator reuses it without page faults.
CHUNK_ELEMENTS = 2**21
MIN_INVERTIBLE_SLOPE = 1e-3

_HAS_ONEDNN = (
    platform.machine() in ("x86_64", "AMD64")
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


_precision: ContextVar[torch.dtype | None] = ContextVar("precision", default=None)


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """Within the block, activations and products are in "float32", "tf32" or "bfloat16"."""
    with contextlib.ExitStack() as stack:
        stack.callback(
            _precision.reset, _precision.set(torch.bfloat16 if name == "bfloat16" else None)
        )
        if name == "tf32":
            gpu = torch.backends.cuda.matmul
            stack.callback(setattr, gpu, "fp32_precision", gpu.fp32_precision)
            gpu.fp32_precision = "tf32"
        yield


def working(tensor: Tensor) -> Tensor:
    """In the type that `precision` asks for."""
    dtype = _precision.get()
    return tensor if dtype is None else tensor.to(dtype)


def is_faster_in(name: str, device: torch.device) -> bool:
    """Whether the device has instructions for products in this precision."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return name == "bfloat16" and (
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    )


def _native(like: Tensor) -> bool:
    return backend_name(like.device) in ISAS


def _has_kernels(like: Tensor) -> bool:
    return backend_name(like.device) != "torch"


def _suits_onednn(x: Tensor) -> bool:
    """torch's own MKL is a sixth faster on Intel's processors, and half as fast on AMD's."""
    if not (_HAS_ONEDNN and _native(x)):
        return False
    if x.dtype == torch.bfloat16:
        return is_faster_in("bfloat16", x.device)
    return x.dtype == torch.float32 and not torch.ops.sgrl_cpu.is_intel()


def empty(like: Tensor, rows: int, width: int) -> Tensor:
    """An uninitialised matrix, on huge pages where they can be had."""
    if _native(like):
        return torch.ops.sgrl_cpu.empty(like.detach(), rows, width)
    return like.new_empty(rows, width)


def row_chunks(like: Tensor, width: int) -> list[slice]:
    """Even slices of `like`'s rows. A GPU gets larger ones, since it pays for each launch."""
    most = CHUNK_ELEMENTS if like.device.type == "cpu" else 32 * CHUNK_ELEMENTS
    rows = len(like)
    count = max(1, min(rows, -(-rows * width // most)))
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x weightᵀ + bias"""
    x, weight, bias = working(x), working(weight), None if bias is None else working(bias)
    if x.numel() and weight.numel() and _suits_onednn(x):
        return _Linear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not (weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()  # Other strides take a very slow path.
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _onednn_in_chunks(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    chunks = row_chunks(x, len(weight))
    if len(chunks) == 1:
        return _onednn(x, weight, bias)
    out = empty(x, len(x), len(weight))
    for rows in chunks:
        out[rows] = _onednn(x[rows], weight, bias)
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_in_chunks(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        x, weight = ctx.saved_tensors
        grad_x = _onednn_in_chunks(grad, weight.T) if ctx.needs_input_grad[0] else None
        grad_weight = None
        if ctx.needs_input_grad[1]:
            for rows in row_chunks(grad, grad.shape[1]):
                part = _onednn(torch.ops.sgrl_cpu.transpose(grad[rows].contiguous()), x[rows].T)
                grad_weight = part.float() if grad_weight is None else grad_weight.add_(part)
        return grad_x, grad_weight, grad.sum(0) if ctx.needs_input_grad[2] else None


def bias_prelu(x: Tensor, bias: Tensor, slope: Tensor) -> Tensor:
    """PReLU(x + bias), with one slope."""
    if _has_kernels(x):
        return _BiasPReLU.apply(x.contiguous(), bias, slope)
    return F.prelu(x + bias, slope).to(x.dtype)


class _BiasPReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, slope: Tensor) -> Tensor:
        out = kernels(x.device).bias_prelu(x, bias, slope, None)[0]
        # With a positive slope the output, which the next op holds anyway, tells all that x does:
        # it has the sign of x + bias, and is slope · (x + bias) where that is negative.
        if x.is_cpu and slope > MIN_INVERTIBLE_SLOPE:  # Reading it would wait for a GPU.
            ctx.save_for_backward(out, torch.zeros_like(bias), slope, slope)
        else:
            ctx.save_for_backward(x, bias, slope, torch.ones_like(slope))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        *saved, divisor = ctx.saved_tensors
        grad_x, sums = kernels(grad.device).bias_prelu(*saved, grad.contiguous())
        return grad_x, sums[0].to(divisor.dtype), sums[1].sum().to(divisor.dtype) / divisor


def unit_rows(h: Tensor) -> Tensor:
    """h_i / max(|h_i|, ε). Rows up to ε get no gradient, where `F.normalize` gives them 1/ε."""
    norm = h.norm(dim=1, keepdim=True)
    tiny = norm <= EPSILON
    unit = h * (~tiny / norm.clamp_min(EPSILON))
    return unit.addcmul_(h.detach(), tiny.to(h.dtype) / EPSILON)


def cosine_sum(z: Tensor, target: Tensor) -> Tensor:
    """Σ cos(z_i, stop_grad(target_i)). A row of z whose norm is at most ε gets no gradient."""
    if _has_kernels(z):
        return _CosineSum.apply(z.contiguous(), target.detach().contiguous())
    dtype = wide(z.dtype)
    return (unit_rows(z.to(dtype)) * unit_rows(target.detach().to(dtype))).sum()


def cosine_sum_and_gradient(z: Tensor, target: Tensor, factor: float) -> tuple[Tensor, Tensor]:
    """`factor` times both, in one pass."""
    if _has_kernels(z):
        total, grad = kernels(z.device).cosine_sum(
            z.detach().contiguous(), target.contiguous(), factor
        )
        return (factor * total).to(wide(z.dtype)), grad
    with torch.enable_grad():
        total = factor * cosine_sum(z := z.detach().requires_grad_(), target)
    return total.detach(), torch.autograd.grad(total, z)[0]


class _CosineSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, target: Tensor) -> Tensor:
        total, grad_z = cosine_sum_and_gradient(z, target, 1.0)
        ctx.save_for_backward(grad_z)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        return ctx.saved_tensors[0] * grad, None
