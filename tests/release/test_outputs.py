"""The files that train, embed and similar write: their names, columns and keys."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from sgrl_dgl import SGRL
from tests.release.common import (
    EMBEDDING_FILES,
    IDS,
    LABELLED,
    PREDICTION_FILES,
    RUNS,
    TINY,
    TRAINING_FILES,
    assert_holds,
    assert_starts_with,
    files_in,
    read_csv,
    read_json,
    read_safetensors,
    run,
)

TABLE = ["id", "z0", "z1", "z2", "z3"]
METRICS = """format_version model_id dataset inputs settings epochs runs format train_seconds
    embed_seconds peak_bytes device backend threads ranks versions protocol scores link_protocol
    links"""
SETTINGS = """recipe epochs online_lr target_lr hidden_dim hops momentum encoder layers seed parts
    method without drop_edges drop_features temperature batch_size fanout"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("outputs") / "train"
    flags = ["--splits", 2, "--runs", 2, "--format", "csv", "--write-splits", "--eval-links"]
    flags += ["--labels-per-class", 1]
    run("train", *LABELLED, *TINY, "--recipe", "fast", *flags, "--out", out)
    return out


@pytest.fixture(scope="module")
def embedded(trained):
    out = trained.with_name("embed")
    run("embed", "--model", trained, *LABELLED, "--format", "csv", "--out", out)
    return out


@pytest.fixture(params=["trained", "embedded"])
def folder(request):
    return request.getfixturevalue(request.param)


def with_spread(*scores):
    return {score + ending for score in scores for ending in ("", "_std", "_values")}


def test_the_files_of_each_command(trained, embedded):
    assert TRAINING_FILES | PREDICTION_FILES | {"splits.csv"} <= files_in(trained)
    assert "checkpoint" not in files_in(trained)
    assert EMBEDDING_FILES | {"predictions.csv"} <= files_in(embedded)


def test_the_embeddings_with_their_ids_and_graph(folder, trained, data):
    z = np.load(folder / "embeddings.npy")
    assert (z.dtype, z.shape) == (np.float32, (48, 4))
    np.testing.assert_allclose(z, SGRL.load(trained).transform(data), atol=1e-5)
    assert read_json(folder / "node_ids.json") == IDS
    graph, frozen = (sp.load_npz(path / "graph.npz") for path in (folder, RUNS / "train"))
    np.testing.assert_array_equal(graph.toarray(), frozen.toarray())
    table = pd.read_csv(folder / "embeddings.csv")
    assert_starts_with(table.columns, TABLE)
    assert table["id"].tolist() == IDS
    np.testing.assert_allclose(table[TABLE[1:]], z, atol=1e-6)


def test_parquet_from_embedding_in_batches(trained):
    pytest.importorskip("pyarrow")
    flags = ["--format", "parquet", "--batch-size", 16, "--device", "cpu", "--out", "out"]
    run("embed", "--model", trained, *LABELLED, *flags)
    table = pd.read_parquet("out/embeddings.parquet")
    assert_starts_with(table.columns, TABLE)
    assert table["id"].tolist() == IDS
    np.testing.assert_allclose(table[TABLE[1:]], np.load(trained / "embeddings.npy"), atol=1e-4)


def test_the_stamp(folder, trained):
    stamp = read_json(folder / "stamp.json")
    assert_holds(stamp, {"format_version": 1, "model_id": SGRL.load(trained).model_id_})
    for name in "embeddings.npy", "node_ids.json", "graph.npz":
        assert stamp["sha256"][name] == hashlib.sha256((folder / name).read_bytes()).hexdigest()


def test_the_predictions(folder):
    header, *rows = read_csv(folder / "predictions.csv")
    assert_starts_with(header, ["id", "predicted", "probability", "given", "model_id"])
    ids, predicted, probabilities, given, model_ids, *_ = zip(*rows, strict=True)
    assert list(ids) == IDS
    assert set(predicted) <= {"a", "b", "c"}
    assert all(0 <= float(probability) <= 1 for probability in probabilities)
    assert list(given) == ["a", "b", "c"] * 15 + [""] * 3
    assert set(model_ids) == {read_json(folder / "stamp.json")["model_id"]}


