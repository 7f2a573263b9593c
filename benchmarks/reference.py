"""The equations as they are printed, on torch's sparse matrix product and autograd."""

import warnings

import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl.ops.dense import unit_rows


def csr_tensor(matrix: sp.csr_array, dtype: torch.dtype = torch.float32) -> Tensor:
    indptr, indices, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
        return torch.sparse_csr_tensor(indptr, indices, values, matrix.shape).to(dtype)


def tcm(a_hat: Tensor, h: Tensor, hops: int = 1) -> Tensor:
    x = h
    for _ in range(hops):
        x = a_hat @ x
    return x + h[: len(x)]


def scattering_loss(h: Tensor) -> Tensor:
    unit = unit_rows(h)
    return -(unit - unit.mean(0)).square().sum(1).mean()


def tcm_scatter(
    a_hat: Tensor, h_online: Tensor, h_target: Tensor | None = None, hops: int = 1
) -> tuple[Tensor, Tensor]:
    h_topology = tcm(a_hat, h_online, hops)
    return h_topology, scattering_loss(h_topology if h_target is None else h_target)
