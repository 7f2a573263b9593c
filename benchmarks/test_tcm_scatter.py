"""The fused op, forward and backward, beside every peer."""

import functools

import pytest
import torch

from benchmarks import measure, peers, workloads
from sgrl_dgl import graphs, ops
from sgrl_dgl.nn.aggregation import dgl_supports

each_graph = pytest.mark.parametrize("graph", workloads.SIZES)


@functools.lru_cache(maxsize=1)
def case(graph, width, hops, device):
    """The operands, and the reference's results."""
    a = workloads.inputs(graph)[0]
    operands = peers.operands(a.shape[0], width, device)
    return operands, peers.torch_csr(a, device)(*operands, hops)


@pytest.mark.parametrize("side", peers.SIDES)
@pytest.mark.parametrize("hops", [1, 3])
@pytest.mark.parametrize("width", [64, 256, 1024])
@each_graph
def test_tcm_scatter(benchmark, median_seconds, record, device, graph, width, hops, side):
    if side == "DGL copy_u" and not dgl_supports(device):
        pytest.skip("DGL is absent, or was built without CUDA")
    if side == "by hand, compiled" and ops.backend_name(device) == "torch":
        pytest.skip("torch.compile needs a compiler")
    benchmark.group = f"tcm_scatter on {workloads.label(graph)}, width {width}, k = {hops}"
    a = workloads.inputs(graph)[0]
    operands, wanted = case(graph, width, hops, device)
    step = functools.partial(peers.SIDES[side](a, device), *operands, hops)
    once = measure.seconds(lambda: peers.assert_agree(step(), wanted))

    headline = (width, hops) == (1024, 1)
    record(
        "op",
        graph=workloads.label(graph),
        nodes=a.shape[0],
        width=width,
        hops=hops,
        side=side,
        seconds=median_seconds(step, 3) if headline else median_seconds(step, 1, 0.4, once),
        bytes=measure.peak_bytes(step, device) if headline else None,
    )


@pytest.mark.parametrize("side", ["ops.tcm", "torch.addmm"])
@each_graph
def test_tcm(benchmark, median_seconds, record, device, graph, side):
    """On a GPU, `torch.addmm` is cuSPARSE."""
    benchmark.group = f"tcm on {workloads.label(graph)}"
    a = workloads.inputs(graph)[0]
    h = peers.operands(a.shape[0], 1024, device)[0]
    adj, a_hat = ops.Adjacency(graphs.normalised(a)).to(device), peers.csr(a, device)
    calls = {"ops.tcm": lambda: ops.tcm(adj, h), "torch.addmm": lambda: torch.addmm(h, a_hat, h)}
    peers.assert_agree([calls["ops.tcm"]()], [calls["torch.addmm"]()])
    record("tcm", graph=workloads.label(graph), side=side, seconds=median_seconds(calls[side], 7))


@each_graph
def test_planning(benchmark, median_seconds, record, device, graph):
    benchmark.group = "Adjacency.from_graph"
    a = workloads.inputs(graph)[0]
    seconds = median_seconds(lambda: ops.Adjacency.from_graph(a).to(device), 3)
    record("plan", graph=workloads.label(graph), seconds=seconds)


def test_memory_bandwidth(median_seconds, record, device):
    source, copy = (torch.ones(2**27, device=device) for _ in range(2))
    seconds = median_seconds(lambda: copy.copy_(source), 7)
    record("bandwidth", bytes_per_second=2 * source.nbytes / seconds)


@pytest.mark.parametrize("factor", [1, 10])
def test_scaling(benchmark, median_seconds, record, device, factor):
    benchmark.group = "tcm_scatter on generated graphs, in multiples of physics"
    case.cache_clear()
    nodes, edges = (factor * size for size in workloads.SIZES["physics"][:2])
    a = workloads.power_law_graph(nodes, edges)
    step = functools.partial(peers.fused(a, device), *peers.operands(nodes, 1024, device), 1)
    seconds, memory = median_seconds(step, 5), measure.peak_bytes(step, device)
    record("scaling", nodes=nodes, edges=a.nnz, seconds=seconds, bytes=memory)
