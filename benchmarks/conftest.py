"""Collects every figure of a run, and ends it with tables of ratios."""

import json
import os
import platform
import re
from importlib import metadata
from pathlib import Path

import pytest
import torch

from benchmarks import measure, tables
from sgrl_dgl import _dgl, ops

ROWS = []


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu or cuda")
    parser.addoption("--full", action="store_true", help="more shapes, and the slow sides")
    parser.addoption("--record", type=Path, help="write the figures to this JSON file")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return torch.device(pytestconfig.getoption("--device", "cpu"))


@pytest.fixture
def record():
    return lambda kind, **fields: ROWS.append({"kind": kind, **fields})


@pytest.fixture
def median_seconds(benchmark, device):
    """Times a call that has run before: `rounds` times, or as often as fits in `seconds`."""

    def time(call, rounds, seconds=1.0):
        call = measure.finished(call, device)
        rounds = max(rounds, min(200, int(seconds / measure.seconds(call))))
        benchmark.pedantic(call, rounds=rounds)
        return benchmark.stats["median"]

    return time


@pytest.fixture
def full(pytestconfig):
    if not pytestconfig.getoption("--full", False):
        pytest.skip("runs with --full")


def machine(device):
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = found[1] if found else platform.processor()
    return {
        "processor": torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "backend": ops.backend_name(device),
        "torch": torch.__version__,
        "dgl": metadata.version("dgl") if _dgl.installed() else None,
    }


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not ROWS:
        return
    results = {"machine": machine(torch.device(config.getoption("--device", "cpu"))), "rows": ROWS}
    if path := config.getoption("--record", None):
        rows = ",\n".join(map(json.dumps, ROWS))
        path.write_text(f'{{"machine": {json.dumps(results["machine"])},\n"rows": [\n{rows}\n]}}\n')
    for name, text in tables.render(results).items():
        terminalreporter.section(name, "-")
        terminalreporter.write_line(text)
