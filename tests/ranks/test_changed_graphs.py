"""Several ranks read weights, know nodes and align as one process does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgrl_dgl import embed, train
from tests.ranks.jobs import run, write_graph

NO_STEPS = "--hidden-dim 160 --epochs 0 --batch-size 64"  # Each rank draws its own neighbours.


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    write_graph(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("inputs", ["--features features.csv", "--recipe paper"])
def test_a_weighted_and_aligned_model_on_a_changed_graph(inputs):
    edges = pd.read_csv("edges.csv").iloc[:, :2]
    edges["weight"] = np.random.default_rng(0).lognormal(-7, 1, len(edges))
    edges.to_csv("weighted.csv", index=False)
    edges[::2].to_csv("half.csv", index=False)
    assert train.main(f"--edges half.csv {inputs} {NO_STEPS} --seed 1 --out old".split()) == 0
    flags = f"--edges weighted.csv {inputs} {NO_STEPS} --align-to old --out"
    assert train.main(f"{flags} one".split()) == 0
    run(2, "train", f"{flags} many")
    one, many = (json.loads(Path(name, "metrics.json").read_text()) for name in ("one", "many"))
    assert one["weight_unit"] == many["weight_unit"] < 0.01
    assert many["alignment"]["moved"] == pytest.approx(one["alignment"]["moved"], abs=0.02)

    flags = f"--edges half.csv {inputs.removeprefix('--recipe paper')} --model many --out"
    assert embed.main(f"{flags} later".split()) == 0
    run(2, "embed", f"{flags} shared")
    z = np.load("later/embeddings.npy")
    np.testing.assert_allclose(np.load("shared/embeddings.npy"), z, atol=1e-4)
