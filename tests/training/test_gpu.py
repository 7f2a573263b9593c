"""What differs on a GPU. The first tests need none, and the rest skip without one.

tests/commands/test_on_pretend_gpu.py runs the commands on a pretend one.
"""

import contextlib
import types

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from sgrl_dgl import SGRL, InputError, TrainingError, devices, ops, pipeline
from sgrl_dgl.data.convert import as_graph_data
from sgrl_dgl.distributed.launch import join_ranks
from sgrl_dgl.methods.sgrl import PaperSGRL
from sgrl_dgl.ops import backend, self_check
from sgrl_dgl.training import loop
from sgrl_dgl.training.budget import MemoryBudget, report_gpu_memory
from tests.ops import cases
from tests.support import begun, small_graph

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
each_model = pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "fast"},
        {"recipe": "fast", "batch_size": 50, "fanout": 2},
        {"recipe": "fast", "hidden_dim": 256},  # It then has all its views.
        {"recipe": "paper"},
        {"recipe": "paper", "encoder": "sage", "layers": 2, "hops": 0},
        {"recipe": "fast", "hidden_dim": 256, "batch_size": 50, "fanout": 2},
    ],
    ids=str,
)
each_density = pytest.mark.parametrize("density", [0.02, 0.3])


def tolerance(settings, usual):
    """The own view's loss magnifies the rounding between nodes with equal features."""
    return 5e-3 if settings.get("hidden_dim") == 256 else usual


def job(device, density=0.2, **settings):
    chosen = {"recipe": "paper", "hidden_dim": 16, "epochs": 7} | settings
    model, trainer, graph = begun(small_graph(density=density), device, **chosen)
    return types.SimpleNamespace(trainer=trainer, embeddings=lambda: model.embed_to_memory(graph))


def test_losses_are_read_in_bulk_and_still_checked(monkeypatch):
    monkeypatch.setattr(loop, "EPOCHS_PER_READ", {"cpu": 3})
    read = []
    trainer = job("cpu").trainer
    trainer.run(lambda: read.append(len(trainer.history)))
    assert read == [0, 0, 3, 3, 3, 6, 7]
    with pytest.raises(TrainingError, match="learning rate"):
        job("cpu", online_lr=1e30).trainer.run()


def list_gpus(monkeypatch, count, current, ones=lambda *shape, device: torch.zeros(1)):
    for name, value in {
        "is_available": True,
        "device_count": count,
        "current_device": current,
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch, "ones", ones)


def test_auto_takes_a_gpu(monkeypatch):
    list_gpus(monkeypatch, count=2, current=1)
    assert devices.choose_device("auto") == torch.device("cuda:1")


def test_a_card_that_torch_has_no_code_for_is_not_used(monkeypatch):
    def fail(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    list_gpus(monkeypatch, count=1, current=0, ones=fail)
    with pytest.warns(UserWarning, match="staying on the CPU.*no kernel image"):
        assert devices.choose_device("auto") == torch.device("cpu")
    with pytest.raises(InputError, match=r"no kernel image is available\); use cpu"):
        devices.choose_device("cuda")


def test_more_ranks_than_gpus(monkeypatch):
    list_gpus(monkeypatch, count=1, current=0)
    for name, value in {"LOCAL_RANK": "0", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="--nproc-per-node 1"), join_ranks("auto", {}):
        pass


@pytest.mark.parametrize("epochs", [0, 1])
def test_running_out_of_gpu_memory_gives_our_message(monkeypatch, epochs):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(ops.dense, "bias_prelu", fail)
    with pytest.raises(InputError, match="run out of memory; work in batches"):
        SGRL("paper", 4, epochs=epochs).fit(small_graph())


def test_a_gpus_budget_counts_the_features(monkeypatch):
    data = as_graph_data(small_graph().adjacency, np.random.default_rng(0).random((120, 5000)))
    plan = pipeline.plan_training(data, {"recipe": "paper", "hidden_dim": 1}, torch.device("cpu"))
    plan.graph.device = torch.device("cuda")
    budget = MemoryBudget(PaperSGRL, plan.settings, plan.graph, training=True)
    for name, value in {"memory_reserved": 0, "memory_allocated": 0, "mem_get_info": [2e6]}.items():
        monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value)
    assert budget.tensor_bytes() < 2e6
    with pytest.raises(InputError, match="on cuda"):
        budget.check()


def test_without_the_cuda_library_it_says_so_once(monkeypatch):
    monkeypatch.setattr(backend, "load_failure", lambda kind: "nvcc was not found")
    with (
        backend.use_backend("auto"),
        pytest.warns(RuntimeWarning, match="nvcc was not found") as seen,
    ):
        assert [ops.backend_name("cuda"), ops.backend_name("cuda:0")] == ["torch", "torch"]
    assert len(seen) == 1


