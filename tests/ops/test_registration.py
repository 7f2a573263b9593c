"""The ops are good citizens of torch."""

import pytest
import torch
from torch.autograd import forward_ad

from sgrl_dgl import ops
from sgrl_dgl.ops import backend
from tests.ops import cases
from tests.support import require


def operands(device, dtype=torch.float64):
    adj = ops.Adjacency.from_graph(cases.dgl_graph(8, cases.random_edges(8, 12))).to(device)
    h, target = (cases.matrix(8, 5, seed).to(device, dtype).requires_grad_() for seed in (0, 1))
    return adj, h, target


@pytest.mark.parametrize("hops", [0, 1, 2])
def test_gradcheck(device, hops):
    adj, h, target = operands(device)
    assert torch.autograd.gradcheck(lambda *x: ops.tcm_scatter(adj, *x, hops=hops), (h, target))
    assert torch.autograd.gradcheck(lambda x: ops.tcm_scatter(adj, x, hops=hops), h)
    assert torch.autograd.gradcheck(lambda x: ops.propagate(adj, x, hops), h)
    assert torch.autograd.gradcheck(ops.scattering_loss, h)
    assert torch.autograd.gradgradcheck(lambda x: ops.tcm(adj, x, hops), h)


def test_opcheck(device):
    adj, h, target = operands(device, torch.float32)
    plans = adj._tensors() * 2
    sums = torch.ones(6, dtype=torch.float64, device=device)
    for op, arguments in [
        (torch.ops.sgrl.tcm_scatter, (h, target, plans)),
        (torch.ops.sgrl.tcm_scatter, (h, None, plans)),
        (torch.ops.sgrl.propagate, (h, plans, True)),
        (torch.ops.sgrl.unit_sums, (h,)),
        (torch.ops.sgrl.unit_sums_backward, (h.detach(), sums, target.detach())),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_compiles_without_graph_breaks(compiler):
    if compiler == "inductor":
        require(not backend.load_failure("cpu"), "a C++ compiler")
    adj, h, target = operands("cpu", torch.float32)

    def step(h, target):
        out, loss = ops.tcm_scatter(adj, ops.propagate(adj, h), target, hops=2)
        out, other = ops.tcm_scatter(adj, ops.tcm(adj, out, hops=0))
        return out.square().mean() + loss + other + ops.scattering_loss(h)

    compiled = torch.compile(step, fullgraph=True, backend=compiler)
    got, want = compiled(h, target), step(h, target)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(y, (h, target)) for y in (got, want)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_autocast_computes_in_float32(device, dtype):
    adj, h, target = operands(device, dtype)
    with torch.autocast(device.type, torch.bfloat16):
        out, loss = ops.tcm_scatter(adj, h, target)
    want = ops.tcm_scatter(adj, h.float(), target.float())
    torch.testing.assert_close((out, loss), want, rtol=0, atol=0)
    (out.sum() + loss).backward()
    assert h.grad.dtype == target.grad.dtype == dtype


@pytest.mark.parametrize("transform", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("output", [0, 1])
def test_torch_func_gives_the_right_derivatives(transform, output):
    adj, h, _ = operands("cpu")

    def call(h):
        return ops.tcm_scatter(adj, ops.propagate(adj, h), hops=2)[output]

    want = torch.autograd.functional.jacobian(call, h)
    assert want.abs().max() > 0.001
    torch.testing.assert_close(transform(call)(h.detach()), want)


def test_forward_mode_without_torch_func():
    adj, h, tangent = (x.detach() if torch.is_tensor(x) else x for x in operands("cpu"))
    with torch.no_grad(), forward_ad.dual_level():
        found = forward_ad.unpack_dual(ops.tcm(adj, forward_ad.make_dual(h, tangent))).tangent
    torch.testing.assert_close(found, ops.tcm(adj, tangent))


def test_a_second_derivative_of_the_loss_is_not_silently_zero():
    h = operands("cpu")[1]
    want = torch.autograd.functional.hessian(cases.dense_loss, h)
    torch.testing.assert_close(torch.autograd.functional.hessian(ops.scattering_loss, h), want)
