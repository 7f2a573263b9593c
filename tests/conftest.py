import contextlib
import functools
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from sgrl_dgl.ops import backend as backends
from sgrl_dgl.ops import dense, registered
from tests.native.server import BUILDS, Server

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


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "real_data" in item.fixturenames or parameters.get("compiler") == "inductor":
        item.add_marker(pytest.mark.slow)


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
