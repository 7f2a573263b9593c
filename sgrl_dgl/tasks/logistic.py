"""Many logistic regressions on the same rows at once: every fold, with every penalty.

Each minimises scikit-learn's objective, Σ loss_i + |W|² / 2C. Solved together, they share two
matrix products an iteration, where one alone would wait for memory.
"""

from collections import deque

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from sgrl_dgl.matrices import FeatureMatrix

LOGIT_ERROR = 0.03  # It stops when the weights are about this near to the optimum.
MOST_ITERATIONS, REMEMBERED = 1000, 8
MOST_ROTATED = 2048  # Rows or columns. Beyond it, finding the axes costs more than it saves.
MOST_VALUES = 2**21  # Of the weights or the logits that are worked on together.
ABSENT = -1e4  # The logit of a class without examples.


class Regressions:
    """`targets` is [K, n], of 0 and 1. Its rows are `exclusive` classes, or independent labels.

    Weights are [B, K, r + 1], along the rows' principal axes and with the intercept last.
    """

    def __init__(self, x: FeatureMatrix, targets: np.ndarray, exclusive: bool) -> None:
        self.targets, self.exclusive = targets.astype(np.float32), exclusive
        self.centre, self.axes, self.x = _rotated(x)
        self.spread = np.append((self.x * self.x).sum(axis=0), x.shape[0]).astype(np.float32)
        self.shape = len(targets), len(self.spread)

    def solve(
        self,
        used: np.ndarray,
        c: np.ndarray,
        start: np.ndarray | None = None,
        error: float = LOGIT_ERROR,
    ) -> np.ndarray:
        """Problem b fits the rows `used[b]`, with the inverse penalty `c[b]`."""
        w = np.zeros((len(c), *self.shape), np.float32) if start is None else start.copy()
        step = max(1, MOST_VALUES // (self.shape[0] * max(self.x.shape)))
        for b in (slice(first, first + step) for first in range(0, len(c), step)):
            self._descend(w[b], used[b, None].astype(np.float32), c[b].astype(np.float32), error)
        return w

    def logits(self, w: np.ndarray) -> np.ndarray:
        """[B, K, n]"""
        flat = w.reshape(-1, w.shape[2])
        out = np.ascontiguousarray(flat[:, :-1] @ self.x.T)
        out += flat[:, -1:]
        return out.reshape(*w.shape[:2], -1)

    def in_columns(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One problem's weights for the given columns, [d, K], and its intercepts."""
        weights = self.axes @ w[:, :-1].T
        return weights, w[:, -1].astype(np.float64) - self.centre @ weights

    def _descend(self, out: np.ndarray, used: np.ndarray, c: np.ndarray, error: float) -> None:
        """L-BFGS, on each problem until it has converged."""
        penalty = np.ones((len(c), 1, self.shape[1]), np.float32) / c[:, None, None]
        penalty[..., -1] = 0
        if self.exclusive:
            out[..., -1][(self.targets * used).sum(axis=2) == 0] = ABSENT
        active, w, logits = np.arange(len(c)), out.copy(), self.logits(out)
        errors = self._errors(logits, used)
        gradient = self._pulled_back(errors) + penalty * w
        pairs: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=REMEMBERED)
        for _ in range(MOST_ITERATIONS):
            curvature = np.abs(errors).mean(axis=2, keepdims=True) / 2 + 1e-5  # About p (1 - p).
            direction = _direction(gradient, 1 / (curvature * self.spread + penalty), pairs)
            slope = _dot(gradient, direction)
            if not (going := -slope.ravel() * c > error**2).all():
                out[active] = w
                if not going.any():
                    return
                state = active, w, logits, gradient, direction, slope, used, c, penalty
                active, w, logits, gradient, direction, slope, used, c, penalty = (
                    each[going] for each in state
                )
                pairs = deque(((s[going], y[going], r[going]) for s, y, r in pairs), REMEMBERED)

            # The objective is convex, so its slope tells how far a step has overshot.
            change, length = self.logits(direction), np.ones_like(slope)
            for _ in range(30):
                step, moved = length * direction, logits + length * change
                errors = self._errors(moved, used)
                there = _dot(errors, change) + _dot(penalty * (w + step), direction)
                if not (too_far := there > -0.5 * slope).any():
                    break
                length[too_far] *= (slope[too_far] / (slope - there)[too_far]).clip(0.1, 0.5)
            w, logits, before = w + step, moved, gradient
            gradient = self._pulled_back(errors) + penalty * w
            turn = gradient - before
            bend = _dot(step, turn)
            pairs.append((step, turn, (bend > 1e-20) / bend.clip(1e-20)))
        out[active] = w

    def _errors(self, logits: np.ndarray, used: np.ndarray) -> np.ndarray:
        """The losses' derivatives by the logits."""
        errors = chances(logits, self.exclusive)
        errors -= self.targets
        errors *= used
        return errors

    def _pulled_back(self, errors: np.ndarray) -> np.ndarray:
        flat = errors.reshape(-1, errors.shape[2])
        return np.column_stack([flat @ self.x, flat.sum(axis=1)]).reshape(len(errors), *self.shape)


def chances(logits: np.ndarray, exclusive: bool) -> np.ndarray:
    """The probabilities, along axis 1."""
    if not exclusive:
        return expit(logits)
    p = logits - logits.max(axis=1, keepdims=True)
    np.exp(p.clip(-60, out=p), out=p)  # Subnormal numbers would slow the products down.
    p /= p.sum(axis=1, keepdims=True)
    return p


def _rotated(x: FeatureMatrix) -> tuple[np.ndarray, FeatureMatrix, FeatureMatrix]:
    """A centre, orthonormal axes, and the rows' coordinates. No prediction depends on them."""
    n, d = x.shape
    if not isinstance(x, np.ndarray):
        filled = np.union1d(x.indices, [0])
        return np.zeros(d), _picking(d, filled), x[:, filled].astype(np.float32)
    centre = x.mean(axis=0, dtype=np.float64)
    x = np.subtract(x, centre, out=np.empty(x.shape, np.float32), casting="same_kind")
    if min(n, d) > MOST_ROTATED:
        return centre, _picking(d, np.arange(d)), x
    variances, axes = np.linalg.eigh((x.T @ x if n >= d else x @ x.T).astype(np.float64))
    real = variances > 1e-7 * variances[-1].clip(1e-20)  # The rest is rounding.
    axes = axes[:, real].astype(np.float32)
    if n < d:
        axes = x.T @ (axes / np.sqrt(variances[real], dtype=np.float32))
    return centre, axes, x @ axes


def _picking(d: int, columns: np.ndarray) -> FeatureMatrix:
    return sp.eye_array(d, dtype=np.float32, format="csr")[:, columns]


def _direction(gradient: np.ndarray, inverse: np.ndarray, pairs: deque) -> np.ndarray:
    """The two-loop recursion (Nocedal, 1980), from a diagonal start."""
    q, shares = -gradient, []
    for step, turn, scale in reversed(pairs):
        shares.append(scale * _dot(step, q))
        q -= shares[-1] * turn
    q *= inverse
    if pairs:
        _, turn, scale = pairs[-1]
        size = scale * _dot(turn, inverse * turn)
        q /= np.where(size > 0, size, 1)
    for step, turn, scale in pairs:
        q += (shares.pop() - scale * _dot(turn, q)) * step
    return q


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[B, 1, 1]"""
    return a.reshape(len(a), 1, -1) @ b.reshape(len(b), -1, 1)
