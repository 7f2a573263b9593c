"""The linear probe: multinomial logistic regression, with C chosen without the test nodes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from sgrl_dgl.data.graph_data import Split
from sgrl_dgl.matrices import FeatureMatrix, is_sparse

FOLDS = 5
FIRST_POWERS, POWERS = range(0, 4), range(-5, 11)  # C is a power of 4.


@dataclass(frozen=True, eq=False)
class Probe:
    weights: np.ndarray  # [d, classes]
    intercept: np.ndarray  # [classes]
    classes: np.ndarray  # The class number of each column.

    def logits(self, z: FeatureMatrix) -> np.ndarray:
        return z @ self.weights + self.intercept


def l2_normalised(z: FeatureMatrix) -> FeatureMatrix:
    """A float32 copy, which stays sparse where that is faster."""
    if not isinstance(z, np.ndarray):  # scikit-learn takes only 32-bit indices.
        narrow = z.data, *sp.safely_cast_index_arrays(z)
        z = sp.csr_array(narrow, z.shape) if is_sparse(z) else z.toarray()
    return normalize(z.astype(np.float32), copy=False)


def probe_predictions(z: FeatureMatrix, y: np.ndarray, split: Split) -> np.ndarray:
    """The class of each test node."""
    held = None if split.validation is None else (z[split.validation], y[split.validation])
    probe = fit_probe(z[split.train], y[split.train], held)
    return probe.classes[probe.logits(z)[split.test].argmax(axis=1)]


def fit_probe(
    z: FeatureMatrix,
    y: np.ndarray,
    held: tuple[FeatureMatrix, np.ndarray] | None = None,
    tune_on: np.ndarray | slice = slice(None),
) -> Probe:
    """C is chosen on the `held` rows and classes, or else by folds of the rows `tune_on`."""
    # Neither step changes a prediction, and both speed L-BFGS up: the intercept has no penalty,
    # and a column of zeros gets no weight.
    dense = isinstance(z, np.ndarray)
    centre = z.mean(axis=0, dtype=np.float64).astype(z.dtype) if dense else 0
    used = slice(None) if isinstance(z, np.ndarray) else np.union1d(z.indices, [0])

    def prepared(rows: FeatureMatrix) -> FeatureMatrix:
        return rows - centre if dense else rows[:, used]

    x = prepared(z)
    if held is None:
        some_x, some_y = x[tune_on], y[tune_on]
        trials = [
            _Trial(some_x[fit], some_y[fit], some_x[rest], some_y[rest])
            for fit, rest in folds(some_y, FOLDS)
            if len(np.unique(some_y[fit])) > 1
        ]
    else:
        trials = [_Trial(x, y, prepared(held[0]), held[1])]
    model = _fit(LogisticRegression(), x, y, _best_power(trials))

    rows = len(model.coef_)  # With two classes it has one, and the first class has a logit of 0.
    weights = np.zeros((z.shape[1], len(model.classes_)), z.dtype)
    intercept = np.zeros(len(model.classes_))
    weights[used, -rows:], intercept[-rows:] = model.coef_.T, model.intercept_
    return Probe(weights, intercept - centre @ weights if dense else intercept, model.classes_)


def folds(y: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(fit, held-out) positions, with each class dealt round the folds, however rare it is."""
    fold = np.empty(len(y), int)
    fold[np.argsort(y, kind="stable")] = np.arange(len(y)) % count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def _fit(model: LogisticRegression, x: np.ndarray, y: np.ndarray, power: int) -> LogisticRegression:
    # The objective's curvature can be as low as 1 / (C n), so a fixed tolerance on the gradient
    # would stop far from the optimum when C is large.
    tolerance = float(np.clip(0.3 / (4.0**power * len(y)), 1e-7, 1e-4))
    # scikit-learn 1.10 replaces C by its inverse, and may choose another solver.
    penalty = {"alpha": 4.0**-power} if hasattr(model, "alpha") else {"C": 4.0**power}
    return model.set_params(**penalty, solver="lbfgs", tol=tolerance, max_iter=10_000).fit(x, y)


class _Trial:
    """One fold. Each fit starts from the one before."""

    def __init__(
        self, x: np.ndarray, y: np.ndarray, held_x: np.ndarray, held_y: np.ndarray
    ) -> None:
        self.x, self.y, self.held_x, self.held_y = x, y, held_x, held_y
        self.model = LogisticRegression(warm_start=True)

    def merit(self, power: int) -> tuple[float, float]:
        """The number of held-out nodes that it gets right and, to break ties, their likelihood."""
        chances = _fit(self.model, self.x, self.y, power).predict_proba(self.held_x)
        classes = self.model.classes_
        right = classes[chances.argmax(axis=1)] == self.held_y
        return right.sum(), np.log(chances[classes == self.held_y[:, None]] + 1e-12).sum()


def _best_power(trials: list[_Trial]) -> int:
    """Searches a grid that widens for as long as its edge wins."""
    if not trials:
        return 0
    merits: dict[int, tuple[float, ...]] = {}
    pending = list(FIRST_POWERS)
    while pending:
        for power in pending:
            merits[power] = tuple(np.sum([trial.merit(power) for trial in trials], axis=0))
        best = max(merits, key=merits.__getitem__)
        pending = [near for near in (best - 1, best + 1) if near in POWERS and near not in merits]
    return best
