"""What `SGRL` takes, and what it gives."""

import copy
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from sklearn.base import clone

from sgrl_dgl import SGRL, InputError, TrainingError
from tests.release.common import (
    IDS,
    assert_holds,
    assert_starts_with,
    edge_index,
    feature_matrix,
    files_in,
)

FEW_LABELS = [0, 1, 2] + [-1] * 45  # Cross-validating more would take most of the time.
PAPER = {"hidden_dim": 1024, "layers": 1, "hops": 1, "momentum": 0.99, "epochs": 700}
BASELINE = {"hidden_dim": 256, "layers": 2, "online_lr": 1e-3}
DEFAULTS = {
    "sgrl": {**PAPER, "online_lr": 1e-3, "target_lr": 1e-3, "batch_size": None, "fanout": None},
    "dgi": {**BASELINE, "layers": 1, "epochs": 300},
    "grace": {
        **BASELINE,
        "epochs": 100,
        "online_lr": 2e-3,
        "temperature": 0.3,
        "drop_edges": (0.3, 0.5),
        "drop_features": (0.1, 0.1),
    },
    "bgrl": {
        **BASELINE,
        "epochs": 200,
        "momentum": 0.99,
        "drop_edges": (0.4, 0.1),
        "drop_features": (0.1, 0.2),
    },
}


def tiny(**settings):
    return SGRL(**{"recipe": "paper", "hidden_dim": 4, "epochs": 2, **settings})


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("method", DEFAULTS)
def test_the_published_methods_keep_their_defaults(data, method):
    model, frozen = SGRL("paper", method=method), DEFAULTS[method]
    frozen = {**frozen, "method": method, "encoder": "gcn", "seed": 0, "without": ()}

    class SeenError(Exception):
        pass

    def look(epoch, losses):
        assert {name: getattr(model.settings_, name) for name in frozen} == frozen
        raise SeenError

    with pytest.raises(SeenError):
        model.fit(data, callback=look)


@pytest.mark.parametrize("recipe", ["auto", "paper", "fast"])
def test_a_fitted_model_has_its_attributes(data, recipe):
    model, seen = tiny(recipe=recipe), []

    def callback(epoch, losses):
        seen.append((epoch, losses, model.transform(data)))

    assert model.fit(data, callback=callback) is model
    epochs, losses, embeddings = zip(*seen, strict=True)
    assert epochs == (1, 2)
    assert list(losses) == model.history_
    assert {"alignment", "scattering"} <= model.history_[0].keys()
    z = model.transform(data)
    assert (type(z), z.dtype, z.shape) == (np.ndarray, np.float32, (48, 4))
    assert_same(embeddings[-1], z)
    assert re.fullmatch("[0-9a-f]{16}", model.model_id_)
    assert (model.settings_.hidden_dim, model.settings_.epochs) == (4, 2)
    for part in model.module_, model.module_.online, model.module_.target, model.module_.predictor:
        assert isinstance(part, torch.nn.Module)


@pytest.mark.parametrize("batch_size", [None, 16])
def test_embeddings_stream_into_a_file(data, tmp_path, batch_size):
    model = tiny(batch_size=batch_size)
    first = model.fit_transform(data, out=tmp_path / "first.npy")
    second = model.transform(data, out="second.npy")
    assert isinstance(first, np.memmap)
    assert isinstance(second, np.memmap)
    assert_same(np.load("first.npy"), model.transform(data))
    assert_same(np.load("second.npy"), first)


def test_a_classifier_is_saved_with_its_model_and_dropped_by_fit(data, tmp_path):
    model = tiny().fit(data)
    assert model.fit_classifier(data) is model
    table = model.predict(data)
    assert_starts_with(table.columns, ["predicted", "probability"])
    assert list(table.index) == IDS
    assert set(table["predicted"]) <= {"a", "b", "c"}

    model.save("saved")
    assert {"model.safetensors", "classifier.safetensors"} <= files_in(tmp_path / "saved")
    loaded = SGRL.load("saved", device="cpu")
    assert (loaded.model_id_, loaded.history_) == (model.model_id_, model.history_)
    pd.testing.assert_frame_equal(loaded.predict(data), table)
    with pytest.raises(ValueError):  # noqa: PT011
        model.fit(data).predict(data)


