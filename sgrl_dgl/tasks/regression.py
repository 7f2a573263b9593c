"""The linear probe for a number: ridge regression."""

from typing import TYPE_CHECKING

import numpy as np

from sgrl_dgl.matrices import FeatureMatrix, to_dense
from sgrl_dgl.tasks.probe import Probe

if TYPE_CHECKING:
    from sklearn.linear_model import RidgeCV

PENALTIES = np.logspace(-4, 3, 15)
MAX_DENSE_VALUES = 2**25  # A sparse matrix with fewer is worth making dense.


def fit_regression(z: FeatureMatrix, y: np.ndarray, tune_on: np.ndarray | None = None) -> Probe:
    """Fit a ridge regression of `y` on the rows of `z`.

    The penalty is that with the least leave-one-out error on the rows `tune_on`, or on all.
    """
    from sklearn.linear_model import Ridge  # Slow to import.

    if tune_on is None or len(tune_on) == len(y):
        ridge = _cross_validate(z, y)
        weights = ridge.coef_
        intercept = ridge.intercept_
    else:
        penalty = _cross_validate(z[tune_on], y[tune_on]).alpha_
        # The fit is in standard units, which float32 can hold.
        mean = y.mean()
        deviation = y.std() or 1.0
        ridge = Ridge(penalty).fit(z, (y - mean) / deviation)
        weights = deviation * ridge.coef_.astype(np.float64)
        intercept = deviation * float(ridge.intercept_) + mean
    return Probe(weights[:, None], np.array([intercept]), classes=np.zeros(1, int))


def _cross_validate(z: FeatureMatrix, y: np.ndarray) -> "RidgeCV":
    """Return the ridge regression that is fitted with the best of the PENALTIES."""
    from sklearn.linear_model import RidgeCV  # Slow to import.

    if isinstance(z, np.ndarray) or np.prod(z.shape) < MAX_DENSE_VALUES:
        z = to_dense(z)
    return RidgeCV(PENALTIES).fit(z, y)
