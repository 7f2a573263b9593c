"""The control for tables: trees on a node's columns, its neighbours' means and its degree."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from sgrl_dgl.data.graph_data import Split
from sgrl_dgl.data.targets import CLASSIFICATION, MULTILABEL, REGRESSION
from sgrl_dgl.evaluation.metrics import SplitPredictions
from sgrl_dgl.evaluation.score_names import Values
from sgrl_dgl.evaluation.scores import score_splits
from sgrl_dgl.evaluation.splits import LabelSplits
from sgrl_dgl.matrices import CHUNK_VALUES, FeatureMatrix, to_dense
from sgrl_dgl.tasks.probe import best_threshold, min_labels_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

MAX_WORK = 500  # Columns, times the trees of a round.
DEPTHS = (2, 5)
MAX_ROUNDS = 120
VALIDATION_STRIDE = 4  # One training node in so many is held out, to choose depth and rounds.
MIN_PROBABILITY = 1e-6  # It is all that a class gets if the trees never saw it.
CONSTANT_LABEL_LOGIT = 10  # For a label that all training nodes have; negated, that none has.


class _Outputs(NamedTuple):
    """What the trees predict: [n, 1] numbers, or the [n, classes] logarithms of probabilities."""

    test: np.ndarray
    validation: np.ndarray  # For the held-out training nodes, by trees that never saw them.


def is_feasible(columns: int, labels: LabelSplits) -> bool:
    """Return whether boosting is cheap enough for so many feature columns and these labels."""
    trees_per_round = labels.y[0].size
    if labels.task == CLASSIFICATION:
        trees_per_round = len(np.unique(labels.y)) - 1
    return (2 * columns + 1) * trees_per_round <= MAX_WORK


def feature_table(a: sp.csr_array, x: FeatureMatrix | None, nodes: np.ndarray) -> np.ndarray:
    """Return a row for each of `nodes`: its features, its neighbours' mean ones and its degree.

    The rows of `a` and `x` may lie on other processes, so it fetches only those that it needs.
    """
    degrees = a.sum(axis=1)[nodes]
    if x is None:
        return degrees[:, None]

    width = x.shape[1]
    rows_fetched = np.cumsum(np.diff(a.indptr)[nodes] + 1, dtype=np.int64)
    batch_numbers = rows_fetched * width // (4 * CHUNK_VALUES)
    blocks = []
    for batch in np.split(nodes, np.flatnonzero(np.diff(batch_numbers)) + 1):
        edges = a[batch]
        neighbours, columns = np.unique(edges.indices, return_inverse=True)
        edges = sp.csr_array((edges.data, columns, edges.indptr), (len(batch), len(neighbours)))
        blocks.append(np.hstack([to_dense(x[batch]), to_dense(edges @ x[neighbours])]))
    rows = np.vstack(blocks)
    rows[:, width:] /= np.where(degrees > 0, degrees, 1)[:, None]
    return np.column_stack([rows, degrees])


def boosting_scores(rows: np.ndarray, labels: LabelSplits) -> Values:
    """Return the scores of gradient boosting on `rows`, the `table` of the scored nodes."""

    def predict(split: Split) -> SplitPredictions:
        x = rows[split.train]
        y = labels.y[split.train]
        test_x = rows[split.test]
        with threadpool_limits(1, "openmp"):  # Each split has a thread.
            if labels.task == MULTILABEL:
                return _predict_labels(x, y, test_x)
            outputs = _tune_and_predict(x, y, test_x, is_regression=labels.task == REGRESSION)
        classes = np.unique(y) if labels.task == CLASSIFICATION else None
        return SplitPredictions(outputs.test, classes)

    return score_splits(predict, labels, "gradient boosting")


def _predict_labels(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> SplitPredictions:
    """Predict several labels a node, with separate trees for each label."""
    test_logits = []
    validation_logits = []
    for column in y.T:
        outputs = _tune_and_predict(x, column, test_x, is_regression=False)
        test_logits.append(_log_odds(outputs.test, column))
        validation_logits.append(_log_odds(outputs.validation, column))
    min_labels = min_labels_of(y)
    validation_y = y[_validation_mask(len(y))]
    threshold = best_threshold(np.column_stack(validation_logits), validation_y, min_labels)
    return SplitPredictions(np.column_stack(test_logits), None, threshold, min_labels)


def _log_odds(log_probabilities: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Return one label's logits, where `column` says which training nodes have it."""
    if log_probabilities.shape[1] > 1:
        return log_probabilities[:, 1] - log_probabilities[:, 0]
    logit = CONSTANT_LABEL_LOGIT if column[0] else -CONSTANT_LABEL_LOGIT
    return np.full(len(log_probabilities), logit)


