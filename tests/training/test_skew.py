"""Skewed numbers keep their order and their size, in the balanced features and in the vectors."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import RidgeCV

from sgrl_dgl import SGRL
from sgrl_dgl.features.balancing import Balancer
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.matrices import to_dense
from sgrl_dgl.methods.fast import FastSGRL
from tests.support import small_graph

NODES = 900
RNG = np.random.default_rng(0)
HIDDEN = RNG.normal(size=NODES)  # Each skewed column rises with it.
IS_NONZERO = RNG.random(NODES) < 0.2
NOISE = RNG.normal(size=(NODES, 8))
WORDS = RNG.poisson(0.1, (NODES, 200)) * RNG.uniform(0.5, 1, (NODES, 200))
SKEWED = {
    "log-normal": np.exp(3 * HIDDEN),
    "shifted": 1000 + np.exp(3 * HIDDEN),
    "negative skew": -np.exp(-3 * HIDDEN),
    "two heavy tails": np.sinh(3 * HIDDEN),
    "counts": np.ceil(np.exp(3 + 2 * HIDDEN)),
    "mostly zero": IS_NONZERO * np.exp(3 * HIDDEN),
}
BESIDE = {"nothing": NOISE[:, :0], "numbers": NOISE, "flags": NOISE > 1, "words": WORDS}


def balanced(x, new=None):
    return to_dense(Balancer.fit(x).transform(x if new is None else new))


@pytest.mark.parametrize("others", BESIDE)
@pytest.mark.parametrize("shape", SKEWED)
def test_a_skewed_column_is_spread_out_in_any_unit(shape, others):
    column = SKEWED[shape]
    x = balanced(np.column_stack([BESIDE[others], column]))
    known = column != 0
    assert np.corrcoef(x[known, -1], HIDDEN[known])[0, 1] > 0.95
    assert (np.diff(x[np.argsort(column), -1]) >= 0).all()
    for unit in 1e-6, 1e6:
        in_unit = balanced(np.column_stack([BESIDE[others], unit * column]))
        np.testing.assert_allclose(in_unit, x, atol=1e-5)


def test_values_beyond_the_training_range_keep_their_order():
    column = SKEWED["log-normal"]
    new = np.array([-1, column.min(), column.max(), 3 * column.max(), 10 * column.max()])
    assert (np.diff(balanced(column[:, None], new[:, None])[:, 0]) > 0).all()


def test_one_wild_cell_does_not_flatten_its_column():
    x = NOISE.copy()
    x[0, 0] = 1e9
    spread = balanced(x)[1:].std(axis=0)
    assert spread[0] > 0.5 * spread[1]


def test_rare_amounts_keep_their_size():
    column = np.zeros((NODES, 1))
    column[:6, 0] = 1, 2, 3, 4, 5, 6
    assert (np.diff(balanced(column)[:6, 0]) > 0).all()


@pytest.mark.parametrize(
    "x",
    [
        NOISE,
        NOISE > 1,
        sp.csr_array(WORDS),
        RNG.poisson(0.3, (NODES, 30)),
        RNG.normal(size=(NODES, 64)).clip(0),
        (RNG.normal(np.linspace(-150, 300, 64), 100, (NODES, 64))).clip(0, 255).round(),
    ],
    ids=["numbers", "flags", "tf-idf", "word counts", "activations", "pixels"],
)
def test_columns_without_skew_are_left_alone(x):
    np.testing.assert_array_equal(balanced(x), to_dense(Balancer.fit(x, False).transform(x)))


def test_no_stored_number_is_a_cell():
    x = np.column_stack([SKEWED["log-normal"], SKEWED["two heavy tails"]])[1:]
    state = Balancer.fit(x).state_dict()
    assert len(state["skewed"]) == 2
    assert not any(np.isin(values, x).any() for values in state.values())


@pytest.mark.parametrize("nonzero_share", [1, 0.3])
def test_a_single_column_can_be_read_from_the_vectors_of_a_stored_model(nonzero_share, tmp_path):
    rng = np.random.default_rng(1)
    edges = rng.integers(3000, size=(9000, 2))  # They are unrelated to the column.
    hidden = rng.normal(size=3000)
    known = rng.random(3000) < nonzero_share
    column = (known * np.exp(3 * hidden))[:, None]
    SGRL(hidden_dim=256, epochs=5).fit(edges, column).save(tmp_path)
    z = SGRL.load(tmp_path).transform(edges, column)[known]
    target = hidden[known]
    ridge = RidgeCV(np.logspace(-5, 1, 7)).fit(z[::2], target[::2])
    assert ridge.score(z[1::2], target[1::2]) > 0.9


def test_a_run_of_format_2_goes_on_without_the_transform():
    constants = dataclasses.replace(FastSGRL.DEFAULTS.constants, unskews_columns=False)
    settings = dataclasses.replace(FastSGRL.DEFAULTS, constants=constants)
    x = SKEWED["log-normal"][:120, None]
    fitted = FastSGRL.fit_preprocessor(settings, x, HostGraph(small_graph().adjacency), None)
    assert np.corrcoef(fitted.balancer.transform(x)[:, 0], x[:, 0])[0, 1] > 0.8
