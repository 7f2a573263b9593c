"""A run of format 2 goes on with the column types that it began with."""

import shutil

import numpy as np

from sgrl_dgl import embed, load_graph, train
from tests.support import FIXTURES

FLAGS = ["--edges", "edges.csv", "--features", "nodes.csv"]


def test_it_is_resumed_and_its_model_embeds_as_it_did(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "format_2_columns", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    assert "shop_id=3" in load_graph("edges.csv", "nodes.csv", date_order="mdy").feature_names

    settings = ["--hidden-dim", "8", "--epochs", "2", "--clusters", "2"]
    assert train.main([*FLAGS, *settings, "--out", "run", "--resume"]) == 0
    assert (tmp_path / "run" / "clusters.csv").exists()
    assert embed.main([*FLAGS, "--model", "run", "--out", "again"]) == 0
    stored, again = (np.load(f"{folder}/embeddings.npy") for folder in ("run", "again"))
    np.testing.assert_allclose(again, stored, atol=1e-5)
