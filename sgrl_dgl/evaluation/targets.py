"""The scores of one split's predictions, for each task."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics

from sgrl_dgl.data.targets import NUMBERS, TAGS, task_of
from sgrl_dgl.tasks.probe import chosen


class Guess(NamedTuple):
    """What a learner says of the test nodes, in the terms of a `Probe`."""

    logits: np.ndarray  # [n, classes or labels]; or [n, 1] numbers.
    classes: np.ndarray | None = None  # The class number of each column.
    threshold: float = 0
    least: int = 0


def graded(guess: Guess, y: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """`y` holds the labels of all scored nodes."""
    if task_of(y) == NUMBERS:
        pair = y[test], guess.logits[:, 0]
        found = {"r2": metrics.r2_score(*pair), "mae": metrics.mean_absolute_error(*pair)}
    else:
        found = _of_tags(guess, y[test]) if task_of(y) == TAGS else _of_classes(guess, y, test)
    return {name: float(value) for name, value in found.items()}


def _of_classes(guess: Guess, y: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """Macro-F1 is over the classes that the test nodes have. Of two, the rarer is the positive."""
    assert guess.classes is not None
    truth, said = y[test], guess.classes[guess.logits.argmax(axis=1)]
    present, (classes, sizes) = np.unique(truth), np.unique(y, return_counts=True)
    found = {
        "accuracy": np.mean(truth == said),
        "macro_f1": metrics.f1_score(truth, said, labels=present, average="macro"),
    }
    if len(classes) == len(present) == 2:
        rare = int(sizes[1] <= sizes[0])
        pair = truth == classes[rare], guess.logits[:, rare] - guess.logits[:, 1 - rare]
        found["auc"] = metrics.roc_auc_score(*pair)
        found["average_precision"] = metrics.average_precision_score(*pair)
    return found


def _of_tags(guess: Guess, truth: np.ndarray) -> dict[str, float]:
    """Papers since DeepWalk give each node as many labels as it has, which no user can."""
    said, truth = chosen(guess.logits, guess.threshold, guess.least), truth > 0
    right, both = (said & truth).sum(axis=0), said.sum(axis=0) + truth.sum(axis=0)
    ranks = (-guess.logits).argsort(axis=1).argsort(axis=1)
    told = ranks < truth.sum(axis=1, keepdims=True)
    return {
        "micro_f1": 2 * right.sum() / max(1, both.sum()),
        "macro_f1": np.sum(2 * right / both.clip(1)) / max(1, truth.any(axis=0).sum()),
        "micro_f1_told": (told & truth).sum() / max(1, truth.sum()),
    }
