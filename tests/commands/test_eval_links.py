"""`--eval-links` scores a model of its own, and changes nothing that is delivered."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from sgrl_dgl import SGRL, load_graph, train
from sgrl_dgl.errors import Interrupted
from sgrl_dgl.evaluation import controls
from sgrl_dgl.runs.training import TrainingRun
from tests.support import begun, small_graph

SMALL = "--hidden-dim 96 --epochs 3"


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.fixture(autouse=True)
def _directed_edges(tmp_path, monkeypatch):
    """All edges of the first nodes point to them."""
    monkeypatch.chdir(tmp_path)
    low, high = sp.triu(small_graph(200).adjacency).nonzero()
    edges = np.where(low < 60, [high, low], [low, high]).T
    np.save("edges.npy", edges)
    pd.DataFrame(edges, columns=["source", "target"]).to_csv("edges.csv", index=False)


@pytest.mark.parametrize(
    "flags",
    ["--edges edges.csv", "--edges edges.npy --batch-size 50", "--edges edges.csv --recipe paper"],
)
def test_the_model_and_the_vectors_are_those_of_a_run_without_it(flags):
    assert train.main(f"{flags} {SMALL} --out plain".split()) == 0
    assert train.main(f"{flags} {SMALL} --eval-links --runs 2 --out scored".split()) == 0
    assert metrics("scored")["model_id"] == metrics("plain")["model_id"]
    assert np.array_equal(np.load("scored/embeddings.npy"), np.load("plain/embeddings.npy"))
    assert len(metrics("scored")["links"]["trained"]["auc_values"]) == 2
    views = SGRL.load("scored")._model.graph_views.views
    assert "paper" in flags or views[-1].direction_range > 0


def test_the_scoring_model_sees_nothing_of_the_held_out_edges():
    _, _, graph = begun(load_graph("edges.csv"), hidden_dim=8)
    rest, split = controls.hold_out_links(graph, seed=0)
    assert graph.in_out_degrees is not None
    assert rest.in_out_degrees is None
    assert split.hidden.nnz > 0 == rest.adjacency.multiply(split.hidden).nnz


def test_a_stopped_run_resumes_both_models(monkeypatch, capsys):
    flags = f"--edges edges.csv {SMALL} --eval-links --out".split()
    assert train.main([*flags, "whole"]) == 0

    def stop(*_):
        raise Interrupted("stopped", 2)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingRun, "_write_model_and_embeddings", stop)
        assert train.main([*flags, "run"]) != 0
    assert train.main([*flags, "run", "--resume"]) == 0
    assert capsys.readouterr().out.count("resuming after epoch 3") == 2
    for key in "links", "model_id":
        assert metrics("run")[key] == metrics("whole")[key]
    assert not Path("run/checkpoint").exists()


def test_a_stopped_run_of_format_2_keeps_its_single_model(monkeypatch, capsys):
    flags = f"--edges edges.csv {SMALL} --eval-links --out run".split()

    def stop(*_):
        raise Interrupted("stopped", 2)

    with monkeypatch.context() as patch:
        patch.setattr(controls, "link_scores", stop)
        assert train.main(flags) != 0
    work = Path("run/checkpoint")
    (work / "run-0-links.safetensors").rename(work / "run-0.safetensors")
    ledger = json.loads((work / "run.json").read_text())
    del ledger["weight_unit"]
    (work / "run.json").write_text(json.dumps(ledger))
    capsys.readouterr()
    assert train.main([*flags, "--resume"]) == 0
    assert "resuming after epoch 3" in capsys.readouterr().out
    assert SGRL.load("run")._model.graph_views.views[-1].direction_range == 0
