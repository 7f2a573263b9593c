"""Whole epochs with their peak memory, and the op under a tuned allocator."""

import platform

import pytest

from benchmarks import workloads
from benchmarks.worker import in_new_process

# glibc then keeps freed memory, so that a new tensor costs no page faults; torch asks for
# huge pages.
TUNED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "THP_MEM_ALLOC_ENABLE": "1"}


@pytest.fixture
def worker(benchmark, device):
    benchmark.group = "whole processes (their figures are in the tables below)"
    return lambda task, graph, **environment: benchmark.pedantic(
        in_new_process, (task, graph, device), environment
    )


@pytest.mark.parametrize(
    ("task", "graph"), [("epoch", "photo"), ("epoch", "physics"), ("pyg_epoch", "photo")]
)
def test_epoch(worker, record, task, graph):
    if task == "pyg_epoch":
        pytest.importorskip("torch_geometric", reason="needs `pip install torch-geometric`")
    record(task, graph=workloads.label(graph), **worker(task, graph))


@pytest.mark.parametrize("graph", workloads.SIZES)
def test_tuned_allocator(full, worker, record, device, graph):
    if device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        pytest.skip("tunes glibc's allocator")
    for side, seconds in worker("op", graph, **TUNED).items():
        record("tuned", graph=workloads.label(graph), side=side, seconds=seconds)
