"""Measurements that need a process of their own: `python -m benchmarks.worker TASK
GRAPH DEVICE`."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from sgrl_dgl.training.devices import DeviceGraph
from sgrl_dgl.training.recipes import resolve

from benchmarks import peers, workloads
from benchmarks.measure import finished, interleaved
from sgrl_dgl import SGRL
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.memory import process_bytes
from sgrl_dgl.methods.sgrl import SGRLModel
from sgrl_dgl.model import begin
from sgrl_dgl.ops import dense
from sgrl_dgl.training.budget import estimate

PHOTO = SGRLModel.DEFAULTS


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


def trainer_of(settings, a, features, device):
    return begin(settings, DeviceGraph(Inputs(a, features), device))[1]


def epoch(a, features, device):
    trainer = trainer_of(PHOTO, a, features, device)
    calls = {"epoch": trainer.train_step}
    for _ in range(2):
        trainer.train_step()
    memory = peak(device)
    if dense.is_faster_in("bfloat16", device):
        narrow = dataclasses.replace(PHOTO, precision="bfloat16")
        calls["bfloat16"] = trainer_of(narrow, a, features, device).train_step
    calls |= dense_products(a.shape[0], PHOTO.hidden_dim, device)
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
    inputs = Inputs(workloads.power_law_graph(nodes, 5 * nodes), x)
    settings = resolve(chosen | {"epochs": 2}, inputs.sizes)
    SGRL(hidden_dim=2, epochs=1).fit(sp.eye_array(9, k=1), np.eye(9))  # Finishes the imports.
    before = 0 if device.type == "cuda" else process_bytes("VmRSS")
    model, trainer = begin(settings, graph := DeviceGraph(inputs, device))
    trainer.run()
    model.embeddings(graph)
    expected = estimate(settings, inputs)[device.type == "cuda" :]
    return {"estimate": sum(expected), "peak": peak(device) and peak(device) - before}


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
