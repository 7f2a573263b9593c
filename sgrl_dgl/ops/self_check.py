"""Checks, in a few milliseconds, that the CUDA kernels are right on the GPU that will run them."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from sgrl_dgl.ops import torch_kernels
from sgrl_dgl.ops.backend import Kernels, kernels
from sgrl_dgl.ops.plan import PIECE_LENGTH, make_plan

TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 3e-2}
WIDTHS = (264, 16, 7)  # Two that take 16-byte loads, and one that doesn't.


@functools.cache
def check_once(device: torch.device) -> None:
    """Raise if the device's kernels are wrong. A device that has passed is not checked again."""
    fault = first_fault(kernels(device), device)
    if fault:
        raise RuntimeError(
            f"sgrl_dgl's kernels fail their check on {device}: {fault}. Set SGRL_BACKEND=torch to "
            "run on torch's sparse ops instead, and please report this"
        )


def first_fault(candidate: Kernels, device: torch.device) -> str | None:
    """Describe the first call on which these kernels differ from torch's, or return None."""
    for dtype, tolerance in TOLERANCES.items():
        for name, arguments in _test_calls(dtype):
            device_arguments = [_to_device(argument, device) for argument in arguments]
            expected = REFERENCES[name](*arguments)
            try:
                actual = getattr(candidate, name)(*device_arguments)
                torch.testing.assert_close(
                    actual, expected, rtol=tolerance, atol=tolerance, check_device=False
                )
            except AssertionError:
                return f"{name} disagrees with the reference"
            except RuntimeError as error:
                return f"{name} raised {error}"
    return None


def _bias_prelu(x: Tensor, bias: Tensor, slope: Tensor, grad: Tensor | None) -> tuple[Tensor, ...]:
    """Compute `BiasPReLU` of csrc/problems.h."""
    biased = x + bias
    if grad is None:
        return F.prelu(biased, slope).to(x.dtype), torch.empty(0, len(bias), dtype=torch.float64)
    grad_x = grad * torch.where(biased > 0, 1, slope)
    sums = torch.stack([grad_x.sum(0), (grad * biased.clamp_max(0)).sum(0)])
    return grad_x.to(x.dtype), sums.double()


def _cosine_sum(z: Tensor, target: Tensor, factor: float) -> tuple[Tensor, Tensor]:
    """Compute `CosineSum` of csrc/problems.h."""
    unit_z = F.normalize(z.float())
    unit_target = F.normalize(target.float())
    cosines = (unit_z * unit_target).sum(1, keepdim=True)
    grad_z = factor * (unit_target - cosines * unit_z) / z.float().norm(dim=1, keepdim=True)
    return cosines.sum().double(), grad_z.to(z.dtype)


REFERENCES: dict[str, Callable[..., object]] = {
    "sweep": torch_kernels.sweep,
    "unit_sums_backward": torch_kernels.unit_sums_backward,
    "bias_prelu": _bias_prelu,
    "cosine_sum": _cosine_sum,
}


def _to_device(argument: object, device: torch.device) -> object:
    if isinstance(argument, torch.Tensor):
        return argument.to(device)
    return argument


def _test_calls(dtype: torch.dtype) -> Iterator[tuple[str, tuple[object, ...]]]:
    """Yield a kernel's name and its arguments, for a small matrix with one split row."""
    rng = np.random.default_rng(0)
    size = PIECE_LENGTH + 9
    has_entry = rng.random((size, size)) < 0.03
    has_entry[3] = True  # This row is long enough to be split.
    matrix = sp.csr_array(has_entry * rng.random(has_entry.shape) / 4)
    scales = (rng.random(size) / 2, rng.random(size))
    plans = [
        make_plan(matrix, rng.permutation(size), scales=None),
        make_plan(matrix, rng.permutation(size), scales=scales),
    ]
    slope = torch.tensor([0.25])
    for width in WIDTHS:
        x, target = torch.from_numpy(rng.standard_normal((2, size, width))).to(dtype)
        row = x[0].float()
        for plan, (hops, measured) in itertools.product(plans, [(1, target), (2, None)]):
            yield "sweep", (*plan, size, hops, x, x, measured, True)
        yield "unit_sums_backward", (target, row, x)
        yield "bias_prelu", (x, row, slope, None)
        yield "bias_prelu", (x, row, slope, target)
        yield "cosine_sum", (x, target, 3.0)
