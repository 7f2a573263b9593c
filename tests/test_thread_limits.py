"""Every library keeps to the thread count and the quota, none spins, and the caller's stay."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from sgrl_dgl import SGRL, cgroups
from sgrl_dgl.threads import WAIT_VARIABLES, managed_threads, set_process_defaults, thread_count
from tests.support import small_graph

VARIABLES = [*WAIT_VARIABLES, "OMP_NUM_THREADS", "OPENBLAS_THREAD_TIMEOUT"]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """An environment that says nothing about threads, and that is put back afterwards."""
    plain = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    monkeypatch.setattr(os, "environ", plain)


@pytest.fixture
def container(tmp_path, monkeypatch):
    def write(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cgroups, "CGROUPS", tmp_path)
    monkeypatch.setattr(cgroups, "OWN_CGROUPS", tmp_path / "own")
    return write


def counts():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}


V1 = {"cpu/a/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("own", "files", "want"),
    [
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "20000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 4),
        ("0::/\n", {"cpu.max": "800000 100000\n"}, 4),
        ("4:cpu,cpuacct:/a\n3:cpuset:/b\n", V1 | {"cpu/a/cpu.cfs_quota_us": "300000\n"}, 3),
        ("4:cpu,cpuacct:/a\n", V1 | {"cpu/a/cpu.cfs_quota_us": "-1\n"}, 4),
    ],
)
def test_a_quota_lowers_the_count_unless_the_user_chose_it(container, threads, own, files, want):
    container(own, files)
    threads(4)
    with managed_threads():
        assert torch.get_num_threads() == want
    assert torch.get_num_threads() == 4
    os.environ["OMP_NUM_THREADS"] = "4"
    assert thread_count() == 4


def test_a_fit_keeps_every_library_to_the_count_and_then_restores_it(container, threads):
    container("0::/\n", {"cpu.max": "100000 100000\n"})
    seen = set()

    def spy(z, nodes):
        seen.update(counts().values(), [torch.get_num_threads()])
        return z.mean()

    threads(2)
    with threadpool_limits(2):
        before = counts(), dict(os.environ)
        SGRL(hidden_dim=8, epochs=1).fit(small_graph(), extra_loss=spy)
        assert seen == {1}
        assert counts().items() >= before[0].items()
        assert os.environ == before[1]


def test_blocks_that_overlap_and_fail_leave_the_counts_as_they_were(threads):
    def block(seconds):
        with managed_threads():
            time.sleep(seconds)
            raise ValueError

    threads(1)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = counts()
        blocks = [pool.submit(block, seconds) for seconds in (0.02, 0.06, 0.04)]
        assert all(isinstance(one.exception(), ValueError) for one in blocks)
        assert counts() == before


def test_a_command_keeps_the_users_variables(container):
    container("0::/\n", {"cpu.max": "100000 100000\n"})
    chosen = {"OMP_WAIT_POLICY": "ACTIVE", "OMP_NUM_THREADS": "7"}
    os.environ.update(chosen)
    set_process_defaults()
    assert os.environ.items() >= chosen.items()
    for name in chosen:
        del os.environ[name]
    set_process_defaults()
    assert os.environ["OMP_WAIT_POLICY"] == "PASSIVE"
    assert os.environ.get("OMP_NUM_THREADS", "1") == "1"


# A thread that sleeps gives up its core of its own accord, and one that spins does not.
SLEEPS = """
import resource, torch
from sgrl_dgl.threads import managed_threads

def count_sleeps():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    for _ in range(200):
        x.add_(1)
        sum(range(5000))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before)

torch.set_num_threads(2)
x = torch.ones(100_000)
with managed_threads():
    count_sleeps()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is what torch uses on Linux")
def test_torchs_threads_sleep_between_ops_though_torch_was_imported_first():
    command = [sys.executable, "-c", SLEEPS]
    done = subprocess.run(command, env=os.environ, capture_output=True, text=True, check=True)
    assert int(done.stdout) >= 190
