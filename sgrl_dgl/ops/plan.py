"""A sparse matrix laid out for the kernels; csrc/problems.h describes the layout."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl.graphs import pattern

# Longer rows are split, so that no thread or warp is left alone with a hub.
PIECE_LENGTH = 256
MOST_PINNED_BYTES = 2**28
Scales = tuple[np.ndarray, np.ndarray]


class Plan(NamedTuple):
    indptr: Tensor  # [pieces + rows + 1] int64
    indices: Tensor  # [entries] int32
    numbers: Tensor  # float64: [entries] values, or [1, rows + cols] scales of a matrix of 0 and 1.
    order: Tensor  # [rows] int32

    def to(self, device: torch.device) -> "Plan":
        return Plan(*(moved(tensor, device) for tensor in self))


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """From pinned memory a copy doesn't wait for the GPU, so the host can plan the next step."""
    if device.type == "cuda" and tensor.is_cpu and tensor.nbytes <= MOST_PINNED_BYTES:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def identity_plan(n: int, device: torch.device) -> Plan:
    rows = torch.arange(n, dtype=torch.int32, device=device)
    ones = torch.ones(n, dtype=torch.float64, device=device)
    return Plan(torch.arange(n + 1, device=device), rows, ones, rows)


def make_plan(matrix: sp.csr_array, order: np.ndarray | None, scales: Scales | None) -> Plan:
    """Lays out a valid matrix, whose rows are to be visited in `order`. It may share its arrays.

    With `scales`, entry (i, j) is the product of the first's i and the second's j.
    """
    (rows, cols), lengths = matrix.shape, np.diff(matrix.indptr)
    if scales is not None:  # Only the pattern need be moved.
        matrix = pattern(matrix)
    if order is None and lengths.max(initial=0) <= PIECE_LENGTH:
        order, indptr, indices, values = np.arange(rows), matrix.indptr, matrix.indices, matrix.data
    else:
        order = np.arange(rows) if order is None else order
        is_long = lengths[order] > PIECE_LENGTH
        long, short = order[is_long], order[~is_long]
        counts = -(-lengths[long] // PIECE_LENGTH)  # Pieces of each long row.
        pieces = np.full(counts.sum(), PIECE_LENGTH)
        pieces[counts.cumsum() - 1] = lengths[long] - (counts - 1) * PIECE_LENGTH

        # The pieces come first. Long rows come last, and each adds up its own.
        matrix, order = matrix[np.concatenate([long, short])], np.concatenate([short, long])
        indptr = np.concatenate([[0], pieces, lengths[short], counts]).cumsum()
        indices = np.concatenate([matrix.indices, cols + np.arange(len(pieces))], dtype=np.int32)
        values = np.concatenate([matrix.data, np.ones(len(pieces), bool)])
    numbers = values if scales is None else np.concatenate(scales)[None]
    arrays = zip((indptr, indices, numbers, order), ("i8", "i4", "f8", "i4"), strict=True)
    return Plan(*(torch.from_numpy(np.require(array, kind, ["C", "W"])) for array, kind in arrays))
