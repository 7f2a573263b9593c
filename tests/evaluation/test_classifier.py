import shutil

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from sgrl_dgl import SGRL, InputError, load_dataset
from sgrl_dgl.tasks import probe
from tests.support import logistic_regression, small_graph

DATA = small_graph()
KNOWN = np.arange(120) < 45


def fitted(seed=0):
    return SGRL(hidden_dim=16, epochs=3, seed=seed).fit(DATA)


@pytest.mark.parametrize(
    "names", [["a", "b", "c"], [10, 2, 7], ["yes", "no", "no"], [True, False, True]]
)
def test_labels_come_back_as_they_were_given(tmp_path, names):
    truth = np.array(names, object)[DATA.labels]
    model = fitted().fit_classifier(DATA, labels=np.where(KNOWN, truth, None))
    table = model.predict(DATA)
    assert list(table.index) == DATA.node_ids
    assert np.mean(table["predicted"][~KNOWN] == truth[~KNOWN]) > 0.9
    assert table["probability"].between(1 / 3, 1).all()
    model.save(tmp_path)
    assert SGRL.load(tmp_path).predict(DATA).equals(table)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_weights_give_scikit_learns_probabilities(monkeypatch, classes):
    monkeypatch.setattr(probe, "_best_power", lambda *_: (1, None))
    y = DATA.labels % classes
    for x in DATA.features, DATA.features.toarray():
        logits = probe.fit_probe(x[KNOWN], y[KNOWN]).logits(x)
        want = logistic_regression(4, tol=1e-8).fit(x[KNOWN], y[KNOWN]).predict_proba(x)
        np.testing.assert_allclose(np.exp(logits) / np.exp(logits).sum(1)[:, None], want, atol=0.01)


def test_a_classifier_stays_with_its_model(tmp_path):
    model, other = fitted().fit_classifier(DATA), fitted(seed=1)
    model.save(tmp_path / "a")
    other.save(tmp_path / "b")
    assert SGRL.load(tmp_path / "a").model_id_ == model.model_id_ != other.model_id_
    shutil.copy(tmp_path / "a/classifier.safetensors", tmp_path / "b")
    with pytest.raises(InputError, match=f"belongs to model {model.model_id_}"):
        SGRL.load(tmp_path / "b")

    model.module_.online.layers[0].bias.data += 1
    with pytest.raises(InputError, match="fit a classifier again"):
        model.predict(DATA)
    with pytest.raises(NotFittedError, match="fit_classifier"):
        model.fit(DATA).predict(DATA)
    model.save(tmp_path / "a")
    assert not (tmp_path / "a/classifier.safetensors").exists()


@pytest.mark.parametrize(("labels", "message"), [([1] * 120, "two classes"), ([0, 1], "2 labels")])
def test_bad_labels(labels, message):
    with pytest.raises(InputError, match=message):
        fitted().fit_classifier(DATA, labels=labels)


def test_nodes_added_later_are_labelled_about_as_well_as_the_rest():
    demo, order = load_dataset("demo"), np.random.default_rng(0).permutation(2000)
    known, new, old = order[:400], order[400:700], np.sort(np.delete(order, np.s_[400:700]))
    before = demo.adjacency[old][:, old], demo.features[old]
    labels = np.where(np.isin(old, known), demo.labels[old], -1)
    model = SGRL(hidden_dim=128, epochs=20).fit(*before).fit_classifier(*before, labels=labels)
    right = model.predict(demo)["predicted"].to_numpy() == demo.labels
    assert right[new].mean() > right[order[700:]].mean() - 0.04 > 0.8
