"""Ridge regression for all folds at once, from one Gram matrix."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from sgrl_dgl.tasks.blend.folds import Folds
from sgrl_dgl.tasks.probe import Probe


def fit_ridges(
    x: np.ndarray, targets: np.ndarray, folds: Folds, penalties: Sequence[float]
) -> list[Probe]:
    """Return a ridge regression of the [n, C] targets on `x` for each fold, and one on all rows.

    They share the penalty with the least held-out squared error. The `penalties` are tried in their
    order, until the error rises.
    """
    mean = x.mean(axis=0)
    x = x - mean
    targets = targets.astype(np.float32)
    everything = _Moments(x, targets)
    held_out = [folds.rows_of(fold) for fold in range(folds.count)]
    of_folds = [everything.without(_Moments(x[rows], targets[rows])) for rows in held_out]

    best_error = np.inf
    best_penalty = penalties[0]
    best_probes: list[Probe] = []
    for penalty in penalties:
        probes = [moments.solve(penalty) for moments in of_folds]
        error = 0.0
        for probe, rows in zip(probes, held_out, strict=True):
            error += np.square(probe.logits(x[rows]) - targets[rows]).sum()
        if error > best_error:
            break
        best_error = error
        best_penalty = penalty
        best_probes = probes

    probes = [*best_probes, everything.solve(best_penalty)]
    return [Probe(p.weights, p.intercept - mean @ p.weights, p.classes) for p in probes]


class _Moments:
    """The sums over some rows that a ridge regression needs, with the intercept as a column."""

    def __init__(self, x: np.ndarray, targets: np.ndarray) -> None:
        x = np.column_stack([x, np.ones(len(x), np.float32)])
        self.gram = x.T @ x
        self.cross = x.T @ targets

    def without(self, part: "_Moments") -> "_Moments":
        """Turn `part` into the sums over all other rows, and return it."""
        part.gram = self.gram - part.gram
        part.cross = self.cross - part.cross
        return part

    def solve(self, penalty: float) -> Probe:
        system = self.gram.astype(np.float64)
        columns = np.arange(len(system) - 1)
        # The sums are rounded to float32, and a smaller penalty would not outweigh that.
        system[columns, columns] += max(penalty, 1e-6 * system[columns, columns].sum())
        factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        solution = scipy.linalg.cho_solve(factor, self.cross).astype(np.float32)
        return Probe(solution[:-1], solution[-1], np.arange(solution.shape[1]))
