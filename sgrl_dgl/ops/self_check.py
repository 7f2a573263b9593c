"""A few milliseconds' proof that the CUDA kernels are right on this very GPU."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl.ops import torch_kernels
from sgrl_dgl.ops.backend import kernels
from sgrl_dgl.ops.plan import PIECE_LENGTH, make_plan


@functools.cache
def check_once(device: torch.device) -> None:
    if fault := first_fault(kernels(device), device):
        raise RuntimeError(
            f"sgrl_dgl's kernels fail their check on {device}: {fault}. Set SGRL_BACKEND=torch to "
            "run on torch's sparse ops instead, and please report this"
        )


def first_fault(candidate: Any, device: torch.device) -> str | None:
    for name, arguments in _problems():
        moved = [a.to(device) if isinstance(a, torch.Tensor) else a for a in arguments]
        wanted = getattr(torch_kernels, name)(*arguments)
        try:
            found = getattr(candidate, name)(*moved)
            torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3, check_device=False)
        except AssertionError:
            return f"{name} disagrees with the reference"
        except RuntimeError as error:
            return f"{name} raised {error}"
    return None


def _problems() -> Iterator[tuple[str, tuple]]:
    """A block with one split row, at widths that take 16-byte loads and at one that doesn't."""
    rng = np.random.default_rng(0)
    rows, cols = 20, PIECE_LENGTH + 9
    entries = rng.random((rows, cols)) < 0.03
    entries[3] = True
    matrix, scales = (
        sp.csr_array(entries * rng.random(entries.shape)),
        (rng.random(rows), rng.random(cols)),
    )
    plans = [make_plan(matrix, rng.permutation(rows), each) for each in (None, scales)]
    for width, plan in itertools.product((136, 16, 7), plans):
        x, target = torch.from_numpy(rng.standard_normal((2, cols, width), np.float32))
        for measured in (target, None):
            yield "sweep", (*plan, cols, 1, x, x, measured, True)
        yield "unit_sums_backward", (target, x[0], x)
