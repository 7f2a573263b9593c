"""Numbers, several labels a node, and two classes."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from sgrl_dgl import SGRL, InputError, embed, evaluate, load_graph, train
from sgrl_dgl.evaluation import boosting
from sgrl_dgl.evaluation.metrics import SplitPredictions, score_predictions
from tests.support import small_graph

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(600, 6))
UNIT = Z / np.linalg.norm(Z, axis=1, keepdims=True)
EDGES = pd.DataFrame({"source": list("abcd"), "target": list("bcde")})
SMALL = ["--hidden-dim", "32", "--epochs", "5", "--splits", "2", "--train-fraction", "0.5"]


def test_a_linear_number_is_found_in_its_own_units():
    y = 1e9 + 1000 * UNIT[:, 0]
    y[:50] = np.nan
    found = evaluate(Z, y, task="regression", splits=2)
    assert (found.r2, found.mae, found.accuracy) == (
        pytest.approx(1),
        pytest.approx(0, abs=1),
        None,
    )
    assert found.splits[0].test.min() >= 50
    assert evaluate(Z, RNG.normal(size=600), task="regression", splits=2).r2 < 0.02


def test_numbers_are_no_classes_unless_that_is_asked_for():
    with pytest.raises(InputError, match="task='regression'"):
        evaluate(Z, UNIT[:, 0])
    assert evaluate(Z, np.arange(600) % 400, task="classification", splits=1).accuracy < 0.1
    with pytest.warns(UserWarning, match="class numbers"):
        evaluate(Z, np.arange(600) % 7, task="regression", splits=1)
    with pytest.raises(InputError, match="got 'many'"):
        evaluate(Z, ["many", *range(599)], task="regression")


def test_every_python_form_of_several_labels_scores_alike():
    y = UNIT[:, :3] > 0
    lists = [list(np.array(list("abc"))[row]) for row in y]
    forms = y, pd.DataFrame(y), lists, pd.Series(lists).map(set)
    first, *others = (evaluate(Z, form, task="multilabel", splits=2) for form in forms)
    assert min(first.micro_f1, first.macro_f1) > 0.85
    assert all(other == first for other in others)
    with pytest.raises(InputError, match="task='multilabel'"):
        evaluate(Z, y)


def test_the_scores_are_scikit_learns():
    y, logits, test = RNG.random((600, 4)) < 0.3, Z[:, :4], np.arange(600)
    found = score_predictions(SplitPredictions(logits, None, 0.5), y.astype(np.int8), test)
    for average in "micro", "macro":
        want = metrics.f1_score(y, logits > 0.5, average=average)
        assert found[f"{average}_f1"] == pytest.approx(want)
    classes = 1 - y[:, 0]  # Class 0 is the rarer.
    found = score_predictions(SplitPredictions(Z[:, :2], np.arange(2)), classes, test)
    assert found["auc"] == metrics.roc_auc_score(y[:, 0], Z[:, 0] - Z[:, 1])
    assert found["average_precision"] == metrics.average_precision_score(y[:, 0], Z[:, 0] - Z[:, 1])


@pytest.mark.parametrize(
    "text",
    [
        "id,label\na,x\na,y z\nb,y z\nc,x\nc,x\nd,n/a\n",
        "id,tags\na,x|y z\nb,y\xa0z\nc,x\nd,\n",
        'id,tags\na,"x, y z"\nb,y z\nc,x\n',
        "id,tags\na,x;y z\nb,y z\nc,x;\n",
        """id,tags\na,"['x', 'y z']"\nb,['y z']\nc,['x']\n""",
        "id,x,y z\na,1,1\nb,0,1\nc,1,0\nd,NA,NA\n",
        "id,y z,x\na,True,True\nb,True,False\nc,False,True\n",
    ],
)
def test_every_file_form_of_several_labels_reads_alike(tmp_path, text):
    (tmp_path / "y.csv").write_text(text, "utf-8")
    data = load_graph(EDGES, labels=tmp_path / "y.csv", task="multilabel")
    assert data.class_names == ["x", "y z"]
    assert data.labels.tolist() == [[1, 1], [0, 1], [1, 0], [-1, -1], [-1, -1]]


@pytest.mark.parametrize(
    ("text", "task", "cause"),
    [
        ("id,label\na,\nb,n/a\n", None, "no row has a label"),
        ("id,label\na,\nb,\n", "regression", "no row has a label"),
        ("id,label\na,\nb,\n", "multilabel", "no row has a label"),
        ("id,x,y\na,1,0\nb,0,1\nc,1,l\n", "multilabel", "'l'.*must hold 0 or 1"),
    ],
)
def test_a_fault_in_the_labels_is_named(tmp_path, text, task, cause):
    (tmp_path / "y.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        load_graph(EDGES, labels=tmp_path / "y.csv", task=task)


def test_label_columns_are_never_features():
    table = pd.DataFrame({"x": [1, 0, 1], "y": [0, 1, 1], "age": [3.5, 4, 5]}, list("abc"))
    data = load_graph(EDGES, table, table, task="multilabel", label_column="x,y")
    assert (data.feature_names, data.class_names) == (["age"], ["x", "y"])
    with pytest.raises(InputError, match="must hold 0 or 1"):
        load_graph(EDGES, labels=table, task="multilabel", label_column="x,age")


def test_no_class_comes_of_a_blank_or_of_what_cant_be_seen():
    labels = ["New York", "New\xa0York", "n/a", "\u200bRome ", "N/a"]
    data = load_graph(EDGES, labels=pd.Series(labels, list("abcde")))
    assert (data.class_names, list(data.labels)) == (["New York", "Rome"], [0, 0, -1, 1, -1])


def test_the_boosting_table_has_own_columns_means_and_degrees():
    data, nodes = small_graph(), np.array([3, 50])
    a, x = data.adjacency.toarray()[nodes], data.features.toarray()
    want = np.column_stack([x[nodes], a @ x / a.sum(1, keepdims=True), a.sum(1)])
    np.testing.assert_allclose(boosting.feature_table(data.adjacency, data.features, nodes), want)


@pytest.mark.parametrize(
    ("task", "column", "score"),
    [("regression", "size", "r2"), ("multilabel", "tags", "micro_f1"), (None, "big", "auc")],
)
@pytest.mark.usefixtures("full_boosting", "short_probe")
def test_a_task_from_files_to_embed_and_the_report(tmp_path, capsys, task, column, score):
    data = small_graph(240)
    ids, size = np.array(data.node_ids), data.labels + RNG.normal(0, 0.2, 240)
    pd.DataFrame(ids[np.column_stack(data.adjacency.nonzero())], columns=["from", "to"]).to_csv(
        tmp_path / "edges.csv", index=False
    )
    y = {"size": size, "tags": np.array(["=a", "=a|b", "c"])[data.labels], "big": data.labels == 2}
    table = pd.DataFrame({"id": ids, "hint": size + RNG.normal(0, 0.2, 240), column: y[column]})
    nodes = tmp_path / "nodes.csv"
    table.to_csv(nodes, index=False)
    files = ["--edges", tmp_path / "edges.csv", "--features", nodes, "--labels", nodes]
    files = [*map(str, files), "--label-column", column]
    run = tmp_path / "run"
    flags = [*files, *SMALL, "--report", "--out", str(run)]
    if task == "regression":
        assert train.main(flags) == 2
        assert "--task regression" in capsys.readouterr().err
    if task:
        flags += ["--task", task]
    assert train.main(flags) == 0

    scores = json.loads((run / "metrics.json").read_text())["scores"]
    assert min(scores[row][score] for row in ("trained", "boosting", "label_propagation")) > 0.75
    assert "gradient boosting" in (run / "report.html").read_text("utf-8")
    assert embed.main([*files, "--model", str(run), "--out", str(tmp_path / "new")]) == 0
    stored, again = (pd.read_csv(tmp_path / f"{name}/predictions.csv") for name in ("run", "new"))
    pd.testing.assert_frame_equal(stored, again, atol=1e-3)

    data = load_graph(tmp_path / "edges.csv", nodes, nodes, label_column=column, task=task)
    model = SGRL.load(run)
    predicted = model.predict(data)["predicted"]
    if task == "regression":
        np.testing.assert_allclose(predicted, stored["predicted"], atol=1e-3)
        assert np.corrcoef(stored["predicted"], stored["given"])[0, 1] > 0.9
        with pytest.raises(InputError, match="no probabilities"):
            model.predict_proba(data)
        return
    probabilities = model.predict_proba(data)
    assert list(probabilities.columns) == data.class_names
    assert list(probabilities.idxmax(axis=1)) == list(predicted.str[0] if task else predicted)
    assert not stored["predicted"].astype(str).str.startswith("=").any()
    with pytest.raises(InputError, match="give load_graph task='regression'"):
        model.fit_classifier(data, task="regression")
