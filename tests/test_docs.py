"""The manual's examples run, and its tables are those of the recorded results."""

import dataclasses
import importlib
import re
import shlex
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import report
from sgrl_dgl import SGRL
from sgrl_dgl.methods import fast
from tests import typed
from tests.support import ROOT, needs_dgl, small_graph


@pytest.fixture
def small_defaults(monkeypatch):
    """Give the default recipe fewer steps and a smaller width."""
    defaults = dataclasses.replace(fast.FastSGRL.DEFAULTS, epochs=20, hidden_dim=128)
    monkeypatch.setattr(fast.FastSGRL, "DEFAULTS", defaults)
    monkeypatch.setattr(fast, "MIN_STEPS", defaults.epochs)


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


def run_python(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


@pytest.mark.usefixtures("small_defaults")
def test_readme(capsys):
    assert run_python("README.md")["z"].shape[0] == 2000
    assert "accuracy" in capsys.readouterr().out


def write_ratings_and_people(data):
    rng, (n, y) = np.random.default_rng(0), (len(data.labels), data.labels)
    user = np.repeat(np.arange(60), 8)
    ratings = {"userId": user, "movieId": user % 3 + 3 * rng.integers(30, size=len(user))}
    pd.DataFrame(ratings).assign(rating=4, timestamp=user).to_csv("ratings.csv", index=False)
    genres = np.array(["Drama|War", "Comedy|Romance", "Horror"])[y[:90]]
    films = pd.DataFrame({"title": [f"Film {i}" for i in range(90)], "genres": genres})
    films.to_csv("movies.csv", index_label="movieId")
    follows = pd.DataFrame(np.column_stack(data.adjacency.nonzero()), columns=["from", "to"])
    follows.to_csv("follows.csv", index=False)
    people = {"age": rng.integers(18, 60, n), "views": 3 * y + rng.random(n)}
    people["topics"] = np.array(["art|games", "games", "news"])[y]
    pd.DataFrame(people).to_csv("people.csv", index_label="id")


def write_typed_graphs():
    edges, areas = typed.papers(90)
    edges["paper", "by", "author"].to_csv("wrote.csv", index=False)
    edges["paper", "venue"].to_csv("venues.csv", index=False)
    areas.to_csv("areas.csv", index_label="id")
    ratings, is_fraud = typed.ratings(100)
    ratings.drop(columns="channel").rename(columns={"day": "time"}).to_csv("trust.csv", index=False)
    is_fraud[:60].map({0: "ok", 1: "fraud"}).to_csv("checked.csv", index_label="id")
    typed.shop("shop.sqlite")


@pytest.mark.usefixtures("small_defaults", "short_probe")
def test_guide(tmp_path, monkeypatch, capsys):
    """On generated graphs, in the layouts that it names."""
    monkeypatch.chdir(tmp_path)
    data, ids = small_graph(300), 5 * np.arange(300)
    topics = np.array(["Theory", "Rule_Learning", "Case_Based"])[data.labels]
    np.savetxt("cora.cites", ids[np.column_stack(data.adjacency.nonzero())], "%d", "\t")
    content = np.column_stack([ids, (data.features.toarray() > 0).astype(int), topics])
    np.savetxt("cora.content", content, "%s", "\t")
    write_ratings_and_people(data)
    write_typed_graphs()
    for line in "".join(blocks("docs/guide.md", "sh")).splitlines():
        if line.startswith("python -m "):
            _, _, module, *flags = shlex.split(line)
            assert importlib.import_module(module).main(flags) == 0
        else:
            subprocess.run(line, shell=True, check=True)
    assert "suggested links" in capsys.readouterr().out
    assert len(pd.read_csv("links.csv")) == 5 * 300
    assert np.mean(pd.read_csv("cora/predictions.csv")["predicted"] == topics) > 0.9
    films = pd.read_csv("for_you.csv")
    assert len(films) == 10 * 60
    assert films["other_name"].str.startswith("Film").all()
    views, tags = (pd.read_csv(f"{run}/predictions.csv") for run in ("views", "topics"))
    assert np.abs(views["predicted"] - views["given"]).mean() < 0.6
    assert (tags["predicted"].str.contains("games") == (data.labels < 2)).mean() > 0.9
    groups = pd.crosstab(pd.read_csv("groups/clusters.csv")["cluster"], data.labels)
    assert groups.max(axis=1).sum() > 0.95 * 300

    names, later = run_python("docs/guide.md"), pd.read_csv("later/predictions.csv", dtype=str)
    np.testing.assert_allclose(names["vectors"], np.load("later/embeddings.npy"), atol=1e-5)
    assert list(names["predictions"]["predicted"]) == list(later["predicted"])
    assert {"35", "40"} <= set(names["nearest"]["other"])


def test_api():
    assert run_python("docs/api.md")["loss"] < 0


@needs_dgl
@pytest.mark.usefixtures("small_demo")
def test_extending(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_python("docs/extending.md")
    plain = SGRL(hidden_dim=64, epochs=20).fit_transform(names["data"])
    with_it, without = (
        names["decorrelation"](torch.from_numpy(z), None)["decorrelation"]
        for z in (names["model"].transform(names["data"]), plain)
    )
    assert with_it < without
    assert names["history"][-1] < names["history"][0]
    assert names["scores"].accuracy > 0.7


@pytest.mark.parametrize("page", report.PAGES)
def test_generated_tables_are_up_to_date(page):
    assert report.pages()[page] == (ROOT / "docs" / page).read_text(encoding="utf-8")
