"""Checks, in a few milliseconds, that the CUDA kernels are right on the GPU that will run them."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl.ops import torch_kernels
from sgrl_dgl.ops.backend import Kernels, kernels
from sgrl_dgl.ops.plan import PIECE_LENGTH, make_plan

TOLERANCE = 1e-3
WIDTHS = (136, 16, 7)  # Two that take 16-byte loads, and one that doesn't.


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
    for name, arguments in _test_calls():
        device_arguments = [_to_device(argument, device) for argument in arguments]
        expected = getattr(torch_kernels, name)(*arguments)
        try:
            actual = getattr(candidate, name)(*device_arguments)
            torch.testing.assert_close(
                actual, expected, rtol=TOLERANCE, atol=TOLERANCE, check_device=False
            )
        except AssertionError:
            return f"{name} disagrees with the reference"
        except RuntimeError as error:
            return f"{name} raised {error}"
    return None


def _to_device(argument: object, device: torch.device) -> object:
    if isinstance(argument, torch.Tensor):
        return argument.to(device)
    return argument


def _test_calls() -> Iterator[tuple[str, tuple[object, ...]]]:
    """Yield a kernel's name and its arguments, for a small block with one split row."""
    rng = np.random.default_rng(0)
    rows = 20
    cols = PIECE_LENGTH + 9
    has_entry = rng.random((rows, cols)) < 0.03
    has_entry[3] = True  # This row is long enough to be split.
    matrix = sp.csr_array(has_entry * rng.random(has_entry.shape))
    scales = (rng.random(rows), rng.random(cols))
    plans = [
        make_plan(matrix, rng.permutation(rows), scales=None),
        make_plan(matrix, rng.permutation(rows), scales=scales),
    ]
    hops = 1
    for width, plan in itertools.product(WIDTHS, plans):
        x, target = torch.from_numpy(rng.standard_normal((2, cols, width), np.float32))
        yield "sweep", (*plan, cols, hops, x, x, target, True)
        yield "sweep", (*plan, cols, hops, x, x, None, True)
        yield "unit_sums_backward", (target, x[0], x)
