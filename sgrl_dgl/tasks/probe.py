"""The linear probe: logistic regression, with C chosen without the test nodes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from sgrl_dgl.matrices import FeatureMatrix, is_sparse
from sgrl_dgl.tasks.logistic import Regressions, chances

FOLDS = 5
FOLD_ERROR = 0.3  # Looser than the last fit's, since the folds only choose C.
FIRST_POWERS, POWERS = range(0, 4), range(-5, 11)  # C is a power of 4.


@dataclass(frozen=True, eq=False)
class Probe:
    weights: np.ndarray  # [d, classes]
    intercept: np.ndarray  # [classes]
    classes: np.ndarray  # The class number of each column.
    # Of several labels, a node gets those with a logit above this, and at `least` the best.
    threshold: float = 0
    least: int = 0

    def logits(self, z: FeatureMatrix) -> np.ndarray:
        return z @ self.weights + self.intercept


def chosen(logits: np.ndarray, threshold: float, least: int) -> np.ndarray:
    """[n, labels]: whether each node gets each label."""
    given = logits > threshold
    given[np.arange(len(given)), logits.argmax(axis=1)] |= bool(least)
    return given


def l2_normalised(z: FeatureMatrix) -> FeatureMatrix:
    """A float32 copy, which stays sparse where that is faster."""
    if not isinstance(z, np.ndarray):  # scikit-learn takes only 32-bit indices.
        narrow = z.data, *sp.safely_cast_index_arrays(z)
        z = sp.csr_array(narrow, z.shape) if is_sparse(z) else z.toarray()
    return normalize(z.astype(np.float32), copy=False)


def fit_probe(
    z: FeatureMatrix,
    y: np.ndarray,
    held: tuple[FeatureMatrix, np.ndarray] | None = None,
    tune_on: np.ndarray | None = None,
) -> Probe:
    """`y` holds a class for each row, or is [n, labels] of 0 and 1.

    C is chosen on the `held` rows and classes, or else by folds of the rows `tune_on`.
    """
    classes = np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])
    problems, start = _regressions(z, y, classes), None
    least = int(y.ndim == 2 and y.any(axis=1).all())
    if held is not None:
        stack = np.vstack if isinstance(z, np.ndarray) else sp.vstack
        known = np.isin(held[1], classes) if y.ndim == 1 else slice(None)
        tuning = _regressions(
            stack([z, held[0][known]]), np.concatenate([y, held[1][known]]), classes
        )
        fits = np.arange(tuning.x.shape[0])[None] < len(y)
    elif tune_on is not None and len(tune_on) < len(y):
        tuning, fits = _regressions(z[tune_on], y[tune_on], classes), folds(y[tune_on])
    else:
        tuning, fits = problems, folds(y)
    power, solved = _best_power(tuning, fits)
    if solved is not None and tuning is problems:
        start = solved.mean(axis=0, keepdims=True)
        start[..., -1] = solved[..., -1].max(axis=0)  # A fold may have lacked a class.
    best = problems.solve(np.ones((1, len(y)), bool), np.array([4.0**power]), start)[0]
    weights, intercept = problems.in_columns(best)
    if len(intercept) < len(classes):  # Of two classes, the first has a logit of 0.
        weights, intercept = np.pad(weights, [(0, 0), (1, 0)]), np.pad(intercept, (1, 0))
    if y.ndim == 1 or solved is None:
        return Probe(weights, intercept, classes, least=least)
    logits = tuning.logits(solved).swapaxes(1, 2)[~fits]
    truth = tuning.targets.T[np.nonzero(~fits)[1]]
    return Probe(weights, intercept, classes, best_threshold(logits, truth, least), least)


def best_threshold(logits: np.ndarray, truth: np.ndarray, least: int) -> float:
    """That with the best micro-F1 on these held-out rows."""

    def merit(threshold: float) -> float:
        given = chosen(logits, threshold, least)
        return truth[given].sum() / max(1, given.sum() + truth.sum())

    return float(max(np.linspace(0, -4, 41), key=merit))


def folds(y: np.ndarray) -> np.ndarray:
    """[folds, n]: the rows that each fits. Each class is dealt round them, however rare it is."""
    if y.ndim == 1 and len(np.unique(y)) == len(y):  # No held-out row could be right.
        return np.empty((0, len(y)), bool)
    fold = np.empty(len(y), int)
    fold[np.lexsort(np.atleast_2d(y.T))] = np.arange(len(y)) % FOLDS
    fits = fold != np.unique(fold)[:, None]
    return fits[[len(np.unique(y[rows], axis=0)) > 1 for rows in fits]]


def _regressions(z: FeatureMatrix, y: np.ndarray, classes: np.ndarray) -> Regressions:
    if y.ndim == 2:
        return Regressions(z, y.T, exclusive=False)
    several = len(classes) > 2
    return Regressions(z, y == classes[0 if several else 1 :, None], exclusive=several)


def _best_power(problems: Regressions, fits: np.ndarray) -> tuple[int, np.ndarray | None]:
    """Searches a grid that widens while its edge wins. It also gives the folds' weights."""
    if not len(fits):
        return 0, None
    merits: dict[int, tuple[float, float]] = {}
    pending, start, weights = list(FIRST_POWERS), None, {}
    while pending:
        c = np.repeat(4.0 ** np.array(pending), len(fits))
        solved = problems.solve(np.tile(fits, (len(pending), 1)), c, start, FOLD_ERROR)
        for power, w in zip(pending, np.split(solved, len(pending)), strict=True):
            merits[power], weights[power] = _merit(problems, w, ~fits), w
        best = max(merits, key=merits.__getitem__)
        pending = [near for near in (best - 1, best + 1) if near in POWERS and near not in merits]
        start = weights[best]
    return best, weights[best]


def _merit(problems: Regressions, w: np.ndarray, held: np.ndarray) -> tuple[float, float]:
    """The number of held-out answers that are right and, to break ties, their likelihood."""
    p, truth = chances(problems.logits(w), problems.exclusive), problems.targets
    if problems.exclusive:
        right, given = p.argmax(axis=1) == truth.argmax(axis=0), (p * truth).sum(axis=1)
        return right[held].sum(), np.log(given[held] + 1e-12).sum(dtype=np.float64)
    given = np.where(truth > 0, p, 1 - p).swapaxes(1, 2)[held]
    likelihood = np.log(given + 1e-12).sum(dtype=np.float64)
    # Of many labels most are absent, so "never" would be right too often to tell much.
    return (given > 0.5).sum() if len(truth) == 1 else 0, likelihood
