"""Lays out a sparse matrix for the kernels. csrc/problems.h reads the same layout."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl.graphs import sparsity_pattern

# Longer rows are split into pieces, so that no thread or warp is left alone with a hub.
PIECE_LENGTH = 256
MAX_PINNED_BYTES = 2**28

# The row scales and the column scales of a matrix whose entry (i, j) is their product.
Scales = tuple[np.ndarray, np.ndarray]


class Plan(NamedTuple):
    """A sparse matrix as a CSR of `pieces + rows` segments.

    The first segments are the pieces of long rows, and each is summed into a scratch row. Segment
    `pieces + p` is output row `order[p]`. Its indices name rows of the input or, if it is a long
    row, its scratch rows, which are numbered from `cols` on.
    """

    indptr: Tensor  # [pieces + rows + 1] int64
    indices: Tensor  # [entries] int32
    numbers: Tensor  # float64: [entries] values, or [1, rows + cols] scales of a matrix of 0 and 1.
    order: Tensor  # [rows] int32

    def to(self, device: torch.device) -> "Plan":
        """Return the plan with its tensors on a device."""
        return Plan(*(to_device(tensor, device) for tensor in self))


# A registered op can take only a flat list of tensors. For each hop, first hop first, that list
# holds the tensors of its plan and then those of its transpose's plan.
TENSORS_PER_PLAN = len(Plan._fields)
TENSORS_PER_HOP = 2 * TENSORS_PER_PLAN


def split_hops(plans: list[Tensor]) -> list[tuple[list[Tensor], list[Tensor]]]:
    """Split a flat list of tensors into a (plan, transposed plan) pair for each hop."""
    hops = []
    for start in range(0, len(plans), TENSORS_PER_HOP):
        middle = start + TENSORS_PER_PLAN
        hops.append((plans[start:middle], plans[middle : start + TENSORS_PER_HOP]))
    return hops


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return the tensor on a device, by way of pinned memory if it is small and bound for a GPU.

    A copy from pinned memory doesn't wait for the GPU, so the host can plan the next step.
    """
    if device.type == "cuda" and tensor.is_cpu and tensor.nbytes <= MAX_PINNED_BYTES:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def identity_plan(size: int, device: torch.device) -> Plan:
    """Return the plan of an identity matrix."""
    rows = torch.arange(size, dtype=torch.int32, device=device)
    ones = torch.ones(size, dtype=torch.float64, device=device)
    return Plan(torch.arange(size + 1, device=device), indices=rows, numbers=ones, order=rows)


def make_plan(matrix: sp.csr_array, order: np.ndarray | None, scales: Scales | None) -> Plan:
    """Lay out a valid matrix, whose rows are to be visited in `order`, or else as they come.

    With `scales`, the matrix's own values are ignored. The plan may share the matrix's arrays.
    """
    if scales is not None:  # Only the pattern need be rearranged.
        matrix = sparsity_pattern(matrix)
    has_long_rows = np.diff(matrix.indptr).max(initial=0) > PIECE_LENGTH
    must_rearrange = has_long_rows or order is not None
    if order is None:
        order = np.arange(matrix.shape[0])

    if must_rearrange:
        indptr, indices, numbers, order = _rearrange_rows(matrix, order)
    else:
        indptr, indices, numbers = matrix.indptr, matrix.indices, matrix.data
    if scales is not None:
        numbers = np.concatenate(scales)[None]
    return Plan(
        _as_tensor(indptr, np.int64),
        _as_tensor(indices, np.int32),
        _as_tensor(numbers, np.float64),
        _as_tensor(order, np.int32),
    )


def _rearrange_rows(
    matrix: sp.csr_array, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Put the rows in `order` and split the long ones. Return (indptr, indices, values, order).

    The segments are the long rows' pieces, then the short rows, and last the long rows, each of
    which adds up its own pieces.
    """
    lengths = np.diff(matrix.indptr)
    is_long = lengths[order] > PIECE_LENGTH
    long_rows = order[is_long]
    short_rows = order[~is_long]

    # All of a row's pieces are full, except its last.
    full_pieces = (lengths[long_rows] - 1) // PIECE_LENGTH
    pieces_per_row = full_pieces + 1
    piece_lengths = np.full(pieces_per_row.sum(), PIECE_LENGTH)
    piece_lengths[pieces_per_row.cumsum() - 1] = lengths[long_rows] - full_pieces * PIECE_LENGTH
    pieces = len(piece_lengths)

    entries = matrix[np.concatenate([long_rows, short_rows])]
    scratch_rows = matrix.shape[1] + np.arange(pieces)
    indptr = np.concatenate([[0], piece_lengths, lengths[short_rows], pieces_per_row]).cumsum()
    indices = np.concatenate([entries.indices, scratch_rows], dtype=np.int32)
    values = np.concatenate([entries.data, np.ones(pieces, bool)])
    return indptr, indices, values, np.concatenate([short_rows, long_rows])


def _as_tensor(array: np.ndarray, dtype: type[np.number]) -> Tensor:
    """Return a contiguous tensor of this dtype, which shares the array's memory if it can."""
    return torch.from_numpy(np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE"]))
