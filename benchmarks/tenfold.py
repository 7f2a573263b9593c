"""Each command at ten times one size of its input: `python -m benchmarks.tenfold [SIZE ...]`.

It adds to results/tenfold.json whatever is missing there. Times are processor seconds without the
imports, which would hide the growth.
"""

import contextlib
import functools
import importlib
import io
import os
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks import records
from sgrl_dgl.studies import markdown

BASE = {"nodes": 6000, "edges": 30_000, "columns": 32, "classes": 10, "largest degree": 550}
GRAPH = "--edges edges.csv --features features.npy"
TRAIN = f"train {GRAPH} --hidden-dim 128 --epochs 20"
COMMANDS = {
    "train": f"{TRAIN} --out run",
    "train --labels": f"{TRAIN} --labels labels.csv --splits 2 --out labelled",
    "train --clusters auto": f"{TRAIN} --clusters auto --out clustered",
    "train --eval-links": f"{TRAIN} --eval-links --out links",
    "embed": f"embed --model labelled {GRAPH} --out again",
    "similar": "similar run --out similar.csv",
    "similar --suggest-links": "similar run --suggest-links --out links.csv",
}


def write_graph(sizes):
    """Write a graph in which most edges stay within a class, and node 0 is a hub."""
    nodes, edges, columns, classes, largest_degree = sizes.values()
    rng = np.random.default_rng(0)
    labels = np.arange(nodes) % classes
    sources = rng.integers(nodes, size=edges)
    in_class = classes * rng.integers(nodes // classes, size=edges) + labels[sources]
    targets = np.where(rng.random(edges) < 0.6, in_class, rng.integers(nodes, size=edges))
    sources[:largest_degree] = 0
    targets[:largest_degree] = rng.choice(nodes, largest_degree, replace=False)
    pd.DataFrame({"source": sources, "target": targets}).to_csv("edges.csv", index=False)
    pd.DataFrame({"id": range(nodes), "label": labels}).to_csv("labels.csv", index=False)
    centres = 2 * rng.normal(size=(classes, columns)) / columns**0.5
    np.save("features.npy", np.float32(centres[labels] + rng.normal(size=(nodes, columns))))


def seconds(command):
    name, *flags = command.split()
    main = importlib.import_module(f"sgrl_dgl.{name}").main
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(flags) == 0, command
    return round(time.process_time() - start, 2)


def measure(sizes):
    start = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            write_graph(sizes)
            return {name: seconds(command) for name, command in COMMANDS.items()}
        finally:
            os.chdir(start)


def measure_tenfold(size):
    """Ten times the nodes have ten times the edges too, so that the degrees stay."""
    sizes = dict(BASE)
    if size != "base":
        sizes[size] *= 10
    if size == "nodes":
        sizes["edges"] *= 10
    return measure(sizes)


def render(results):
    rows = []
    for name in COMMANDS:
        base = results["base"][name]
        growth = [f"{results[size][name] / base:.1f}" for size in BASE]
        rows.append([f"`{name}`", f"{base:.2f}", *growth])
    return {"tenfold": markdown.table(["command", "s", *BASE], rows)}


if __name__ == "__main__":
    measure(BASE | {"nodes": 600, "edges": 3000})  # It makes the imports.
    chosen = sys.argv[1:] or ["base", *BASE]
    records.complete("tenfold", {size: functools.partial(measure_tenfold, size) for size in chosen})
