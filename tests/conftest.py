import contextlib
import functools
import gc
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from sgrl_dgl.data import demo
from sgrl_dgl.evaluation import boosting
from sgrl_dgl.ops import backend as backends
from sgrl_dgl.ops import dense, registered
from sgrl_dgl.tasks import probe
from sgrl_dgl.tasks.blend import trees
from tests.native.server import BUILDS, Server
from tests.ranks.jobs import FEW_BOOSTING_ROUNDS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A group stays on one worker, so that its server is built once.
SERVED = [
    pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group(name)]) for name in BUILDS
]

FILES_THAT_START_PROCESSES = (
    "tests/commands/test_embed.py",
    "tests/commands/test_study.py",
    "tests/commands/test_train.py",
    "tests/ranks/test_same_results.py",
    "tests/ranks/test_torchrun.py",
)


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "real_data" in item.fixturenames or parameters.get("compiler") == "inductor":
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from looking through the imported modules, now or later."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Put the tests that start processes first.

    They are long, so none should be left for the end. And one worker then takes them all, so only
    that one starts the server of `tests/processes.py`.
    """
    items.sort(key=lambda item: not item.nodeid.startswith(FILES_THAT_START_PROCESSES))


@pytest.fixture(autouse=True, scope="session")
def short_boosting():
    """Cut boosting short, as it takes most of a small run. Yield the control's real rounds."""
    real_rounds = boosting.MAX_ROUNDS
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosting, "MAX_ROUNDS", FEW_BOOSTING_ROUNDS)
        patch.setattr(trees, "MAX_ROUNDS", FEW_BOOSTING_ROUNDS)
        yield real_rounds


@pytest.fixture
def full_boosting(short_boosting, monkeypatch):
    """Give the boosting control all its rounds, for tests of how good its scores are."""
    monkeypatch.setattr(boosting, "MAX_ROUNDS", short_boosting)


@pytest.fixture
def short_probe(monkeypatch):
    """Let the linear probe try only its first values of C, for tests that are not about it.

    Where the classes lie well apart, it otherwise goes on through values that are slow to fit.
    """
    monkeypatch.setattr(probe, "ALL_POWERS", probe.FIRST_POWERS)


@pytest.fixture
def small_demo():
    """Make the demo graph smaller, in this process only."""
    with pytest.MonkeyPatch.context() as patch:  # A test may undo its own `monkeypatch`.
        patch.setattr(demo, "NODES", 400)
        patch.setattr(demo, "WORDS", 400)
        yield


@pytest.fixture(params=backends.cpu_backends())
def cpu_backend(request, several_threads):
    with backends.use_backend(request.param):
        yield request.param


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Builds each server once."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def build(name):
            built = Server(name, tmp_path_factory.mktemp("server"))
            return stack.enter_context(contextlib.closing(built))

        yield build


@pytest.fixture(params=[*backends.cpu_backends(), *SERVED] + ["cuda"] * torch.cuda.is_available())
def device(request, server, several_threads, monkeypatch):
    """The device of each backend in turn, with that backend chosen."""
    name = request.param
    if name in BUILDS:
        kernels = server(name)
        for module in registered, dense:
            monkeypatch.setattr(module, "kernels", lambda device: kernels)
    with backends.use_backend(name if name in backends.cpu_backends() else "auto"):
        yield torch.device("cuda" if name == "cuda" else "cpu")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def several_threads(threads):
    """The kernels must share out their work even in a worker that was given one thread."""
    threads(max(2, torch.get_num_threads()))


@pytest.fixture
def real_data():
    """Finds a file in SGRL_DATA_DIR, or skips the test."""

    def find(name):
        folder = os.environ.get("SGRL_DATA_DIR")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs {name} in SGRL_DATA_DIR")
        return Path(folder) / name

    return find