def _validation_mask(num_rows: int) -> np.ndarray:
    """Return which training rows are held out to choose the depth and the rounds."""
    return np.arange(num_rows) % VALIDATION_STRIDE == VALIDATION_STRIDE - 1


def _tune_and_predict(
    x: np.ndarray, y: np.ndarray, test_x: np.ndarray, is_regression: bool
) -> _Outputs:
    """Choose the depth and the rounds on held-out rows, and then fit on all rows and predict."""
    is_held_out = _validation_mask(len(y))
    trees = _Trees(y, is_regression)
    if len(trees.classes) < 2:
        return _Outputs(np.full((len(test_x), 1), y[0]), np.full((is_held_out.sum(), 1), y[0]))

    best_loss = np.inf
    best_depth = DEPTHS[0]
    best_rounds = MAX_ROUNDS // 2
    best_outputs = np.zeros((0, len(trees.classes)))
    if is_held_out.any():
        for depth in DEPTHS:
            model = trees.fit(x[~is_held_out], y[~is_held_out], depth, MAX_ROUNDS)
            for rounds, outputs in enumerate(trees.predict_each_round(model, x[is_held_out]), 1):
                loss = trees.loss(outputs, y[is_held_out])
                if loss < best_loss:
                    best_loss = loss
                    best_depth = depth
                    best_rounds = rounds
                    best_outputs = outputs
    model = trees.fit(x, y, best_depth, best_rounds)
    return _Outputs(trees.predict(model, test_x), best_outputs)


class _Trees:
    """Gives scikit-learn's boosted regressor and classifier one interface, for the labels `y`."""

    def __init__(self, y: np.ndarray, is_regression: bool) -> None:
        self.is_regression = is_regression
        self.classes = np.unique(y)
        self.min_leaf_size = int(np.clip(len(y) // 20, 1, 20))

    def fit(self, x: np.ndarray, y: np.ndarray, depth: int, rounds: int) -> "BaseEstimator":
        """Return trees that are fitted on these rows."""
        from sklearn import ensemble  # Slow to import.

        model_class = ensemble.HistGradientBoostingClassifier
        if self.is_regression:
            model_class = ensemble.HistGradientBoostingRegressor
        model = model_class(
            max_iter=rounds,
            max_depth=depth,
            min_samples_leaf=self.min_leaf_size,
            early_stopping=False,
            random_state=0,
        )
        return model.fit(x, y)

    def predict(self, model: "BaseEstimator", x: np.ndarray) -> np.ndarray:
        """Return [n, 1] numbers, or the [n, classes] logarithms of probabilities."""
        if self.is_regression:
            return model.predict(x)[:, None]
        return self._log_probabilities(model, model.predict_proba(x))

    def predict_each_round(self, model: "BaseEstimator", x: np.ndarray) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round of boosting."""
        if self.is_regression:
            for numbers in model.staged_predict(x):
                yield numbers[:, None]
        else:
            for probabilities in model.staged_predict_proba(x):
                yield self._log_probabilities(model, probabilities)

    def loss(self, outputs: np.ndarray, y: np.ndarray) -> float:
        """Return the mean squared error, or the cross-entropy."""
        if self.is_regression:
            return ((outputs[:, 0] - y) ** 2).mean()
        return -outputs[np.arange(len(y)), np.searchsorted(self.classes, y)].mean()

    def _log_probabilities(self, model: "BaseEstimator", probabilities: np.ndarray) -> np.ndarray:
        """Return the logarithms, with a column for each class, even one the model never saw."""
        padded = np.full((len(probabilities), len(self.classes)), MIN_PROBABILITY)
        columns = np.searchsorted(self.classes, model.classes_)
        padded[:, columns] += probabilities[:, : len(columns)]
        return np.log(padded)
