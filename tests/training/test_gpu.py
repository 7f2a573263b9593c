"""What differs on a GPU. The first tests need none, and the rest skip without one."""

import contextlib
import sys
import types

import numpy as np
import pytest
import torch

from sgrl_dgl import SGRL, InputError, TrainingError, devices, ops, pipeline
from sgrl_dgl.data.convert import as_graph_data
from sgrl_dgl.distributed.launch import join_ranks
from sgrl_dgl.methods.sgrl import PaperSGRL
from sgrl_dgl.nn import aggregation
from sgrl_dgl.ops import backend, self_check, torch_kernels
from sgrl_dgl.training import loop
from sgrl_dgl.training.budget import MemoryBudget
from tests.ops import cases
from tests.support import begun, small_graph

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
each_model = pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "fast"},
        {"recipe": "paper"},
        {"recipe": "paper", "encoder": "sage", "layers": 2, "hops": 0},
        {"recipe": "fast", "batch_size": 50, "fanout": 2},
    ],
    ids=str,
)
each_density = pytest.mark.parametrize("density", [0.02, 0.3])


def job(device, density=0.2, **settings):
    chosen = {"recipe": "paper", "hidden_dim": 16, "epochs": 7} | settings
    model, trainer, graph = begun(small_graph(density=density), device, **chosen)
    return types.SimpleNamespace(trainer=trainer, embeddings=lambda: model.embed_to_memory(graph))


@each_model
@each_density
def test_an_epoch_reads_nothing_back_and_stays_on_its_device(monkeypatch, settings, density):
    """A meta tensor has no values, so reading one raises, as does mixing it with the CPU's."""
    monkeypatch.setattr(aggregation, "dgl_supports", lambda device: False)
    monkeypatch.setattr(
        sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *a, **k: None
    )
    monkeypatch.setattr(torch, "autocast", lambda *a, **k: contextlib.nullcontext())
    losses = job("meta", density, **settings).trainer.train_step()
    assert {loss.device.type for loss in losses.values()} == {"meta"}


@pytest.mark.parametrize("method", ["dgi", "grace", "bgrl"])
def test_the_baselines_stay_on_their_device(monkeypatch, method):
    test_an_epoch_reads_nothing_back_and_stays_on_its_device(monkeypatch, {"method": method}, 0.02)


@each_model
@each_density
def test_the_gpus_python_path_gives_the_same_embeddings(monkeypatch, settings, density):
    def embeddings():
        trained = job("cpu", density, **settings)
        trained.trainer.run()
        return trained.embeddings()

    want = embeddings()
    monkeypatch.setattr(aggregation, "dgl_supports", lambda device: False)
    monkeypatch.setattr(ops.dense, "_native", lambda like: False)
    monkeypatch.setattr(ops.dense, "_has_kernels", lambda like: density > 0.1)
    np.testing.assert_allclose(embeddings(), want, atol=1e-4)


def test_losses_are_read_in_bulk_and_still_checked(monkeypatch):
    monkeypatch.setattr(loop, "EPOCHS_PER_READ", {"cpu": 3})
    read = []
    trainer = job("cpu").trainer
    trainer.run(lambda: read.append(len(trainer.history)))
    assert read == [0, 0, 3, 3, 3, 6, 7]
    with pytest.raises(TrainingError, match="learning rate"):
        job("cpu", online_lr=1e30).trainer.run()


def test_auto_takes_a_gpu(monkeypatch):
    for name, value in {"is_available": True, "device_count": 2, "current_device": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert devices.choose_device("auto") == torch.device("cuda:1")


def test_more_ranks_than_gpus(monkeypatch):
    for name, value in {"is_available": True, "device_count": 1, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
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
    assert self_check.first_fault(ops.registered.kernels(device), device) is None


@pytest.mark.parametrize("name", ["sweep", "unit_sums_backward"])
def test_the_self_check_refuses_wrong_kernels(monkeypatch, name):
    def slightly_wrong(*arguments):
        result = getattr(torch_kernels, name)(*arguments)
        (result[0] if name == "sweep" else result)[-1, -1] += 0.01
        return result

    wrong = types.SimpleNamespace(**vars(torch_kernels) | {name: slightly_wrong})
    monkeypatch.setattr(self_check, "kernels", lambda device: wrong)
    with pytest.raises(RuntimeError, match=f"{name}.*SGRL_BACKEND=torch"):
        self_check.check_once.__wrapped__(torch.device("cpu"))


@needs_gpu
@each_model
@each_density
def test_training_on_a_gpu_matches_the_cpu_and_never_waits(settings, density):
    assert ops.backend_name("cuda") == "cuda"
    on_gpu, on_cpu = job("cuda:0", density, **settings), job("cpu", density, **settings)
    for each in on_gpu, on_cpu:
        each.trainer.run()
    np.testing.assert_allclose(on_gpu.embeddings(), on_cpu.embeddings(), atol=1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_gpu.trainer.train_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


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