def test_the_losses(trained):
    header, *rows = read_csv(trained / "losses.csv")
    assert_starts_with(header, ["epoch", "alignment", "scattering"])
    assert [row[0] for row in rows] == ["1", "2"]


def test_the_splits(trained):
    header, *rows = read_csv(trained / "splits.csv")
    assert header == ["id", "split_1", "split_2"]
    assert {cell for row in rows for cell in row[1:]} == {"train", "test"}


def test_the_metrics(trained):
    metrics = read_json(trained / "metrics.json")
    assert set(METRICS.split()) <= metrics.keys()
    frozen = {"format_version": 1, "dataset": "edges.csv", "epochs": 2, "runs": 2, "ranks": 1}
    assert_holds(metrics, {**frozen, "format": "csv", "model_id": SGRL.load(trained).model_id_})
    assert set(SETTINGS.split()) <= metrics["settings"].keys()
    for name in "graph", "features", "node ids", "labels":
        assert re.fullmatch("[0-9a-f]{64}", metrics["inputs"][name])
    assert {"sgrl_dgl", "torch"} <= metrics["versions"].keys()
    protocol = {"train_fraction", "labels_per_class", "splits", "description"}
    assert protocol <= metrics["protocol"].keys()

    scores = metrics["scores"]
    for row in "trained", "start", "untrained", "raw_features":
        assert with_spread("accuracy", "macro_f1", "nmi", "homogeneity") <= scores[row].keys()
        assert 0 <= scores[row]["accuracy"] <= 1
        assert len(scores[row]["accuracy_values"]) == 4
    assert with_spread("accuracy", "macro_f1") <= scores["label_propagation"].keys()
    for row in "suggested", "trained", "untrained", "resource_allocation":
        assert with_spread("recall", "auc") <= metrics["links"][row].keys()


def test_the_metrics_name_the_version_of_dgl(dgl, trained):
    assert "dgl" in read_json(trained / "metrics.json")["versions"]


@pytest.mark.parametrize(
    ("kind", "keys", "arrays"),
    [
        (
            "model",
            {"settings", "source", "preprocessing", "history", "model_id"},
            {"weights", "source", "preprocessing"},
        ),
        ("classifier", {"names", "model_id"}, {"weights", "intercept", "classes"}),
    ],
)
def test_a_safetensors_file(trained, kind, keys, arrays):
    metadata, record, names = read_safetensors(trained / f"{kind}.safetensors")
    assert {"sgrl_dgl", "sha256"} <= metadata.keys()
    assert {"format_version", *keys} <= record.keys()
    assert record["kind"] == kind
    assert arrays <= {name.partition(".")[0] for name in names}


def test_similar_writes_ten_rows_a_node(trained, capsys):
    capsys.readouterr()
    run("similar", trained)
    Path("printed.csv").write_text(capsys.readouterr().out)
    run("similar", trained, "--out", "written.csv")
    header, *rows = table = read_csv(Path("written.csv"))
    assert table == read_csv(Path("printed.csv"))
    assert_starts_with(header, ["node", "rank", "other", "score", "model_id"])
    assert [row[:2] for row in rows] == [[node, str(i + 1)] for node in IDS for i in range(10)]


def test_similar_takes_and_shows_names(embedded):
    Path("names.csv").write_text("\n".join(["p,q,r", *(f"x,=name {i},{i}" for i in IDS)]))
    names = ["--names", "names.csv", "--name-column", "q", "--id-column", "r", "--header", "yes"]
    run("similar", embedded, *names, "=name n07", "--top", 3, "--suggest-links", "--out", "a.csv")
    header, *rows = read_csv(Path("a.csv"))
    frozen = ["node", "rank", "other", "score", "node_name", "other_name", "model_id"]
    assert_starts_with(header, frozen)
    assert [(row[0], row[4]) for row in rows] == [("n07", "'=name n07")] * 3
    assert not {row[2] for row in rows} & {"n04", "n10"}  # Its neighbours on its class's ring.
