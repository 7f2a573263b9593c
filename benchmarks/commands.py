"""Whole commands, from start to exit: `python -m benchmarks.commands`.

It adds to results/commands.json whatever is missing there.
"""

import functools
import shlex
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks import records
from sgrl_dgl.studies import markdown

FAST = "-m sgrl_dgl.train --dataset physics --recipe fast"
# The arguments of `python`, and how often they are timed.
COMMANDS = {
    "-c 'import torch'": 5,
    "-m sgrl_dgl.train --help": 5,
    "-m sgrl_dgl.train": 1,
    f"{FAST} --no-eval": 1,
    FAST: 1,
    "-m sgrl_dgl.similar runs/physics-* 17": 5,
}


def seconds(arguments, rounds, folder):
    """The median. `runs/physics-*` stands for a run that is made first."""
    if "*" in arguments:
        seconds(f"{FAST} --no-eval --epochs 0 --out runs/physics-0", 1, folder)
    command = [sys.executable, *shlex.split(arguments.replace("*", "0"))]
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 2)


def render(results):
    rows = [[f"`python {arguments}`", f"{results[arguments]:.3g}"] for arguments in COMMANDS]
    return {"commands": markdown.table(["command", "s"], rows)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        work = {key: functools.partial(seconds, key, n, name) for key, n in COMMANDS.items()}
        records.complete("commands", work)
