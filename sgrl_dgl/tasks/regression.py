"""The linear probe for a number: ridge regression."""

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

from sgrl_dgl.matrices import FeatureMatrix, to_dense
from sgrl_dgl.tasks.probe import Probe

PENALTIES = np.logspace(-4, 3, 15)
MOST_DENSE = 2**25  # Values of a sparse matrix that is worth filling in.


def fit_regression(z: FeatureMatrix, y: np.ndarray, tune_on: np.ndarray | None = None) -> Probe:
    """The penalty is that with the least leave-one-out error on the rows `tune_on`, or on all."""
    is_all = tune_on is None or len(tune_on) == len(y)
    some, known = (z, y) if is_all else (z[tune_on], y[tune_on])
    some = to_dense(some) if isinstance(z, np.ndarray) or np.prod(some.shape) < MOST_DENSE else some
    fitted = RidgeCV(PENALTIES).fit(some, known)
    if not is_all:  # In standard units, which float32 can hold.
        mean, deviation = y.mean(), y.std() or 1.0
        fitted = Ridge(fitted.alpha_).fit(z, (y - mean) / deviation)
        fitted.coef_ = deviation * fitted.coef_.astype(np.float64)
        fitted.intercept_ = deviation * float(fitted.intercept_) + mean
    return Probe(fitted.coef_[:, None], np.array([fitted.intercept_]), np.zeros(1, int))
