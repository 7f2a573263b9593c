"""The dense steps of an epoch, with as few N×d temporaries as a CPU allows.

Without native kernels, each function is its plain torch expression.
"""

import contextlib
import platform
from collections.abc import Iterator
from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from sgrl_dgl.ops.autograd_context import AutogradContext
from sgrl_dgl.ops.backend import ISAS, backend_name, cpu_backends, kernels
from sgrl_dgl.ops.torch_kernels import EPSILON, compute_dtype

# A temporary of this size stays in cache, and the allocator reuses it without page faults.
CHUNK_ELEMENTS = 2**21
# A GPU pays for each launch, so its chunks are this many times as large.
GPU_CHUNK_FACTOR = 32
# Above this slope, PReLU's input can be recovered from its output.
MIN_INVERTIBLE_SLOPE = 1e-3
# The first CUDA compute capability with products in tf32 and bfloat16.
MIN_REDUCED_PRECISION_CAPABILITY = (8, 0)

_HAS_ONEDNN = (
    platform.machine() in ("x86_64", "AMD64")
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)

# The dtype to which activations are cast, or None to leave them as they are.
_working_dtype: ContextVar[torch.dtype | None] = ContextVar("working_dtype", default=None)


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """Compute activations and products in "float32", "tf32" or "bfloat16" within the block."""
    with contextlib.ExitStack() as stack:
        token = _working_dtype.set(torch.bfloat16 if name == "bfloat16" else None)
        stack.callback(_working_dtype.reset, token)
        if name == "tf32":
            stack.enter_context(_tf32_products())
        yield


@contextlib.contextmanager
def _tf32_products() -> Iterator[None]:
    """Let a GPU multiply float32 matrices in tf32 within the block."""
    matmul = torch.backends.cuda.matmul
    previous = matmul.fp32_precision
    matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = previous


def to_working_dtype(tensor: Tensor) -> Tensor:
    """Return the tensor in the dtype that the enclosing `precision` block asks for."""
    dtype = _working_dtype.get()
    if dtype is None:
        return tensor
    return tensor.to(dtype)


def is_faster_in(name: str, device: torch.device) -> bool:
    """Return whether the device has instructions for products in the named precision."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= MIN_REDUCED_PRECISION_CAPABILITY
    if name != "bfloat16":
        return False
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def _native(like: Tensor) -> bool:
    """Return whether the native CPU library serves this tensor's device."""
    return backend_name(like.device) in ISAS


def _has_kernels(like: Tensor) -> bool:
    """Return whether a native library, for CPU or CUDA, serves this tensor's device."""
    return backend_name(like.device) != "torch"


def _should_use_onednn(x: Tensor) -> bool:
    """Return whether oneDNN multiplies x with wider instructions than torch's default, MKL.

    With the same instructions MKL is the faster. The two round differently, so the choice follows
    from the processor alone: a timed trial would let results vary from run to run.
    """
    if not (_HAS_ONEDNN and _native(x)):
        return False
    if x.dtype == torch.bfloat16:
        return is_faster_in("bfloat16", x.device)
    return x.dtype == torch.float32 and _mkl_leaves_avx512_unused()


def _mkl_leaves_avx512_unused() -> bool:
    """Return whether the processor has AVX-512 and is not Intel's, on which alone MKL uses it."""
    return "avx512" in cpu_backends() and not torch.ops.sgrl_cpu.is_intel()


def empty(like: Tensor, rows: int, width: int) -> Tensor:
    """Return an uninitialised matrix with `like`'s dtype and device, on huge pages if possible."""
    if _native(like):
        return torch.ops.sgrl_cpu.empty(like.detach(), rows, width)
    return like.new_empty(rows, width)


def chunk_elements(device: torch.device) -> int:
    """Return the most elements that a chunk of rows has on this device."""
    if device.type == "cpu":
        return CHUNK_ELEMENTS
    return CHUNK_ELEMENTS * GPU_CHUNK_FACTOR