def test_predictions_for_arrays_are_indexed_by_row():
    inputs = edge_index(), feature_matrix()
    model = tiny().fit(*inputs).fit_classifier(*inputs, labels=FEW_LABELS)
    assert list(model.predict(*inputs).index) == list(range(48))


@pytest.mark.parametrize("settings", [{}, {"recipe": "fast"}, {"batch_size": 16}], ids=str)
@pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))], ids=["deepcopy", "pickle"]
)
def test_a_fitted_model_can_be_copied(data, settings, copied):
    model = tiny(**settings).fit(data).fit_classifier(data, labels=FEW_LABELS)
    twin = copied(model)
    assert twin.model_id_ == model.model_id_
    assert_same(twin.transform(data), model.transform(data))
    pd.testing.assert_frame_equal(twin.predict(data), model.predict(data))


def test_a_clone_has_the_settings_and_not_the_fit(data):
    model = tiny(without=["ema"], seed=3).fit(data)
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    assert not hasattr(twin, "history_")
    assert_same(twin.fit_transform(data), model.transform(data))
    assert twin.set_params(hops=2) is twin
    assert_holds(twin.get_params(), {"hops": 2, "seed": 3, "layers": None})


def test_every_form_of_a_graph_and_its_features_gives_the_same_embeddings(data):
    edges, x, expected = edge_index(), feature_matrix(), tiny().fit_transform(data)
    matrix = sp.coo_array((np.ones(edges.shape[1]), tuple(edges)), (48, 48))
    for graph in edges, edges.T, torch.tensor(edges), matrix, sp.csr_matrix(matrix):
        assert_same(tiny().fit_transform(graph, x), expected)
    for features in sp.csr_array(x), torch.tensor(x), pd.DataFrame(x).add_prefix("w"):
        assert_same(tiny().fit_transform(edges, features), expected)


def test_a_networkx_graph(data):
    networkx = pytest.importorskip("networkx")
    graph = networkx.Graph(edge_index().T.tolist())
    assert_same(tiny().fit_transform(graph, feature_matrix()), tiny().fit_transform(data))


@pytest.mark.parametrize("key", ["feat", "features", "x"])
def test_a_dgl_graph_brings_its_features(dgl, data, key):
    graph = dgl.graph(tuple(torch.tensor(edge_index())))
    graph.ndata[key] = torch.tensor(feature_matrix())
    assert_same(tiny().fit_transform(graph), tiny().fit_transform(data))


@pytest.mark.parametrize(
    ("part", "same"),
    [("tcm", {"hops": 0}), ("ema", {"momentum": 1}), ("rsm", {"target_lr": 0})],
)
def test_an_ablation_is_a_setting(data, part, same):
    expected = tiny(**same).fit_transform(data)
    for without in part, [part]:
        np.testing.assert_array_equal(tiny(without=without).fit_transform(data), expected)


@pytest.mark.parametrize("settings", [{"hops": -1}, {"temperature": 0.5}, {"fanout": 3}], ids=str)
def test_a_bad_or_ignored_setting_is_an_input_error(data, settings):
    with pytest.raises(InputError):
        tiny(**settings).fit(data)


def test_a_loss_that_is_not_finite_is_a_training_error(data):
    with pytest.raises(TrainingError):
        tiny(online_lr=1e30, target_lr=1e30, epochs=20).fit(data)


def test_fitting_prints_nothing_and_leaves_random_state_alone(data, capsys):
    before = torch.get_rng_state()
    tiny().fit(data)
    assert torch.equal(torch.get_rng_state(), before)
    assert capsys.readouterr().out == ""
