"""A run of format 2 goes on with the column types that it began with."""

import shutil

import numpy as np

from sgrl_dgl import SGRL, embed, load_graph, storage, train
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


def test_its_lost_embeddings_are_made_again_and_saving_conceals_its_cells(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "format_2_columns", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    stored = np.load("run/embeddings.npy")
    (tmp_path / "run" / "embeddings.npy").unlink()
    settings = ["--hidden-dim", "8", "--epochs", "2"]
    assert train.main([*FLAGS, *settings, "--out", "run", "--resume"]) == 0
    np.testing.assert_allclose(np.load("run/embeddings.npy"), stored, atol=1e-5)

    SGRL.load("run").save("saved")
    assert storage.read_header(tmp_path / "saved" / storage.MODEL)["source"]["salt"]
    assert embed.main([*FLAGS, "--model", "saved", "--out", "again"]) == 0
    np.testing.assert_allclose(np.load("again/embeddings.npy"), stored, atol=1e-5)
