"""The linear member: logistic regression, or ridge regression for a number."""

import numpy as np

from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.tasks.blend.folds import Folds
from sgrl_dgl.tasks.blend.heads import NumberScale
from sgrl_dgl.tasks.blend.ridge import fit_ridges
from sgrl_dgl.tasks.probe import Probe

PENALTIES = np.logspace(2, -4, 13).tolist()
MIN_GAIN = 0.02  # A scale must lower the mean absolute error by this share to replace the linear.


def choose_scale(rows: np.ndarray, y: np.ndarray, folds: Folds) -> NumberScale:
    """Return the scale on which ridge regression has the least held-out absolute error."""
    scales = NumberScale.candidates(y)
    errors = []
    for scale in scales:
        probes = fit_ridges(rows, scale.to_targets(y)[:, None], folds, PENALTIES)
        predicted = scale.to_numbers(held_out_logits(probes, rows, folds)[:, 0])
        errors.append(np.abs(predicted - y[folds.held_out]).mean())
    errors[0] *= 1 - MIN_GAIN
    return scales[np.argmin(errors)]


def held_out_logits(probes: list[Probe], rows: FeatureMatrix, folds: Folds) -> np.ndarray:
    """Return the logits of `folds.held_out`, each by the probe that never saw that row."""
    return np.vstack([probes[k].logits(rows[folds.rows_of(k)]) for k in range(folds.count)])
