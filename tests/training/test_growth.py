"""A model of the fast recipe on a graph that has grown, and on another graph."""

import numpy as np
import pandas as pd
import pytest

from sgrl_dgl import SGRL, InputError, evaluate, graphs
from tests.support import replaced, small_graph

DATA, OLD = small_graph(600), np.arange(600) < 540
SETTINGS = {"hidden_dim": 192, "epochs": 10}


def edges(a, prefix="n"):
    ends = np.char.add(prefix, np.array(a.nonzero()).astype(str))
    return pd.DataFrame({"source": ends[0], "target": ends[1]})


def unrelated_graph():
    """Another graph with DATA's ids, and its classes. The ids say nothing about those."""
    other, order = small_graph(600, seed=1), np.random.default_rng(1).permutation(600)
    adjacency = other.adjacency[order][:, order]
    return replaced(other, adjacency=adjacency, features=other.features[order]), other.labels[order]


def framed(**settings):
    return SGRL(**SETTINGS | settings).set_output(transform="pandas")


@pytest.mark.parametrize("batch_size", [None, 200])
def test_new_nodes_without_features_lie_among_their_neighbours(tmp_path, batch_size):
    model = SGRL(**SETTINGS, batch_size=batch_size)
    before = model.fit_transform(DATA.adjacency[OLD][:, OLD])
    model.save(tmp_path)
    after = SGRL.load(tmp_path).transform(DATA.adjacency)
    both, y = np.vstack([before, after[~OLD]]), DATA.labels
    assert evaluate(both, y, splits=[(OLD, ~OLD)]).accuracy > 0.95


def test_only_the_surroundings_of_a_new_node_move():
    ring = graphs.undirected_adjacency(300, np.arange(300), (np.arange(300) + 1) % 300)
    before = (model := framed()).fit_transform(edges(ring))
    more = pd.DataFrame({"source": ["a", "b"], "target": ["n100", "a"]})  # They sort first.
    after = model.transform(pd.concat([edges(ring), more]))
    moved = (after.loc[before.index] - before).abs().max(axis=1)
    assert "n100" in set(moved.index[moved > 1e-5]) <= {f"n{i}" for i in range(97, 104)}
    closeness = after.drop(["a", "b"]) @ after.loc["b"]
    assert abs(int(closeness.idxmax()[1:]) - 100) <= 2


def test_the_same_graph_is_known_without_its_ids():
    model = SGRL(**SETTINGS)
    assert np.array_equal(model.fit_transform(DATA), model.transform(DATA.adjacency, DATA.features))


def test_colliding_ids_are_not_taken_for_known_nodes():
    model, (other, labels) = SGRL(**SETTINGS).fit(DATA), unrelated_graph()
    order = np.random.default_rng(0).permutation(600)
    z = model.transform(other)
    renumbered = model.transform(other.adjacency[order][:, order], other.features[order])
    np.testing.assert_allclose(renumbered, z[order], atol=1e-4)
    both, seen = np.vstack([model.transform(DATA), z]), np.arange(1200) < 600
    assert evaluate(both, np.r_[DATA.labels, labels], splits=[(seen, ~seen)]).accuracy > 0.95


def test_a_reused_id_is_placed_by_its_new_neighbours():
    model, swap = SGRL(**SETTINGS).fit(DATA.adjacency), np.r_[1, 0, 2:600]
    before, after = (model.transform(a) for a in (DATA.adjacency, DATA.adjacency[swap][:, swap]))
    assert (before @ after[0]).argmax() == 1
    assert after[0] @ before[0] < 0.3 * after[0] @ before[1]


def test_a_model_without_features_refuses_an_unrelated_graph():
    model = SGRL(**SETTINGS).fit(DATA.adjacency)
    with pytest.raises(InputError, match="only graphs that share nodes and edges"):
        model.transform(unrelated_graph()[0].adjacency)
