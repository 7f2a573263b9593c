"""No result depends on the unit of the edges' weights."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from sgrl_dgl import SGRL, load_graph, storage, train
from tests.support import FIXTURES, small_graph

DATA = small_graph()
PAIRS = sp.triu(DATA.adjacency).tocoo()
SKEWED = np.random.default_rng(0).lognormal(0, 2, PAIRS.nnz)
SMALL = {"hidden_dim": 96, "epochs": 2}


def weighted(weights):
    return sp.coo_array((weights, (PAIRS.row, PAIRS.col)), PAIRS.shape)


def frame(weights):
    return pd.DataFrame({"source": PAIRS.row, "target": PAIRS.col, "weight": weights})


@pytest.mark.parametrize("features", [DATA.features, None], ids=["features", "none"])
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 40}, {"recipe": "paper"}, {"method": "dgi"}, {"method": "grace"}],
    ids=str,
)
def test_scaling_all_weights_changes_no_vector(options, features):
    z = SGRL(**SMALL, **options).fit_transform(weighted(SKEWED), features)
    for unit in 1e-30, 1e3, 1e300:
        scaled = SGRL(**SMALL, **options).fit_transform(weighted(SKEWED * unit), features)
        assert np.array_equal(scaled, z)


@pytest.mark.parametrize("weight", [0.001, 7])
def test_equal_weights_are_no_weights(weight):
    z = SGRL(**SMALL).fit_transform(DATA.adjacency)
    assert np.array_equal(SGRL(**SMALL).fit_transform(DATA.adjacency * weight), z)


def test_a_later_graph_is_read_in_the_stored_unit(tmp_path):
    model = SGRL(**SMALL).fit(weighted(SKEWED))
    SGRL(**SMALL).fit(weighted(SKEWED / 1000)).save(tmp_path)
    heavier = model.transform(weighted(SKEWED * 5))
    assert np.array_equal(SGRL.load(tmp_path).transform(weighted(SKEWED / 200)), heavier)
    assert np.abs(heavier - model.transform(weighted(SKEWED))).max() > 0.05


def test_one_heavy_edge_leaves_the_others_their_weight():
    weights = np.r_[1e9, np.ones(PAIRS.nnz - 1)]
    model = SGRL(recipe="paper", hidden_dim=8, epochs=0)
    z = model.fit_transform(DATA)
    moved = np.abs(model.fit_transform(weighted(weights), DATA.features) - z).max(axis=1)
    assert np.median(moved) < 1e-6


def test_edges_without_weights_are_typical_ones_but_weights_of_1_are_not():
    model = SGRL(**SMALL).fit(frame(1000.0))
    z = model.transform(frame(1000.0))
    with pytest.warns(UserWarning, match="these have no weights"):
        assert np.array_equal(model.transform(frame(1)[["source", "target"]]), z)
    assert np.abs(model.transform(frame(1.0)) - z).max() > 0.05


def test_a_model_without_weights_takes_a_later_graphs_own_unit():
    model = SGRL(**SMALL).fit(frame(1)[["source", "target"]])
    assert np.array_equal(model.transform(frame(SKEWED / 1000)), model.transform(frame(SKEWED)))


def test_a_runs_communities_do_not_depend_on_the_unit(tmp_path):
    tables = []
    for unit in 1, 1e-30, 1e30:
        frame(SKEWED * unit).to_csv(tmp_path / "edges.csv", index=False)
        flags = f"--edges {tmp_path}/edges.csv --hidden-dim 96 --epochs 2 --clusters auto"
        assert train.main([*flags.split(), "--out", str(tmp_path / str(unit))]) == 0
        tables.append(list(pd.read_csv(tmp_path / str(unit) / "clusters.csv")["cluster"]))
    assert tables[0] == tables[1] == tables[2]


def test_an_older_model_reads_weights_as_given_also_when_it_is_saved_again(tmp_path):
    SGRL.load(FIXTURES / "format_2/bare").save(tmp_path)
    assert "weight_unit" not in storage.read_header(tmp_path / storage.MODEL)
    edges = pd.read_csv(FIXTURES / "format_2/edges.csv").iloc[:, :2]
    light, heavy = (
        SGRL.load(tmp_path).transform(load_graph(edges.assign(weight=w))) for w in (0.1, 9)
    )
    assert np.abs(light - heavy).max() > 0.05
