"""Measurements that need a process of their own: `python -m benchmarks.worker TASK
GRAPH DEVICE`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch

from benchmarks import peers, workloads
from benchmarks.measure import finished, interleaved
from sgrl_dgl import SGRL, GraphData, pipeline
from sgrl_dgl.memory import process_bytes
from sgrl_dgl.ops import dense
from sgrl_dgl.training.budget import MemoryBudget


def in_new_process(task, graph, device, **environment):
    command = [sys.executable, "-m", "benchmarks.worker", task, graph, str(device)]
    output = subprocess.check_output(
        command, cwd=Path(__file__).parent.parent, env=os.environ | environment
    )
    return json.loads(output.splitlines()[-1])


def peak(device):
    return (
        torch.cuda.max_memory_allocated(device) if device.type == "cuda" else process_bytes("VmHWM")
    )


def dense_products(nodes, width, device):
    """The six N×d×d products of an epoch: two layers of the predictor, forward and
    twice backward."""
    x, out = (torch.rand(nodes, width, device=device) for _ in range(2))
    weight = torch.rand(width, width, device=device)

    def with_mm():
        for _ in range(2):
            torch.mm(x, weight.T, out=out), torch.mm(x, weight, out=out), out.T @ x

    def with_onednn():
        product = dense._onednn if x.is_cpu and dense._HAS_ONEDNN else dense.linear
        for rows in dense.row_chunks(x, width) * 2:
            product(x[rows], weight), product(x[rows], weight.T), product(out[rows].T, x[rows].T)

    return {"torch.mm": with_mm, "oneDNN": with_onednn}


def trainer_of(a, features, device, **options):
    data = GraphData.from_arrays("graph", a, features)
    plan = pipeline.plan_training(data, {"recipe": "paper", **options}, device)
    return pipeline.start_training(plan)[1]


def epoch(a, features, device):
    trainer = trainer_of(a, features, device)
    calls = {"epoch": trainer.train_step}
    for _ in range(2):
        trainer.train_step()
    memory = peak(device)
    if dense.is_faster_in("bfloat16", device):
        calls["bfloat16"] = trainer_of(a, features, device, precision="bfloat16").train_step
    calls |= dense_products(a.shape[0], trainer.settings.hidden_dim, device)
    return interleaved({k: finished(call, device) for k, call in calls.items()}, 3) | {
        "bytes": memory
    }


def pyg_epoch(a, features, device):
    from benchmarks.pyg_sgrl import make_epoch

    call = finished(make_epoch(a, features, device), device)
    call()
    return interleaved({"epoch": call}, 1) | {"bytes": peak(device)}


# The settings, the nodes, and the numbers of sparse and of signed columns.
MEMORY_JOBS = {
    "paper, sparse": ({"recipe": "paper", "hidden_dim": 512}, 60_000, 5000, 0),
    "paper, dense": ({"recipe": "paper", "hidden_dim": 128}, 60_000, 0, 500),
    "fast, sparse with signed columns": ({"hidden_dim": 256}, 100_000, 50_000, 3),
    "fast, dense": ({"hidden_dim": 256}, 100_000, 0, 300),
}


def memory(job, device):
    """What a run adds to the process, and what the check expects it to."""
    chosen, nodes, sparse, signed = MEMORY_JOBS[job]
    rng = np.random.default_rng(0)
    x = rng.standard_normal((nodes, signed), np.float32)
    if sparse:
        counts = sp.random_array((nodes, sparse), density=20 / sparse, rng=rng)
        x = sp.hstack([counts, sp.csr_array(x)], format="csr")
    data = GraphData.from_arrays(job, workloads.power_law_graph(nodes, 5 * nodes), x)
    plan = pipeline.plan_training(data, chosen | {"epochs": 2}, device)
    SGRL(hidden_dim=2, epochs=1).fit(sp.eye_array(9, k=1), np.eye(9))  # Finishes the imports.
    before = 0 if device.type == "cuda" else process_bytes("VmRSS")
    model, trainer = pipeline.start_training(plan)
    trainer.run()
    model.embed_to_memory(plan.graph)
    budget = MemoryBudget(type(model.method), plan.settings, plan.graph, training=True)
    expected = budget.tensor_bytes() + (0 if device.type == "cuda" else budget.host_bytes())
    return {"estimate": expected, "peak": peak(device) and peak(device) - before}


def op(a, features, device):
    operands = peers.operands(a.shape[0], 1024, device)
    steps = {
        name: peers.SIDES[name](a, device)
        for name in ("fused", "torch CSR", "DGL copy_u", "by hand")
    }
    calls = {name: lambda step=step: step(*operands, 1) for name, step in steps.items()}
    interleaved(calls, 2)
    return interleaved(calls, 3)


if __name__ == "__main__":
    task, graph, device = sys.argv[1:]
    work = {"epoch": epoch, "pyg_epoch": pyg_epoch, "op": op, "memory": memory}[task]
    given = [graph] if task == "memory" else workloads.inputs(graph)
    print(json.dumps(work(*given, torch.device(device))))
