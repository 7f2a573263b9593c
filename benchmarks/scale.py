"""`train` on 2 million nodes and on a tenth of that: `python -m benchmarks.scale`.

It adds to results/scale.json whatever is missing there. It needs 10 GB of temporary disk space.
"""

import functools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import records
from benchmarks.planted import write_planted
from sgrl_dgl.studies import markdown

SIZES = 200_000, 2_000_000
FILES = "--edges edges.npy --features features.npy --labels labels.csv"
FLAGS = "--hidden-dim 256 --batch-size 1024 --splits 3 --device cpu --out run"


def measure(nodes):
    with tempfile.TemporaryDirectory() as name:
        write_planted(folder := Path(name), nodes)
        start = time.perf_counter()
        command = [sys.executable, "-m", "sgrl_dgl.train", *FILES.split(), *FLAGS.split()]
        subprocess.run(command, cwd=folder, check=True)
        seconds = time.perf_counter() - start
        metrics = json.loads((folder / "run/metrics.json").read_text())
    kept = {key: v for key, v in metrics.items() if key.endswith(("_seconds", "_bytes"))}
    return kept | {"seconds": seconds} | {k: v["accuracy"] for k, v in metrics["scores"].items()}


def render(results):
    def column(nodes):
        run = results[str(nodes)]
        return {
            "loading, s": f"{run['load_seconds']:.0f}",
            "training, s": f"{run['train_seconds']:.0f}",
            "embedding, s": f"{run['embed_seconds']:.0f}",
            "scoring, with the controls, s": f"{run['score_seconds']:.0f}",
            "predictions, s": f"{run['extras_seconds']:.0f}",
            "whole command, s": f"{run['seconds']:.0f}",
            "peak GB, mapped files included": f"{run['peak_bytes'] / 1e9:.1f}",
            "accuracy, %": f"{100 * run['trained']:.1f}",
            "before training": f"{100 * run['start']:.1f}",
            "of the untrained encoder": f"{100 * run['untrained']:.1f}",
        }

    columns = [column(nodes) for nodes in SIZES]
    rows = [[name, *(one[name] for one in columns)] for name in columns[0]]
    return {"scale": markdown.table(["nodes", *(f"{nodes:,}" for nodes in SIZES)], rows)}


if __name__ == "__main__":
    records.complete("scale", {str(n): functools.partial(measure, n) for n in SIZES})
