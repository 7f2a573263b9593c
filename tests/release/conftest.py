import pytest
import torch

from tests.release.common import small_data


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """Some defaults are paths below the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Graphs this small only lose by more."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def data():
    return small_data()


@pytest.fixture
def dgl():
    """sgrl_dgl is imported by now, as DGL 2 needs."""
    return pytest.importorskip("dgl")
