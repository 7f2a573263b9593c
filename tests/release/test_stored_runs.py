"""Folders that the release wrote still open, resume and make way."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgrl_dgl import SGRL
from tests.release.common import (
    EMBEDDING_FILES,
    PREDICTION_FILES,
    RUNS,
    TINY,
    TRAINING_FILES,
    UNLABELLED,
    assert_holds,
    files_in,
    read_csv,
    read_json,
    read_safetensors,
    run,
    status,
)

COMMANDS = read_json(RUNS / "commands.json")


@pytest.fixture(autouse=True)
def copies(tmp_path):
    shutil.copytree(RUNS, tmp_path, dirs_exist_ok=True)


def repeated(name, *more):
    """The status of the command that wrote this folder."""
    if name in ("train", "study"):
        pytest.importorskip("matplotlib")
    if name == "embed":
        pytest.importorskip("pyarrow")
    return status(COMMANDS[name]["command"], *COMMANDS[name]["flags"], *more)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_finished(folder, data):
    assert files_in(folder) >= TRAINING_FILES
    assert "checkpoint" not in files_in(folder)
    model = SGRL.load(folder)
    assert model.model_id_ == read_json(folder / "metrics.json")["model_id"]
    np.testing.assert_allclose(model.transform(data), np.load(folder / "embeddings.npy"), atol=1e-4)
    run("similar", folder, "n00")


def test_a_finished_run_opens(data):
    assert_finished(Path("train"), data)
    found, stored = SGRL.load("train").predict(data), pd.read_csv("train/predictions.csv")
    assert found["predicted"].tolist() == stored["predicted"].tolist()
    np.testing.assert_allclose(found["probability"], stored["probability"], atol=1e-3)


@pytest.mark.parametrize("name", ["train", "embed"])
@pytest.mark.parametrize("flags", [[], ["--suggest-links"]], ids=["nearest", "links"])
def test_similar_reads_a_folder(name, flags):
    run("similar", name, "n00", *flags, "--out", "found.csv")
    found = pd.read_csv("found.csv", dtype={"model_id": str})
    assert found["model_id"].tolist() == [read_json(Path(name, "stamp.json"))["model_id"]] * 10


def test_embed_gives_the_stored_vectors_again():
    assert repeated("embed", "--out", "again") == 0
    found, stored = (np.load(f"{name}/embeddings.npy") for name in ("again", "embed"))
    np.testing.assert_allclose(found, stored, atol=1e-4)
    assert files_in(Path("embed")) <= files_in(Path("again"))


def test_resuming_a_finished_run_changes_nothing():
    assert repeated("train", "--resume") == 0
    assert_holds(contents(Path("train")), contents(RUNS / "train"))


def test_a_report_is_added_to_a_finished_run():
    Path("train/report.html").unlink()
    assert repeated("train", "--resume") == 0
    assert "<html" in Path("train/report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["train", "embed", "stopped_fast", "stopped_sampled"])
def test_a_folder_is_kept_without_resume_or_overwrite(name):
    assert repeated(name) == 2


def test_a_run_stopped_in_its_second_seed_resumes(data):
    folder = Path("stopped_fast")
    first_seed = (folder / "checkpoint/results/embeddings.npy").read_bytes()
    assert repeated("stopped_fast", "--resume") == 0
    assert_finished(folder, data)
    assert files_in(folder) >= PREDICTION_FILES
    assert (folder / "embeddings.npy").read_bytes() == first_seed
    metrics = read_json(folder / "metrics.json")
    assert metrics["runs"] == 2
    assert len(metrics["scores"]["trained"]["accuracy_values"]) == 4
    assert len(SGRL.load(folder).predict(data)) == 48


def test_a_sampled_run_stopped_within_an_epoch_resumes(data):
    folder = Path("stopped_sampled")
    _, record, _ = read_safetensors(folder / "checkpoint/run-0.safetensors")
    assert (len(record["history"]), len(record["steps"])) == (1, 1)
    assert repeated("stopped_sampled", "--resume") == 0
    assert_finished(folder, data)
    assert len(read_csv(folder / "losses.csv")) == 1 + 3
    assert SGRL.load(folder).history_[:1] == record["history"]


def test_a_stopped_study_resumes():
    before = read_json(Path("study/hops.json"))["results"]
    assert repeated("study") == 0
    after = read_json(Path("study/hops.json"))["results"]
    assert [line["variant"] for line in after] == [f"k = {k}" for k in (0, 1, 3, 5, 7)]
    for found, stored in zip(after, before, strict=False):
        assert_holds(found, stored)
    assert before[0].keys() <= after[-1].keys()
    assert before[0]["settings"].keys() <= after[-1]["settings"].keys()
    assert {"hops.md", "hops.png"} <= files_in(Path("study"))
    assert "hops.work" not in files_in(Path("study"))


def test_overwriting_a_study_discards_its_lines():
    assert repeated("study", "--overwrite", "--epochs", 0) == 0
    lines = read_json(Path("study/hops.json"))["results"]
    assert [line["settings"]["epochs"] for line in lines] == [0] * 5
    assert "hops.work" not in files_in(Path("study"))


@pytest.mark.parametrize("name", ["train", "stopped_fast", "stopped_sampled"])
def test_overwriting_a_run_leaves_no_stale_file(name, data):
    run("train", *TINY, *UNLABELLED, "--out", "fresh")
    run("train", *TINY, *UNLABELLED, "--out", name, "--overwrite")
    assert files_in(Path(name)) == files_in(Path("fresh"))
    assert_finished(Path(name), data)
    assert SGRL.load(name).model_id_ == SGRL.load("fresh").model_id_


def test_overwriting_embeddings_leaves_no_stale_file():
    run("train", *TINY, *UNLABELLED, "--out", "model")
    run("embed", "--model", "model", *UNLABELLED, "--out", "fresh")
    run("embed", "--model", "model", *UNLABELLED, "--out", "embed", "--overwrite")
    assert files_in(Path("embed")) == files_in(Path("fresh")) >= EMBEDDING_FILES
    assert not files_in(Path("embed")) & {"embeddings.parquet", "predictions.csv"}
    assert read_json(Path("embed/stamp.json"))["model_id"] == SGRL.load("model").model_id_