def row_chunks(like: Tensor, width: int) -> list[slice]:
    """Split `like`'s rows into even slices, sized for temporaries of `width` columns."""
    max_elements = chunk_elements(like.device)
    rows = len(like)
    count = (rows * width + max_elements - 1) // max_elements
    count = max(1, min(rows, count))
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x weightᵀ + bias, as `F.linear` does, in the working precision."""
    x = to_working_dtype(x)
    weight = to_working_dtype(weight)
    if bias is not None:
        bias = to_working_dtype(bias)
    if x.numel() > 0 and weight.numel() > 0 and _should_use_onednn(x):
        return _OneDnnLinear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x weightᵀ + bias from oneDNN, without a gradient."""
    if not (weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()  # Other strides take a very slow path.
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _onednn_in_chunks(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `_onednn(x, weight, bias)`, computed a chunk of rows at a time."""
    chunks = row_chunks(x, len(weight))
    if len(chunks) == 1:
        return _onednn(x, weight, bias)
    out = empty(x, len(x), len(weight))
    for rows in chunks:
        out[rows] = _onednn(x[rows], weight, bias)
    return out


class _OneDnnLinear(torch.autograd.Function):
    """Computes `F.linear` and its gradients with oneDNN."""

    @staticmethod
    def forward(ctx: AutogradContext, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_in_chunks(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        x_needs_grad, weight_needs_grad, bias_needs_grad = ctx.needs_input_grad
        grad_x = grad_weight = grad_bias = None
        if x_needs_grad:
            grad_x = _onednn_in_chunks(grad, weight.T)
        if weight_needs_grad:
            # gradᵀ x, added up in float32 over chunks of rows.
            for rows in row_chunks(grad, grad.shape[1]):
                term = _onednn(torch.ops.sgrl_cpu.transpose(grad[rows].contiguous()), x[rows].T)
                if grad_weight is None:
                    grad_weight = term.float()
                else:
                    grad_weight.add_(term)
        if bias_needs_grad:
            grad_bias = grad.sum(0)
        return grad_x, grad_weight, grad_bias


def bias_prelu(x: Tensor, bias: Tensor, slope: Tensor) -> Tensor:
    """Return PReLU(x + bias), with one slope for all columns."""
    if _has_kernels(x):
        return _BiasPReLU.apply(x.contiguous(), bias, slope)
    return F.prelu(x + bias, slope).to(x.dtype)


class _BiasPReLU(torch.autograd.Function):
    """Computes PReLU(x + bias) with one kernel, which runs backward when given a gradient."""

    @staticmethod
    def forward(ctx: AutogradContext, x: Tensor, bias: Tensor, slope: Tensor) -> Tensor:
        out, _ = kernels(x.device).bias_prelu(x, bias, slope, None)
        # With a positive slope the output, which the next op holds anyway, tells all that x does:
        # it has the sign of x + bias, and is slope · (x + bias) where that is negative. So it can
        # stand in for x + bias, if the slope's gradient is then divided by the slope.
        if x.is_cpu and slope > MIN_INVERTIBLE_SLOPE:  # Reading the slope would wait for a GPU.
            ctx.save_for_backward(out, torch.zeros_like(bias), slope, slope)
        else:
            ctx.save_for_backward(x, bias, slope, torch.ones_like(slope))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, bias, slope, slope_divisor = ctx.saved_tensors
        grad_x, column_sums = kernels(grad.device).bias_prelu(x, bias, slope, grad.contiguous())
        grad_bias = column_sums[0].to(slope.dtype)
        grad_slope = column_sums[1].sum().to(slope.dtype) / slope_divisor
        return grad_x, grad_bias, grad_slope


def unit_rows(h: Tensor) -> Tensor:
    """Return the rows h_i / max(|h_i|, ε).

    A row whose norm is at most ε gets no gradient, where `F.normalize` would give it 1/ε.
    """
    norm = h.norm(dim=1, keepdim=True)
    is_tiny = norm <= EPSILON
    unit = h * (~is_tiny / norm.clamp_min(EPSILON))  # Tiny rows are zero here, and added below.
    return unit.addcmul_(h.detach(), is_tiny.to(h.dtype) / EPSILON)


def cosine_sum(z: Tensor, target: Tensor) -> Tensor:
    """Return Σ cos(z_i, stop_grad(target_i)). A row of z with a norm up to ε gets no gradient."""
    if _has_kernels(z):
        return _CosineSum.apply(z.contiguous(), target.detach().contiguous())
    dtype = compute_dtype(z.dtype)
    return (unit_rows(z.to(dtype)) * unit_rows(target.detach().to(dtype))).sum()


def cosine_sum_and_gradient(z: Tensor, target: Tensor, factor: float) -> tuple[Tensor, Tensor]:
    """Return `factor * cosine_sum(z, target)` and its gradient with respect to z, in one pass."""
    if _has_kernels(z):
        kernel = kernels(z.device).cosine_sum
        total, grad_z = kernel(z.detach().contiguous(), target.contiguous(), factor)
        return (factor * total).to(
            compute_dtype(z.dtype)
        ), grad_z  # The kernel scales only the gradient.
    z = z.detach().requires_grad_()
    with torch.enable_grad():
        total = factor * cosine_sum(z, target)
    (grad_z,) = torch.autograd.grad(total, z)
    return total.detach(), grad_z


class _CosineSum(torch.autograd.Function):
    """Computes `cosine_sum`, and keeps the gradient that the kernel gives along with it."""

    @staticmethod
    def forward(ctx: AutogradContext, z: Tensor, target: Tensor) -> Tensor:
        total, grad_z = cosine_sum_and_gradient(z, target, 1.0)
        ctx.save_for_backward(grad_z)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, None]:
        (grad_z,) = ctx.saved_tensors
        return grad_z * grad, None
