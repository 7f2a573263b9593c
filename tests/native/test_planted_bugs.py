"""The emulated CUDA checks can fail: each of these bugs, planted in a copy of csrc/, is caught."""

import shutil

import pytest
import torch

from sgrl_dgl.ops import registered
from tests.native.server import KernelCrashed, Server
from tests.ops import test_values
from tests.support import ROOT

pytestmark = pytest.mark.slow
named_case = test_values.named_case
BUGS = {
    "no barrier before the column sums": ("unit_sums.cuh", "  __syncthreads();\n\n", "\n"),
    "no barrier after them": ("unit_sums.cuh", "__syncthreads();  //", "//"),
    "no barrier in the total": ("tasks.cuh", "__syncthreads();", ""),
    "no barrier after sharing the entries": ("gather.cuh", "__syncwarp();\n\n", "\n"),
    "one neighbour too many": ("gather.cuh", "first + lane < end", "first + lane <= end"),
    "one row too many": ("unit_sums.cuh", "row < p.rows", "row <= p.rows"),
    "scratch rows off by one": ("sweep.cuh", "piece >= 0", "piece > 0"),
}


def checks(named_case):
    test_values.test_named_graphs(torch.device("cpu"), named_case, "hubs", 7, torch.float64)
    test_values.test_more_rows_than_one_grid(torch.device("cpu"))


@pytest.mark.parametrize("bug", BUGS)
def test_it_is_caught(tmp_path, monkeypatch, named_case, bug):
    name, right, wrong = BUGS[bug]
    file = shutil.copytree(ROOT / "csrc", tmp_path / "csrc") / "cuda" / name
    assert file.read_text().count(right) == 1
    file.write_text(file.read_text().replace(right, wrong))
    server = Server("emulated cuda", tmp_path, tmp_path / "csrc")
    monkeypatch.setattr(registered, "kernels", lambda device: server)
    with pytest.raises((AssertionError, KernelCrashed), match=r"not close|Sanitizer|runtime error"):
        checks(named_case)
    server.close()
