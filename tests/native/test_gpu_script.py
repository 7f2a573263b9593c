"""benchmarks/on_gpu.sh, rehearsed with the CPU as the device."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


def script(root, out, **environment):
    environment = os.environ | {"PYTHON": sys.executable, "DEVICE": "cpu"} | environment
    environment.pop("PYTEST_XDIST_WORKER", None)  # With it, the script's benchmarks would not run.
    command = ["bash", root / "benchmarks/on_gpu.sh", out]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_it_says_first_what_is_missing(tmp_path):
    done = script(ROOT, tmp_path, PYTHON="no-such-python")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "Missing: no-such-python" in done.stderr


@pytest.mark.slow
def test_every_step_passes(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.so", "__pycache__")
    done = script(
        shutil.copytree(ROOT, tmp_path / "copy", ignore=ignored),
        tmp_path,
        MINUTES="15",
        STEP_SECONDS="600",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    lines = (tmp_path / "kernels.log").read_text().splitlines()
    assert sum(json.loads(line)["with Python"] > 0 for line in lines if line.startswith("{")) == 5
