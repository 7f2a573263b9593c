"""The scores of one split's predictions, for each task."""

from typing import NamedTuple

import numpy as np

from sgrl_dgl.data.targets import MULTILABEL, REGRESSION, task_of
from sgrl_dgl.tasks.probe import select_labels


class SplitPredictions(NamedTuple):
    """What a learner predicts for a split's test nodes, in the terms of a `Probe`."""

    logits: np.ndarray  # [n, classes or labels]; or [n, 1] numbers.
    classes: np.ndarray | None = None  # The class number of each column.
    # Only for several labels a node; see `select_labels`.
    threshold: float = 0
    min_labels: int = 0


def score_predictions(
    predictions: SplitPredictions, y: np.ndarray, test: np.ndarray
) -> dict[str, float]:
    """Return the task's scores on the rows `test` of `y`, the labels of all scored nodes."""
    if task_of(y) == REGRESSION:
        scores = _regression_scores(predictions, y[test])
    elif task_of(y) == MULTILABEL:
        scores = _multilabel_scores(predictions, y[test] > 0)
    else:
        scores = _classification_scores(predictions, y, test)
    return {name: float(value) for name, value in scores.items()}


def _regression_scores(predictions: SplitPredictions, truth: np.ndarray) -> dict[str, float]:
    """Return R² and the mean absolute error."""
    from sklearn import metrics  # Slow to import.

    predicted = predictions.logits[:, 0]
    return {
        "r2": metrics.r2_score(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
    }


def _classification_scores(
    predictions: SplitPredictions, y: np.ndarray, test: np.ndarray
) -> dict[str, float]:
    """Return the accuracy and macro-F1 and, for two classes, the AUC and average precision.

    Macro-F1 is over the classes that the test nodes have. Of two, the rarer is the positive one.
    """
    from sklearn import metrics  # Slow to import.

    assert predictions.classes is not None
    logits = predictions.logits
    truth = y[test]
    predicted = predictions.classes[logits.argmax(axis=1)]
    test_classes = np.unique(truth)
    scores = {
        "accuracy": np.mean(truth == predicted),
        "macro_f1": metrics.f1_score(truth, predicted, labels=test_classes, average="macro"),
    }
    classes, sizes = np.unique(y, return_counts=True)
    if len(classes) == 2 and len(test_classes) == 2:
        positive = 1 if sizes[1] <= sizes[0] else 0
        is_positive = truth == classes[positive]
        margins = logits[:, positive] - logits[:, 1 - positive]
        scores["auc"] = metrics.roc_auc_score(is_positive, margins)
        scores["average_precision"] = metrics.average_precision_score(is_positive, margins)
    return scores


def _multilabel_scores(predictions: SplitPredictions, truth: np.ndarray) -> dict[str, float]:
    """Return micro- and macro-F1, and micro-F1 when each node's number of labels is told.

    Papers since DeepWalk report the last, though no user knows that number.
    """
    predicted = select_labels(predictions.logits, predictions.threshold, predictions.min_labels)
    # For each label, F1 = 2 |predicted ∩ true| / (|predicted| + |true|).
    true_positives = (predicted & truth).sum(axis=0)
    totals = predicted.sum(axis=0) + truth.sum(axis=0)
    num_labels_present = truth.any(axis=0).sum()

    ranks = (-predictions.logits).argsort(axis=1).argsort(axis=1)
    predicted_when_told = ranks < truth.sum(axis=1, keepdims=True)
    return {
        "micro_f1": 2 * true_positives.sum() / max(1, totals.sum()),
        "macro_f1": np.sum(2 * true_positives / totals.clip(1)) / max(1, num_labels_present),
        "micro_f1_told": (predicted_when_told & truth).sum() / max(1, truth.sum()),
    }
