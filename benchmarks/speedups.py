"""Whole commands against another checkout, and beside a busy process.

    python -m benchmarks.speedups against OTHER_CHECKOUT cora|physics
    python -m benchmarks.speedups busy cora|physics

The sides take turns, each as a process with the environment's thread settings removed. A round in
which the host stole processor time is printed, but not counted.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
PHYSICS = "-m sgrl_dgl.train --dataset physics --recipe fast"
AGAINST = {"cora": "-m sgrl_dgl.train --dataset cora --no-eval", "physics": PHYSICS}
BUSY = {"cora": AGAINST["cora"], "physics": f"{PHYSICS} --no-eval"}
# torch comes first, so that it has read its settings before we are imported.
LIBRARY = "import torch, sgrl_dgl as s; s.SGRL(recipe='fast').fit_transform(s.load_dataset({!r}))"
MAX_STOLEN_SHARE = 0.02


def stolen_seconds():
    return getattr(psutil.cpu_times(), "steal", 0)


def run(arguments, checkout=ROOT, **variables):
    """Return the seconds from start to exit, and whether they can be trusted."""
    prefixes = "OMP_", "GOMP_", "MKL_", "OPENBLAS_"
    plain = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    environment = plain | variables | {"PYTHONPATH": str(checkout.resolve())}
    with tempfile.TemporaryDirectory() as folder:
        stolen = stolen_seconds()
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
    return seconds, stolen_seconds() - stolen <= MAX_STOLEN_SHARE * seconds


def compare(title, first, second, rounds):
    """Print each round, and the median of the first side's time over the second's."""
    ratios = []
    for _ in range(rounds):
        first_seconds, first_counts = first()
        second_seconds, second_counts = second()
        counts = first_counts and second_counts
        remark = "" if counts else ", with stolen time"
        print(f"  {first_seconds:.1f} s and {second_seconds:.1f} s{remark}", flush=True)
        if counts:
            ratios.append(first_seconds / second_seconds)
    print(f"{title}: {statistics.median(ratios):.2f}" if ratios else f"{title}: no round counts")


def against(args):
    arguments = AGAINST[args.graph].split()
    title = "the other checkout's time over ours"
    compare(title, lambda: run(arguments, args.checkout), lambda: run(arguments), args.rounds)


def beside_a_busy_process(args):
    forms = {"command": BUSY[args.graph].split(), "library": ["-c", LIBRARY.format(args.graph)]}
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        for name, arguments in forms.items():
            compare(
                f"{name}, the default's time over one thread's",
                lambda arguments=arguments: run(arguments),
                lambda arguments=arguments: run(arguments, OMP_NUM_THREADS="1"),
                args.rounds,
            )
    finally:
        busy.kill()
        busy.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(required=True)
    for mode, work in ("against", against), ("busy", beside_a_busy_process):
        subparser = modes.add_parser(mode)
        if work is against:
            subparser.add_argument("checkout", type=Path, help="with its kernels built")
        subparser.add_argument("graph", choices=AGAINST)
        subparser.add_argument("--rounds", type=int, default=1)
        subparser.set_defaults(work=work)
    parsed = parser.parse_args()
    parsed.work(parsed)
