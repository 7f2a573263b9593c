"""--dry-run tells how the input is read, and writes nothing."""

from pathlib import Path

import pytest

from sgrl_dgl import embed, train
from sgrl_dgl.data import datasets

INPUT = ["--edges", "e.csv", "--features", "n.csv"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("e.csv").write_text("src,dst\n" + "".join(f"{i},{(i + 1) % 9}\n" for i in range(9)))
    Path("n.csv").write_text("id,hue\n" + "".join(f"{i},{'ab'[i % 2]}\n" for i in range(9)))


def assert_is_dry(command, flags, capsys):
    before = set(Path().rglob("*"))
    assert command.main([*flags, *INPUT, "--dry-run"]) == 0
    assert set(Path().rglob("*")) == before
    printed = capsys.readouterr().out
    assert "from column 'src' to column 'dst', since the header says so" in printed
    assert "would take about" in printed
    return printed


def test_train(capsys):
    assert "'hue': " in assert_is_dry(train, [], capsys)


def test_embed(capsys):
    assert train.main([*INPUT, "--hidden-dim", "4", "--epochs", "0", "--out", "run"]) == 0
    assert "decisions:" not in capsys.readouterr().out
    assert_is_dry(embed, ["--model", "run", "--out", "new"], capsys)


def test_nothing_is_downloaded(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("SGRL_DATA_DIR", raising=False)
    monkeypatch.setattr(datasets.pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr(datasets, "_download", lambda *_: pytest.fail("it downloads"))
    assert train.main(["--dataset", "cora", "--dry-run"]) == 2
    assert "downloads nothing" in capsys.readouterr().err
