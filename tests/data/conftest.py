import pytest

from sgrl_dgl import memory
from tests.support import load_and_encode


@pytest.fixture(autouse=True)
def measure_memory_once(monkeypatch):
    """Ask the system for its free memory once a test, and not for each of thousands of files."""
    available = memory.available_bytes()
    monkeypatch.setattr(memory, "available_bytes", lambda: available)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """`read("e.csv", text, features=("n.csv", text))` writes the files and loads them."""
    monkeypatch.chdir(tmp_path)

    def written(name, content):
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def read(name, content, **options):
        for role in {"features", "labels"} & options.keys():
            if isinstance(options[role], tuple):
                options[role] = written(*options[role])
        return load_and_encode(written(name, content), **options)

    return read
