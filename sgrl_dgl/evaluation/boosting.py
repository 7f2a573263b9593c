"""The control for tables: trees on a node's columns, its neighbours' means and its degree."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from sgrl_dgl.data.graph_data import Split
from sgrl_dgl.data.targets import CLASSES, NUMBERS
from sgrl_dgl.evaluation.scores import Values, over_splits
from sgrl_dgl.evaluation.splits import LabelSplits
from sgrl_dgl.evaluation.targets import Guess
from sgrl_dgl.matrices import CHUNK_VALUES, FeatureMatrix, to_dense
from sgrl_dgl.tasks.probe import best_threshold

MOST_WORK = 500  # Columns, times the trees of a round.
DEPTHS, MOST_ROUNDS, HELD = (2, 5), 120, 4  # One training node in HELD chooses depth and rounds.


def is_feasible(columns: int, labels: LabelSplits) -> bool:
    trees = len(np.unique(labels.y)) - 1 if labels.task == CLASSES else labels.y[0].size
    return (2 * columns + 1) * trees <= MOST_WORK


def table(a: sp.csr_array, x: FeatureMatrix | None, nodes: np.ndarray) -> np.ndarray:
    degrees, parts = a.sum(axis=1)[nodes], []
    if x is None:
        return degrees[:, None]
    cost = (
        np.cumsum(np.diff(a.indptr)[nodes] + 1, dtype=np.int64) * x.shape[1] // (4 * CHUNK_VALUES)
    )
    for some in np.split(nodes, np.flatnonzero(np.diff(cost)) + 1):
        edges = a[some]
        others, places = np.unique(edges.indices, return_inverse=True)
        edges = sp.csr_array((edges.data, places, edges.indptr), (len(some), len(others)))
        parts.append(np.hstack([to_dense(x[some]), to_dense(edges @ x[others])]))
    rows = np.vstack(parts)
    rows[:, x.shape[1] :] /= np.where(degrees > 0, degrees, 1)[:, None]
    return np.column_stack([rows, degrees])


def boosting(rows: np.ndarray, labels: LabelSplits) -> Values:
    def guess(split: Split) -> Guess:
        x, y, test = rows[split.train], labels.y[split.train], rows[split.test]
        with threadpool_limits(1, "openmp"):  # Each split has a thread.
            if y.ndim == 1:
                classes = np.unique(y) if labels.task == CLASSES else None
                return Guess(_boosted(x, y, test, labels.task == NUMBERS)[0], classes)
            each = [_boosted(x, column, test, False) for column in y.T]
        logits, held = (
            np.column_stack([_odds(one[i], column) for one, column in zip(each, y.T, strict=True)])
            for i in (0, 1)
        )
        least = int(y.any(axis=1).all())
        return Guess(logits, None, best_threshold(held, y[_held(y)], least), least)

    return over_splits(guess, labels, "gradient boosting")


def _odds(logs: np.ndarray, column: np.ndarray) -> np.ndarray:
    return logs[:, 1] - logs[:, 0] if logs.shape[1] > 1 else np.full(len(logs), 20 * column[0] - 10)


def _held(y: np.ndarray) -> np.ndarray:
    return np.arange(len(y)) % HELD == HELD - 1


def _boosted(
    x: np.ndarray, y: np.ndarray, test: np.ndarray, is_number: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers, or the logarithms of the classes' probabilities, for `test` and the held rows."""
    from sklearn import ensemble  # Slow to import.

    kind = getattr(ensemble, "HistGradientBoosting" + ("Regressor" if is_number else "Classifier"))
    held, classes = _held(y), np.unique(y)
    if len(classes) < 2:
        return np.full((len(test), 1), y[0]), np.full((held.sum(), 1), y[0])

    def fitted(depth: int, rounds: int, rows: Any) -> Any:
        options = {"min_samples_leaf": int(np.clip(len(y) // 20, 1, 20)), "random_state": 0}
        made = kind(max_iter=rounds, max_depth=depth, early_stopping=False, **options)
        return made.fit(x[rows], y[rows])

    def logs(model: Any, chances: np.ndarray) -> np.ndarray:
        """A class that it never saw gets next to nothing."""
        found = np.full((len(chances), len(classes)), 1e-6)
        found[:, np.searchsorted(classes, model.classes_)] += chances[:, : len(model.classes_)]
        return np.log(found)

    best, rows = (
        (np.inf, DEPTHS[0], MOST_ROUNDS // 2, np.zeros((0, len(classes)))),
        np.arange(held.sum()),
    )
    for depth in DEPTHS if held.any() else ():
        model = fitted(depth, MOST_ROUNDS, ~held)
        stages = (model.staged_predict if is_number else model.staged_predict_proba)(x[held])
        for rounds, said in enumerate(stages, 1):
            said = said if is_number else logs(model, said)
            losses = (
                (said - y[held]) ** 2
                if is_number
                else -said[rows, np.searchsorted(classes, y[held])]
            )
            best = min(best, (losses.mean(), depth, rounds, said), key=lambda one: one[0])
    model = fitted(best[1], best[2], ...)
    return model.predict(test)[:, None] if is_number else logs(
        model, model.predict_proba(test)
    ), best[3]
