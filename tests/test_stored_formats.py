"""Files that a release wrote must open in every later one. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgrl_dgl import SGRL, embed, load_graph, similar, train
from tests.support import FIXTURES

V1 = FIXTURES / "format_1"


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("fast", "nodes.csv"),
        ("paper", "words.json"),
        ("paper_sage", "nodes.csv"),
        ("spectral", None),
        ("sampled", "nodes.csv"),
        ("dgi", "words.json"),
        ("grace", "words.json"),
        ("bgrl", "words.json"),
    ],
)
def test_models_give_the_vectors_that_they_gave(name, features):
    data = load_graph(V1 / "edges.csv", features and V1 / features)
    z = SGRL.load(V1 / name).transform(data)
    np.testing.assert_allclose(z, np.load(V1 / name / "embeddings.npy"), atol=1e-4)


def test_a_run_keeps_its_id_its_classifier_and_its_stamp():
    model, stored = SGRL.load(V1 / "sampled"), pd.read_csv(V1 / "sampled/predictions.csv")
    table = model.predict(load_graph(V1 / "edges.csv", V1 / "nodes.csv"))
    assert {model.model_id_} == set(stored["model_id"])
    assert list(table["predicted"]) == list(stored["predicted"])
    np.testing.assert_allclose(table["probability"], stored["probability"], atol=1e-3)
    assert similar.main([str(V1 / "sampled"), table.index[0], "--suggest-links"]) == 0


def test_a_checkpoint_resumes(tmp_path, capsys):
    shutil.copytree(V1 / "unfinished", tmp_path / "run")
    flags = [
        "--edges",
        V1 / "edges.csv",
        "--features",
        V1 / "words.json",
        "--out",
        tmp_path / "run",
    ]
    settings = ["--recipe", "paper", "--hidden-dim", "6", "--epochs", "4", "--resume"]
    assert train.main([*map(str, flags), *settings]) == 0
    assert "resuming after epoch 2" in capsys.readouterr().out
    z = np.load(tmp_path / "run/embeddings.npy")
    np.testing.assert_allclose(z, np.load(V1 / "paper/embeddings.npy"), atol=1e-4)


def test_format_1_keeps_its_treatment_of_text_tags_and_dates(tmp_path):
    folder = FIXTURES / "format_1_text"
    files, stored = (folder / "edges.csv", folder / "nodes.csv"), folder / "run/embeddings.npy"
    data = load_graph(*files)
    assert "title=graphs" in data.feature_names  # Today's treatment differs.
    z = SGRL.load(folder / "run").transform(data)
    np.testing.assert_allclose(z, np.load(stored), atol=1e-4)

    shutil.copytree(folder / "stopped", tmp_path / "run")
    flags = ["--edges", files[0], "--features", files[1], "--out", tmp_path / "run", "--resume"]
    assert train.main([*map(str, flags), "--hidden-dim", "8", "--epochs", "6"]) == 0
    np.testing.assert_allclose(np.load(tmp_path / "run/embeddings.npy"), np.load(stored), atol=1e-4)


V2 = FIXTURES / "format_2"


@pytest.mark.parametrize("name", ["run", "bare"])
def test_format_2_gives_its_vectors_on_its_graph_and_a_grown_one(name):
    table = dict.fromkeys(["features", "labels"], V2 / "nodes.csv") | {"label_column": "label"}
    model, table = SGRL.load(V2 / name), table if name == "run" else {}
    for edges, stored, error in (
        ("edges", f"{name}/embeddings", 1e-4),
        ("grown", f"{name}_grown", 1e-3),
    ):
        z = model.transform(load_graph(V2 / f"{edges}.csv", **table))
        np.testing.assert_allclose(z, np.load(V2 / f"{stored}.npy"), atol=error)
    assert similar.main([str(V2 / name), "p0"]) == 0


def test_a_format_2_checkpoint_resumes(tmp_path, capsys):
    shutil.copytree(V2 / "stopped", tmp_path / "run")
    files = [
        "--edges",
        V2 / "edges.csv",
        "--features",
        V2 / "nodes.csv",
        "--labels",
        V2 / "nodes.csv",
    ]
    flags = "--label-column label --hidden-dim 160 --epochs 4 --no-eval --resume --out"
    assert train.main([*map(str, files), *flags.split(), str(tmp_path / "run")]) == 0
    assert "resuming after epoch 2" in capsys.readouterr().out
    z, stored = (np.load(folder / "run/embeddings.npy") for folder in (tmp_path, V2))
    assert np.linalg.norm(z - stored) < 0.01 * np.linalg.norm(stored)


JOBS = FIXTURES / "format_2_jobs"


@pytest.mark.parametrize(
    ("column", "tables"), [("size", ["predictions"]), ("tags", ["predictions", "clusters"])]
)
def test_format_2_keeps_its_numbers_tags_and_communities(tmp_path, column, tables):
    flags = ["--edges", V2 / "edges.csv", "--model", JOBS / column, "--out", tmp_path / "run"]
    assert embed.main([*map(str, flags)]) == 0
    for name in tables:
        found, stored = (pd.read_csv(f / f"{name}.csv") for f in (tmp_path / "run", JOBS / column))
        kept = [c for c in ("id", "predicted", "cluster") if c in stored]
        pd.testing.assert_frame_equal(found[kept], stored[kept], atol=1e-3)


def test_a_folder_of_parts_opens(tmp_path):
    assert not (JOBS / "parts/embeddings.npy").exists()
    for name in "parts", "tags":
        assert similar.main([str(JOBS / name), "p0", "--out", str(tmp_path / f"{name}.csv")]) == 0
    found, wanted = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("parts", "tags"))
    pd.testing.assert_frame_equal(found, wanted, atol=1e-3)


V3 = FIXTURES / "format_3"
V3_COMMANDS = json.loads((V3 / "commands.json").read_text())


@pytest.fixture
def in_format_3(tmp_path, monkeypatch):
    shutil.copytree(V3, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("in_format_3")
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("run", "--model run --edges edges.csv --features nodes.csv"),
        ("grown", "--model run --edges grown.csv --features nodes.csv"),
        ("aligned", "--model aligned --edges edges.csv"),
        ("numbers", "--model numbers --edges edges.csv --features nodes.csv"),
        ("spectral", "--model spectral --edges edges.csv"),
        ("shop", "--model shop --graph shop.sqlite"),
    ],
)
def test_format_3_gives_its_vectors_predictions_and_communities(name, flags):
    assert embed.main([*flags.split(), "--out", "again"]) == 0
    z, stored = (np.load(f"{folder}/embeddings.npy") for folder in ("again", name))
    np.testing.assert_allclose(z, stored, atol=1e-4)
    for table in {"predictions.csv", "clusters.csv"} & {file.name for file in Path(name).iterdir()}:
        found, stored = (pd.read_csv(Path(f, table), index_col="id") for f in ("again", name))
        kept = stored.columns.intersection(["predicted", "probability", "cluster"])
        pd.testing.assert_frame_equal(
            found.loc[stored.index, kept], stored[kept], atol=2e-3, rtol=1e-3
        )
    node = json.loads(Path(name, "node_ids.json").read_text())[0]
    assert similar.main([name, node]) == 0


@pytest.mark.usefixtures("in_format_3")
def test_format_3_resumes_a_stopped_run_and_a_finished_one(capsys):
    flags = [*V3_COMMANDS["stopped"].split()[1:], "--resume", "--out"]
    assert train.main([*flags, "stopped"]) == 0
    assert "resuming after epoch 2" in capsys.readouterr().out
    assert train.main([*flags, "run"]) == 0
    z, stored = (np.load(f"{folder}/embeddings.npy") for folder in ("stopped", V3 / "run"))
    assert np.linalg.norm(z - stored) < 0.01 * np.linalg.norm(stored)
