"""bfloat16 and float16 are stored in 16 bits, and summed in float32."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F

from sgrl_dgl import ops
from sgrl_dgl.ops import dense
from tests.ops import cases
from tests.ops.test_values import results

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def assert_rounded(got, want, dtype, roundings=2):
    error = (got.double().cpu() - want).abs().max()
    assert error <= roundings * torch.finfo(dtype).eps * want.abs().max()


@pytest.mark.parametrize(("width", "hops"), [(1, 1), (7, 1), (40, 2), (328, 1)])
def test_values_and_gradients(device, width, hops, dtype):
    graph = cases.GRAPHS["hubs"]
    adj = ops.Adjacency.from_graph(cases.dgl_graph(*graph)).to(device)
    inputs = [cases.matrix(graph[0], width, seed).to(device, dtype) for seed in (0, 1)]
    a_hat = [cases.dense_a_hat(*graph)] * hops
    found = results(lambda h, t: ops.tcm_scatter(adj, h, t, hops), inputs)
    wanted = results(
        lambda h, t: (cases.dense_tcm(a_hat, h), cases.dense_loss(t)),
        [x.double().cpu() for x in inputs],
    )
    assert [x.dtype for x in found] == [dtype, torch.float32, dtype, dtype]
    for got, want in list(zip(found, wanted, strict=True))[: 3 if width == 1 else 4]:
        assert_rounded(got, want, dtype)


def test_a_long_sum_is_not_stuck_at_16_bits(device, dtype):
    adj = ops.Adjacency(sp.csr_array(np.ones((1, 3072)))).to(device)
    assert (ops.propagate(adj, torch.ones(3072, 32, dtype=dtype, device=device)) == 3072).all()


@pytest.mark.parametrize("factor", [1, 1.5, 1 / 3])
def test_every_number_is_rounded_as_torch_does(device, factor, dtype):
    h = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).view(-1, 256)
    h = torch.where(h.isinf(), 0, h)  # A GPU pads a row's entries with weights of 0.
    adj = ops.Adjacency(factor * sp.eye_array(len(h), len(h) + 1)).to(device)
    got = ops.propagate(adj, F.pad(h, (0, 0, 0, 1)).to(device)).cpu()
    torch.testing.assert_close(got, (factor * h.float()).to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("width", [7, 136])
def test_the_layers(device, width, dtype):
    x, target = (cases.matrix(30, width, seed).to(dtype) for seed in (0, 1))
    inputs = [x, cases.matrix(1, width, 2)[0].float(), torch.tensor([0.25])]
    ours = [each.to(device).requires_grad_() for each in inputs]
    exact = [each.detach().double().requires_grad_() for each in inputs]
    got = dense.cosine_sum(dense.bias_prelu(*ours), target.to(device))
    want = F.cosine_similarity(F.prelu(exact[0] + exact[1], exact[2]), target.double()).sum()
    assert abs(got.item() - want.item()) < 8 * torch.finfo(dtype).eps
    grads = torch.autograd.grad(got, ours[:2]), torch.autograd.grad(want, exact[:2])
    for pair in zip(*grads, strict=True):
        assert_rounded(*pair, dtype, roundings=4)
