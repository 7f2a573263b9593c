"""The graphs that every backend is checked on, and the dense float64 equations to check against."""

import numpy as np
import scipy.sparse as sp
import torch
from hypothesis import strategies as st

from sgrl_dgl.ops.ordering import MIN_ROWS_TO_ORDER
from sgrl_dgl.ops.plan import PIECE_LENGTH
from tests.support import dgl

WIDTHS = [1, 7, 65, 1024]
VALUES_PER_COMPARISON = 2**15


def random_edges(n, m, seed=0):
    return np.random.default_rng(seed).integers(n, size=(m, 2)).tolist()


def star(centre, degree):
    return [(centre, centre + 1 + i) for i in range(degree)]


GRAPHS = {
    "one node": (1, []),
    "no edges": (5, []),
    "isolated nodes": (9, [(0, 1), (1, 2), (5, 6)]),
    "repeated edges": (4, [(0, 1), (0, 1), (1, 0), (2, 3), (2, 3)]),
    "existing loops": (4, [(0, 0), (0, 1), (2, 2), (2, 2), (1, 3)]),
    "random": (70, random_edges(70, 300)),
    # With its loop, one row just fits a piece, one just doesn't, and one takes three.
    "hubs": (
        2 * PIECE_LENGTH + 30,
        star(0, 2 * PIECE_LENGTH + 9) + star(1, PIECE_LENGTH - 2) + star(2, PIECE_LENGTH - 2),
    ),
    "reordered": (
        MIN_ROWS_TO_ORDER + 7,
        [(i, i // 8 * 8 + j % 8) for i, j in random_edges(MIN_ROWS_TO_ORDER, 2000)],
    ),
}


@st.composite
def graphs(draw):
    n = draw(st.integers(1, 40))
    node = st.integers(0, n - 1)
    return n, draw(st.lists(st.tuples(node, node), max_size=150))


def dgl_graph(n, edges):
    """Without DGL, the same graph as a matrix."""
    ends = torch.tensor(edges, dtype=torch.int64).reshape(-1, 2)
    if dgl is None:
        return sp.csr_array((np.ones(len(ends), bool), tuple(ends.numpy().T)), (n, n))
    return dgl.graph((ends[:, 0], ends[:, 1]), num_nodes=n)


def dense_a_hat(n, edges):
    a = np.eye(n)
    for i, j in edges:
        a[i, j] = a[j, i] = 1
    scale = a.sum(1) ** -0.5
    return torch.from_numpy(scale[:, None] * a * scale)


def dense_tcm(matrices, h):
    x = h
    for matrix in matrices:
        x = matrix @ x
    return x + h[: len(x)]


def dense_loss(h):
    live = h.detach().norm(dim=1) > 1e-12
    unit = torch.cat([h[live] / h[live].norm(dim=1, keepdim=True), h[~live].detach() / 1e-12])
    return -((unit - unit.mean(0)) ** 2).sum(1).mean()


def matrix(rows, width, seed=0):
    """Float64 values that float32 holds exactly, kept from zero so that 1/|h| stays tame."""
    h = torch.randn(rows, width, generator=torch.Generator().manual_seed(seed))
    return (h + 0.25 * h.sign()).double()


def assert_close(got, want, dtype):
    tolerance = 1e-11 if dtype == torch.float64 else 2e-5
    assert got.dtype == dtype
    if not _is_close(got.cpu(), want, tolerance):  # This is slower, but says what differs.
        torch.testing.assert_close(got.double().cpu(), want, rtol=tolerance, atol=tolerance)


@torch.no_grad()
def _is_close(got, want, tolerance):
    """Compare as `torch.testing.assert_close` does, in pieces that stay in the CPU's cache."""
    if got.shape != want.shape or want.dtype != torch.float64:
        return False
    got_pieces = got.flatten().split(VALUES_PER_COMPARISON)
    want_pieces = want.flatten().split(VALUES_PER_COMPARISON)
    for got_piece, want_piece in zip(got_pieces, want_pieces, strict=True):
        # A NaN or an infinity in either makes this NaN or infinite.
        errors = (got_piece - want_piece).abs_() / (1 + want_piece.abs())
        if errors.numel() > 0 and not errors.max() <= tolerance:
            return False
    return True
