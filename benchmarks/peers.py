"""Each way of computing the op and both its gradients.

A side is built from the matrix A, outside the timing. It takes (h, target, grad, hops) and returns
(h_topology, loss, grad_h, grad_target), all freshly allocated.
"""

import functools

import torch

from benchmarks import mkl, reference
from sgrl_dgl import _dgl, graphs, ops
from sgrl_dgl.ops.torch_kernels import EPSILON


def with_autograd(forward):
    def step(h, target, grad, hops):
        h, target = h.detach().requires_grad_(), target.detach().requires_grad_()
        out, loss = forward(h, target, hops)
        return out, loss, *torch.autograd.grad([out, loss], [h, target], [grad, None])

    return step


def fused(a, device):
    adj = ops.Adjacency(graphs.normalised_adjacency(a)).to(device)
    return with_autograd(functools.partial(ops.tcm_scatter, adj))


def halves(a, device):
    adj = ops.Adjacency(graphs.normalised_adjacency(a)).to(device)
    return with_autograd(lambda h, t, hops: (ops.tcm(adj, h, hops), ops.scattering_loss(t)))


def csr(a, device):
    return reference.csr_tensor(graphs.normalised_adjacency(a)).to(device)


def torch_csr(a, device):
    return with_autograd(functools.partial(reference.tcm_scatter, csr(a, device)))


def torch_coo(a, device):
    coo = csr(a, device).to_sparse_coo().coalesce()
    return with_autograd(functools.partial(reference.tcm_scatter, coo))


def loss_by_hand(h):
    """The loss and its gradient by the kernels' own identity, with one N×d allocation."""
    norm = torch.linalg.vector_norm(h, dim=1)
    scale = torch.where(norm > EPSILON, 1 / norm, 0)
    centre = scale @ h / len(h)
    loss = centre @ centre - (scale > 0).float().mean()
    g = centre * (2 / len(h))
    return loss, (h * (-(h @ g) * scale**3)[:, None]).addr_(scale, g)


def loss_for_inductor(h):
    """The same, in the pointwise form that torch.compile fuses."""
    norm = torch.linalg.vector_norm(h, dim=1, keepdim=True)
    scale = torch.where(norm > EPSILON, 1 / norm, 0)
    centre = scale[:, 0] @ h / len(h)
    loss = centre @ centre - (scale > 0).float().mean()
    g = centre * (2 / len(h))
    return loss, scale * (g - (h * g).sum(1, keepdim=True) * scale * scale * h)


@functools.cache
def compiled_loss():
    return torch.compile(loss_for_inductor, dynamic=True, fullgraph=True)


def with_manual_backward(tcm, loss_and_gradient):
    def step(h, target, grad, hops):
        loss, grad_target = loss_and_gradient(target)
        return tcm(h, hops), loss, tcm(grad, hops), grad_target  # Â is symmetric.

    return step


def addmm_tcm(a, device):
    a_hat = csr(a, device)

    def tcm(h, hops):
        x = h
        for _ in range(hops - 1):
            x = a_hat @ x
        return torch.addmm(h, a_hat, x)

    return tcm


def by_hand(a, device):
    return with_manual_backward(addmm_tcm(a, device), loss_by_hand)


def by_hand_compiled(a, device):
    """torch.compile can't trace sparse tensors, so it gets the dense half."""
    return with_manual_backward(addmm_tcm(a, device), compiled_loss())


def dgl_copy_u(a, device):
    """With the loss by hand and, on a CPU, 64 columns at a time, which is fastest for DGL."""
    dgl = _dgl.load("this peer")
    looped, scale = graphs.with_loops(a)
    graph = graphs.to_graph(looped).to(device)
    scale = torch.from_numpy(scale).float().to(device)[:, None]

    def tcm(h, hops):
        out, width = torch.empty_like(h), 64 if h.is_cpu else h.shape[1]
        for tile, result in zip(h.split(width, 1), out.split(width, 1), strict=True):
            x = dgl.ops.copy_u_sum(graph, tile * scale)
            for _ in range(hops - 1):
                x = dgl.ops.copy_u_sum(graph, x.mul_(scale * scale))
            torch.addcmul(tile, x, scale, out=result)
        return out

    return with_manual_backward(tcm, loss_by_hand)


def with_product(times):
    """`times(x, add)` gives Â x + add."""

    def tcm(h, hops):
        x = h
        for _ in range(hops - 1):
            x = times(x, None)
        return times(x, h)

    return with_manual_backward(tcm, loss_by_hand)


def torch_reduce(a, device):
    a_hat = csr(a, device)

    def times(x, add):
        out = torch.sparse.mm(a_hat, x, reduce="sum")
        return out if add is None else out.add_(add)

    return with_product(times)


def mkl_optimised(a, device):
    return with_product(mkl.Matrix(graphs.normalised_adjacency(a)).times)


def fused_in_16_bits(a, device):
    """Its operands are converted once, outside the timing."""
    step, converted = fused(a, device), functools.lru_cache(3)(torch.Tensor.bfloat16)
    return lambda h, target, grad, hops: step(*map(converted, (h, target, grad)), hops)


SIDES = {
    "fused": fused,
    "halves apart": halves,
    "bfloat16": fused_in_16_bits,
    "torch CSR": torch_csr,
    "torch COO": torch_coo,
    "DGL copy_u": dgl_copy_u,
    "by hand": by_hand,
    "reduce=sum": torch_reduce,
    "MKL": mkl_optimised,
    "by hand, compiled": by_hand_compiled,
}
PEERS = list(SIDES)[3:]
SLOW = "halves apart", "torch COO", "by hand, compiled"  # Only in the full grid.


def operands(nodes, width, device):
    """h, target and the incoming gradient. Like a PReLU's output, they are off centre."""
    generator = torch.Generator(device).manual_seed(0)
    return [
        torch.rand(nodes, width, generator=generator, device=device).sub_(0.3) for _ in range(3)
    ]


def assert_agree(found, wanted):
    for got, want in zip(found, wanted, strict=True):
        error = torch.dist(got.detach().float(), want.detach()) / want.detach().norm()
        assert error < (1e-2 if found[0].dtype == torch.bfloat16 else 1e-4), (
            f"a side is off by {error:.1e}"
        )
