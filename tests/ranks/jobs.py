"""Starts a command on several ranks, as torchrun does, but without importing torch for each."""

import importlib
import multiprocessing
import os
import socket
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support import small_graph

LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["sgrl_dgl.commands.training", "torch._dynamo", "tests.ranks.jobs"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _rank(command, flags, variables, folder, log):
    import torch

    from sgrl_dgl import disk, storage
    from sgrl_dgl.io import chunks
    from sgrl_dgl.runs import node_tables

    # So that a small graph takes several of each.
    disk.CHUNK_BYTES = storage.CHUNK_BYTES = 2**13
    chunks.VALUES_PER_CHUNK, node_tables.VALUES_PER_CHUNK = 500, 5000
    # Every collective of torch's that takes Python objects pickles them here.
    torch.distributed.distributed_c10d._object_to_tensor = None
    os.environ.update(variables)
    os.chdir(folder)
    torch.set_num_threads(1)
    for stream in 1, 2:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.exit(importlib.import_module(f"sgrl_dgl.{command}").main(flags))


def run(ranks, command, flags, status=0, **variables):
    """`ranks` is their number, or a working folder for each. It gives what they printed."""
    folders = [Path.cwd()] * ranks if isinstance(ranks, int) else [Path(f).resolve() for f in ranks]
    shared = {"WORLD_SIZE": str(len(folders)), "GLOO_SOCKET_IFNAME": LOOPBACK}
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())} | variables
    flags = [*flags.split(), "--device", "cpu"]
    with tempfile.NamedTemporaryFile() as log:
        processes = []
        for i, folder in enumerate(folders):
            how = command, flags, shared | {"RANK": str(i), "LOCAL_RANK": str(i)}, folder, log.name
            processes.append(_context.Process(target=_rank, args=how))
            processes[-1].start()
        try:
            for process in processes:
                process.join(200 if process is processes[0] else 20)
        finally:
            statuses = [process.exitcode for process in processes]
            for process in processes:
                process.kill()
        printed = Path(log.name).read_text("utf-8")
    assert statuses[0] == status, printed
    assert all(one is not None and bool(one) == bool(status) for one in statuses), printed
    assert "Traceback" not in printed, printed
    return printed


def write_graph(folder, nodes=300):
    """Directed edges with repeats, loops, a hub and isolated nodes, in every form that is divided.

    The Parquet files and the CSV tables have other ids, and weights.
    """
    rng, y = np.random.default_rng(0), small_graph(nodes).labels
    source = rng.integers(nodes - 6, size=5 * nodes) // rng.integers(1, 3, 5 * nodes)
    target = (source + 3 * rng.integers(nodes // 3, size=len(source))) % (nodes - 6)
    ends = np.hstack([[source, target], [np.full(nodes - 20, 7), np.arange(nodes - 20)]])
    x = (rng.normal(size=(nodes, 12)) + np.eye(3, 12)[y]).astype(np.float32)
    folder.mkdir(exist_ok=True)
    np.save(folder / "edges.npy", ends)
    np.save(folder / "features.npy", x)
    pd.Series(y, name="label").to_csv(folder / "labels.csv", index_label="id")

    ids = 10**12 + 17 * np.arange(nodes)
    edges = pd.DataFrame({"src": ids[ends[0]], "dst": ids[ends[1]]})
    edges["weight"] = rng.integers(4, size=len(edges)) / 3
    table = pd.DataFrame(x).add_prefix("f").assign(id=ids).sample(frac=1, random_state=0)
    for name, frame in {"edges": edges, "features": table}.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
        (folder / name).mkdir()
        for i, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
            frame.iloc[rows].to_parquet(
                folder / name / f"{i}.parquet", index=False, row_group_size=70
            )
    pd.DataFrame({"id": ids, "label": np.array(["=a", "b", "é"])[y]}).to_csv(
        folder / "named.csv", index=False
    )
