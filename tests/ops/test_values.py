"""Values and gradients of every backend, against the dense float64 equations."""

import functools
import itertools

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import reference
from sgrl_dgl import graphs, ops
from tests.ops import cases
from tests.ops.cases import GRAPHS, WIDTHS, assert_close, dense_loss, dense_tcm, matrix

DTYPES = [torch.float32, torch.float64]


@functools.lru_cache(maxsize=1)
def mixing_weights(shape):
    return matrix(*shape, seed=9)


def results(op, inputs):
    """The op's two outputs, and the gradients of a fixed mix of them."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    out, loss = op(*inputs)
    # Scaled so that the loss's gradient is of order one, like the other's.
    mix = (out * mixing_weights(out.shape).to(out)).sum() + len(inputs[-1]) * loss
    return [out.detach(), loss.detach(), *torch.autograd.grad(mix, inputs)]


def dense_results(matrices, inputs):
    def dense(h, target=None):
        out = dense_tcm(matrices, h)
        return out, dense_loss(out if target is None else target)

    return results(dense, inputs)


def check(adj, hops, inputs, wanted, dtype, device, layout=lambda x: x):
    def fused(h, target=None):
        return ops.tcm_scatter(adj, h, target, hops=hops)

    def apart(h, target=None):
        out = ops.tcm(adj, h, hops=hops)
        return out, ops.scattering_loss(out if target is None else target)

    for op in (fused, apart):
        found = results(op, [layout(x.to(device, dtype, copy=True)) for x in inputs])
        for got, want in zip(found, wanted, strict=True):
            assert_close(got, want, dtype)


def check_graph(graph, inputs, hops, dtype, device, **options):
    adj = ops.Adjacency.from_graph(cases.dgl_graph(*graph)).to(device)
    wanted = dense_results([cases.dense_a_hat(*graph)] * hops, inputs)
    check(adj, hops, inputs, wanted, dtype, device, **options)


@pytest.fixture(scope="module")
def named_case():
    """Make a named graph's inputs and dense results once, for all backends and dtypes."""

    @functools.cache
    def make(name, width, hops, with_target):
        n = GRAPHS[name][0]
        inputs = [matrix(n, width)]
        if with_target:
            inputs.append(matrix(n + 3, width, 1))
        return inputs, dense_results([cases.dense_a_hat(*GRAPHS[name])] * hops, inputs)

    return make


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", GRAPHS)
def test_named_graphs(device, named_case, name, width, dtype):
    adj = ops.Adjacency.from_graph(cases.dgl_graph(*GRAPHS[name])).to(device)
    inputs, wanted = named_case(name, width, hops=1, with_target=True)
    check(adj, 1, inputs, wanted, dtype, device)
    if width > 1 or dtype == torch.float64:  # Else Â h + h can be near 0, where 1/|h| is wild.
        inputs, wanted = named_case(name, width, hops=2, with_target=False)
        check(adj, 2, inputs, wanted, dtype, device)


@settings(max_examples=40)
@given(cases.graphs(), st.integers(2, 300), st.integers(0, 4), st.integers(0, 50))
def test_generated_graphs(device, graph, width, hops, target_rows):
    inputs = [matrix(graph[0], width)] + [matrix(target_rows, width, 1)] * (target_rows > 0)
    check_graph(graph, inputs, hops, torch.float64, device)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("hops", [0, 1, 3])
def test_propagate_has_no_residual(device, hops, dtype):
    graph = GRAPHS["hubs"]
    adj = ops.Adjacency.from_graph(cases.dgl_graph(*graph)).to(device)
    h, power = matrix(graph[0], 7), cases.dense_a_hat(*graph).matrix_power(hops)
    x = h.to(device, dtype).requires_grad_()
    out = ops.propagate(adj, x, hops)
    assert_close(out, power @ h.detach(), dtype)
    assert_close(torch.autograd.grad(out, x, x.detach())[0], power.T @ h.detach(), dtype)
    assert out.data_ptr() != x.data_ptr()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_zero_and_tiny_rows_get_no_gradient(device, dtype):
    h, target = matrix(9, 7), matrix(9, 7, 1)
    h[8] = target[2] = 0
    target[4] = 2.0**-43
    check_graph(GRAPHS["isolated nodes"], [h, target], 1, dtype, device)
    check_graph(GRAPHS["isolated nodes"], [h], 1, dtype, device)
    x = target.to(device, dtype).requires_grad_()
    ops.scattering_loss(x).backward()
    assert (x.grad != 0).any(1).tolist() == [row not in (2, 4) for row in range(9)]


def unaligned(x):
    return x.new_empty(x.numel() + 1)[1:].view_as(x).copy_(x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "layout",
    [unaligned, lambda x: x.T.contiguous().T, lambda x: x.repeat_interleave(2, 1)[:, ::2]],
    ids=["unaligned", "transposed", "strided"],
)
def test_memory_layouts(device, layout, dtype):
    inputs = [matrix(70, 64), matrix(70, 64, 1)]
    check_graph(GRAPHS["random"], inputs, 1, dtype, device, layout=layout)


@pytest.mark.parametrize("used", [0, 1])
@pytest.mark.parametrize("with_target", [False, True])
def test_unused_output(device, used, with_target):
    graph = GRAPHS["random"]
    adj = ops.Adjacency.from_graph(cases.dgl_graph(*graph)).to(device)
    inputs = [matrix(70, 7, seed).requires_grad_() for seed in range(1 + with_target)]
    out = dense_tcm([cases.dense_a_hat(*graph)], inputs[0])
    dense = out, dense_loss(inputs[1] if with_target else out)
    native = ops.tcm_scatter(adj, *(x.to(device) for x in inputs))
    found, wanted = (
        torch.autograd.grad(side[used].sum(), inputs, materialize_grads=True)
        for side in (native, dense)
    )
    for got, want in zip(found, wanted, strict=True):
        assert_close(got, want, torch.float64)