def test_the_self_check_passes_right_kernels(device):
    if ops.backend_name(device) != "torch":  # Which has no kernels for the layers.
        assert self_check.first_fault(ops.registered.kernels(device), device) is None


@pytest.mark.parametrize("dtype", self_check.TOLERANCES, ids=str)
@pytest.mark.parametrize("name", self_check.REFERENCES)
def test_the_self_check_refuses_wrong_kernels(monkeypatch, name, dtype):
    def slightly_wrong(*arguments):
        result = self_check.REFERENCES[name](*arguments)
        for part in result if isinstance(result, tuple) else [result]:
            if part is not None and part.dtype == dtype:
                part[-1, -1] += 10 * self_check.TOLERANCES[dtype]
        return result

    wrong = types.SimpleNamespace(**self_check.REFERENCES | {name: slightly_wrong})
    monkeypatch.setattr(self_check, "kernels", lambda device: wrong)
    with pytest.raises(RuntimeError, match=f"{name}.*SGRL_BACKEND=torch"):
        self_check.check_once.__wrapped__(torch.device("cpu"))


@contextlib.contextmanager
def waiting_is_an_error():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
def test_a_kernel_that_finds_no_gpu_memory_gives_our_message():
    many_rows = ops.Adjacency(sp.eye_array(2**20, 1)).to("cuda")
    wide_row = torch.ones(1, 2**20, device="cuda")
    with (
        pytest.raises(InputError, match="run out of memory"),
        report_gpu_memory(PaperSGRL, PaperSGRL.DEFAULTS, training=True),
    ):
        ops.propagate(many_rows, wide_row)  # The result would take 4 TB.


@needs_gpu
def test_the_fallback_on_a_gpu_is_right_and_repeatable_and_never_waits():
    adj = ops.Adjacency.from_graph(cases.dgl_graph(*cases.GRAPHS["hubs"])).to("cuda")
    h = torch.randn(adj.shape[0], 64, device="cuda")
    with backend.use_backend("torch"):
        first = ops.tcm_scatter(adj, h, h, hops=2)
        with waiting_is_an_error():
            second = ops.tcm_scatter(adj, h, h, hops=2)
    torch.testing.assert_close(second, first, rtol=0, atol=0)
    torch.testing.assert_close(first, ops.tcm_scatter(adj, h, h, hops=2), rtol=1e-4, atol=1e-4)


@needs_gpu
@each_model
def test_the_same_seed_gives_the_same_bits_on_a_gpu(settings):
    first, second = job("cuda", **settings), job("cuda", **settings)
    for each in first, second:
        each.trainer.run()
    np.testing.assert_array_equal(first.embeddings(), second.embeddings())


@needs_gpu
@each_model
@each_density
def test_training_on_a_gpu_matches_the_cpu_and_never_waits(settings, density):
    assert ops.backend_name("cuda") == "cuda"
    on_gpu, on_cpu = job("cuda:0", density, **settings), job("cpu", density, **settings)
    for each in on_gpu, on_cpu:
        each.trainer.run()
    np.testing.assert_allclose(
        on_gpu.embeddings(), on_cpu.embeddings(), atol=tolerance(settings, 1e-3)
    )
    on_gpu.trainer.history += on_gpu.trainer.history  # A later epoch draws a fresh batch.
    with waiting_is_an_error():
        on_gpu.trainer.train_step()


@needs_gpu
def test_a_cuda_graph_replays_the_op_bit_for_bit():
    adj = ops.Adjacency.from_graph(cases.dgl_graph(*cases.GRAPHS["hubs"])).to("cuda")
    inputs = [torch.randn(adj.shape[0], 64, device="cuda", requires_grad=True) for _ in range(2)]

    def step():
        out, loss = ops.tcm_scatter(adj, *inputs, hops=2)
        return out.detach(), loss.detach(), *torch.autograd.grad(out.square().sum() + loss, inputs)

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph, stream=side):
        captured = step()
    for x in inputs:
        x.detach().normal_()
    graph.replay()
    torch.testing.assert_close(captured, step(), rtol=0, atol=0)


@needs_gpu
def test_a_cuda_graph_replays_a_whole_epoch():
    eager, captured, graph = job("cuda"), job("cuda"), torch.cuda.CUDAGraph()
    (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        captured.trainer.train_step()
    with torch.cuda.graph(graph, stream=side):
        captured.trainer.train_step()
    torch.cuda.synchronize()
    for _ in range(6):
        graph.replay()
    eager.trainer.run()
    np.testing.assert_allclose(captured.embeddings(), eager.embeddings(), atol=1e-4)