@pytest.mark.parametrize("sizes", [(600, 20), (600, 300, 11), (40, 40), (30, 0, 0)], ids=str)
def test_rectangular_and_directed_blocks(device, sizes):
    blocks = [
        sp.random_array((rows, cols), density=0.6, rng=np.random.default_rng(rows)) / 30
        for cols, rows in itertools.pairwise(sizes)
    ]
    adj = [ops.Adjacency(block).to(device) for block in blocks]
    dense = [torch.from_numpy(block.toarray()) for block in blocks]
    inputs = [matrix(sizes[0], 65), matrix(5, 65, 1)]
    check(adj, len(blocks), inputs, dense_results(dense, inputs), torch.float64, device)


def test_more_rows_than_one_grid(device):
    """Each of a GPU's measuring blocks then takes several batches."""
    h = matrix(10_000, 17)
    assert_close(ops.scattering_loss(h.to(device)), dense_loss(h), torch.float64)


def test_nan_is_not_swallowed(device):
    h = matrix(6, 7).to(device)
    h[3, 2] = float("nan")
    assert ops.scattering_loss(h).isnan()


@pytest.mark.parametrize("hops", [0, 2])
def test_sparse_matmul_reference(hops):
    a_hat, inputs = cases.dense_a_hat(*GRAPHS["random"]), [matrix(70, 7), matrix(70, 7, 1)]
    inputs[1][3] = 0
    csr = reference.csr_tensor(sp.csr_array(a_hat.numpy()), torch.float64)
    found = results(lambda h, t: reference.tcm_scatter(csr, h, t, hops), inputs)
    wanted = results(lambda h, t: (dense_tcm([a_hat] * hops, h), dense_loss(t)), inputs)
    for got, want in zip(found, wanted, strict=True):
        assert_close(got, want, torch.float64)


@pytest.mark.parametrize("with_target", [False, True])
def test_bits_do_not_depend_on_threads(cpu_backend, threads, with_target):
    if cpu_backend == "torch":
        pytest.skip("torch's own sums promise no order")
    n = 6000
    graph = cases.dgl_graph(n, cases.random_edges(n, 30_000) + cases.star(0, 3000))
    adj = ops.Adjacency.from_graph(graph)
    inputs = [matrix(n, 300, seed).float() for seed in range(1 + with_target)]
    runs = []
    for count in (1, 2, 3):
        threads(count)
        runs.append(results(lambda *x: ops.tcm_scatter(adj, *x, hops=2), inputs))
    for run in runs[1:]:
        assert all(torch.equal(a, b) for a, b in zip(runs[0], run, strict=True))


@pytest.mark.parametrize("dtype", [*DTYPES, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_bits_do_not_depend_on_the_width(cpu_backend, weighted, dtype):
    """Wide rows are gathered by groups, in strips, and narrow ones by tiles."""
    if cpu_backend == "torch":
        pytest.skip("torch's own sums promise no order")
    n = 300
    if weighted:  # The rows have from 0 to n - 1 entries.
        adj = ops.Adjacency(sp.csr_array(matrix(n, n).tril(-1).numpy()))
    else:
        edges = cases.random_edges(n, 1500) + cases.star(0, n - 1)
        adj = ops.Adjacency.from_graph(cases.dgl_graph(n, edges))
    h = matrix(n, 1100).to(dtype)
    for product in ops.tcm, ops.propagate:
        narrow = [product(adj, columns) for columns in h.split(100, dim=1)]
        assert torch.equal(product(adj, h), torch.cat(narrow, dim=1))


@pytest.fixture(scope="module")
def large_case():
    n = 6400
    a_hat = graphs.normalised_adjacency(
        graphs.undirected_adjacency(n, *np.array(cases.random_edges(n, 9000)).T)
    )
    inputs = [matrix(n, 1024), matrix(n, 1024, 1)]
    return a_hat, inputs, dense_results([reference.csr_tensor(a_hat, torch.float64)], inputs)


def test_matrices_large_enough_to_be_streamed(cpu_backend, large_case):
    a_hat, inputs, wanted = large_case
    check(ops.Adjacency(a_hat), 1, inputs, wanted, torch.float32, "cpu")


def test_outputs_are_ordinary_tensors(cpu_backend):
    adj, h = ops.Adjacency(sp.eye_array(3000)), torch.ones(3000, 1024)
    first = ops.tcm(adj, h)
    ops.tcm(adj, 5 * h)
    assert (first == 2).all()
    assert (h == 1).all()
    assert first.resize_(4000, 1024)[2999, 1023] == 2


@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 2.0**70), (torch.float64, 2.0**600)])
def test_rows_whose_squares_overflow(device, dtype, size):
    h = matrix(20, 36).requires_grad_()
    (want := dense_loss(h)).backward()
    huge = (size * h.detach()).to(device, dtype).requires_grad_()
    (got := ops.scattering_loss(huge)).backward()
    assert_close(got, want.detach(), dtype)
    assert_close(size * huge.grad, h.grad, dtype)


def test_one_entry_makes_a_matrix_asymmetric():
    a = graphs.undirected_adjacency(300, *np.array(cases.random_edges(300, 2000)).T)
    assert graphs.is_symmetric(a)
    for value in 2.0, np.nextafter(1, 2):
        a.data[7] = value
        assert not graphs.is_symmetric(a)
