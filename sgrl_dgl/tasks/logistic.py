"""Many logistic regressions on the same rows at once: every fold, with every penalty.

Each minimises scikit-learn's objective, Σ loss_i + |W|² / 2C, by L-BFGS (Nocedal and Wright,
Numerical Optimization, section 7.2). Solved together, they share two matrix products an iteration,
where one alone would wait for memory.

Shapes name B problems, K classes or labels, n rows, d columns and r principal axes.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.special import expit

from sgrl_dgl.matrices import FeatureMatrix

TOLERANCE = 0.03  # A problem is solved when its weights are about this near to the optimum.
FEW_ROWS = 500  # With more, the tolerance holds for the mean loss rather than for the weights.
MAX_ITERATIONS = 1000
MAX_LINE_SEARCH_STEPS = 30
HISTORY_SIZE = 8
MAX_PCA_SIZE = 2048  # Rows or columns. Beyond it, finding the axes costs more than it saves.
MAX_BATCH_VALUES = 2**21  # Of the weights or the logits that are worked on together.
ABSENT_CLASS_LOGIT = -1e4  # For a class without examples.


class _CurvaturePair(NamedTuple):
    """What L-BFGS remembers of one iteration, for each problem."""

    s: np.ndarray  # [B, K, r + 1]: the change in the weights.
    y: np.ndarray  # [B, K, r + 1]: the change in the gradient.
    rho: np.ndarray  # [B, 1, 1]: 1 / (s · y), or 0 where the pair is unusable.


@dataclass
class _Unsolved:
    """The state of L-BFGS on the problems that have not converged yet."""

    positions: np.ndarray  # [B]: where each is among the problems that were started together.
    row_mask: np.ndarray  # [B, 1, n]: 1 at the rows that it fits.
    c: np.ndarray  # [B]
    penalty: np.ndarray  # [B, 1, r + 1]: 1 / C, and 0 for the intercept.
    weights: np.ndarray  # [B, K, r + 1]
    logits: np.ndarray  # [B, K, n]
    gradient: np.ndarray  # [B, K, r + 1]
    history: deque[_CurvaturePair]

    def select(self, keep: np.ndarray) -> "_Unsolved":
        """Return the state of the problems at which the mask `keep` is true."""
        pairs = (_CurvaturePair(s[keep], y[keep], rho[keep]) for s, y, rho in self.history)
        return _Unsolved(
            self.positions[keep],
            self.row_mask[keep],
            self.c[keep],
            self.penalty[keep],
            self.weights[keep],
            self.logits[keep],
            self.gradient[keep],
            deque(pairs, HISTORY_SIZE),
        )


class LogisticSolver:
    """Solves logistic regressions of `targets` on the rows `x`, which differ in C and in rows used.

    `targets` is [K, n], of 0 and 1. If `multinomial`, its rows are classes under one softmax, and
    otherwise independent labels. Weights are [B, K, r + 1], along the principal axes of `x` and
    with the intercept last; `to_columns` turns them into ordinary ones.
    """

    def __init__(self, x: FeatureMatrix, targets: np.ndarray, multinomial: bool) -> None:
        self.targets = targets.astype(np.float32)
        self.multinomial = multinomial
        self.num_rows = x.shape[0]
        self._mean, self._axes, self._x = _principal_coordinates(x)
        # The diagonal of XᵀX, with a column of ones for the intercept.
        squares = (self._x * self._x).sum(axis=0)
        self._gram_diagonal = np.concatenate([squares, [self.num_rows]]).astype(np.float32)
        self._weight_shape = len(targets), len(self._gram_diagonal)

    def solve(
        self,
        row_masks: np.ndarray,
        c: np.ndarray,
        start: np.ndarray | None = None,
        tolerance: float = TOLERANCE,
    ) -> np.ndarray:
        """Return the weights of each problem b, which fits the rows `row_masks[b]` with `c[b]`."""
        if start is None:
            weights = np.zeros((len(c), *self._weight_shape), np.float32)
        else:
            weights = start.copy()
        batch_size = max(1, MAX_BATCH_VALUES // (len(self.targets) * max(self._x.shape)))
        for first in range(0, len(c), batch_size):
            batch = slice(first, first + batch_size)
            row_mask = row_masks[batch, None].astype(np.float32)
            self._minimise(weights[batch], row_mask, c[batch].astype(np.float32), tolerance)
        return weights

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """Return the logits of all rows, as [B, K, n]."""
        flat = weights.reshape(-1, weights.shape[2])
        logits = np.ascontiguousarray(flat[:, :-1] @ self._x.T)
        logits += flat[:, -1:]
        return logits.reshape(*weights.shape[:2], -1)

    def to_columns(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one problem's weights for the original columns, as [d, K], and its intercepts."""
        coefficients = self._axes @ weights[:, :-1].T
        intercepts = weights[:, -1].astype(np.float64) - self._mean @ coefficients
        return coefficients, intercepts

    def _minimise(
        self, weights: np.ndarray, row_mask: np.ndarray, c: np.ndarray, tolerance: float
    ) -> None:
        """Run L-BFGS on each problem until it has converged, and update `weights` in place."""
        penalty = np.ones((len(c), 1, weights.shape[2]), np.float32) / c[:, None, None]
        penalty[..., -1] = 0
        if self.multinomial:
            is_absent = (self.targets * row_mask).sum(axis=2) == 0
            weights[is_absent, -1] = ABSENT_CLASS_LOGIT
        logits = self.logits(weights)
        residuals = self._residuals(logits, row_mask)
        state = _Unsolved(
            positions=np.arange(len(c)),
            row_mask=row_mask,
            c=c,
            penalty=penalty,
            weights=weights.copy(),
            logits=logits,
            gradient=self._gradient(residuals) + penalty * weights,
            history=deque(maxlen=HISTORY_SIZE),
        )

        for _ in range(MAX_ITERATIONS):
            curvature = np.abs(residuals).mean(axis=2, keepdims=True) / 2 + 1e-5  # About p (1 - p).
            inverse_hessian = 1 / (curvature * self._gram_diagonal + state.penalty)
            direction = _search_direction(state.gradient, inverse_hessian, state.history)
            slope = _dot(state.gradient, direction)

            is_unsolved = -slope.ravel() > self._negligible_gain(state.c, tolerance)
            if not is_unsolved.all():
                weights[state.positions] = state.weights
                if not is_unsolved.any():
                    return
                state = state.select(is_unsolved)
                direction = direction[is_unsolved]
                slope = slope[is_unsolved]

            s, state.logits, residuals = self._line_search(state, direction, slope)
            state.weights = state.weights + s
            gradient = self._gradient(residuals) + state.penalty * state.weights
            y = gradient - state.gradient
            state.gradient = gradient
            s_dot_y = _dot(s, y)
            rho = (s_dot_y > 1e-20) / s_dot_y.clip(1e-20)
            state.history.append(_CurvaturePair(s, y, rho))
        weights[state.positions] = state.weights

    def _negligible_gain(self, c: np.ndarray, tolerance: float) -> np.ndarray:
        """Return the expected fall in each objective at which its problem counts as solved.

        The Hessian is at least 1 / C, so a fall of tolerance² / C bounds the distance left to go.
        The objective is a sum over the rows, and among many rows a larger fall is lost too.
        """
        return tolerance**2 * np.maximum(1 / c, self.num_rows / FEW_ROWS - 1)

    def _line_search(
        self, state: _Unsolved, direction: np.ndarray, slope: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Backtrack along `direction`, and return the step with the logits and residuals after it.

        The objective is convex, so its slope after a step tells how far that has overshot.
        """
        logit_direction = self.logits(direction)
        step_size = np.ones_like(slope)
        for _ in range(MAX_LINE_SEARCH_STEPS):
            step = step_size * direction
            logits = state.logits + step_size * logit_direction
            residuals = self._residuals(logits, state.row_mask)
            loss_slope = _dot(residuals, logit_direction)
            new_slope = loss_slope + _dot(state.penalty * (state.weights + step), direction)
            overshot = new_slope > -0.5 * slope
            if not overshot.any():
                break
            secant_root = slope[overshot] / (slope - new_slope)[overshot]
            step_size[overshot] *= secant_root.clip(0.1, 0.5)
        return step, logits, residuals

    def _residuals(self, logits: np.ndarray, row_mask: np.ndarray) -> np.ndarray:
        """Return the derivatives of the losses by the logits: p - target, or 0 at unused rows."""
        residuals = probabilities(logits, self.multinomial)
        residuals -= self.targets
        residuals *= row_mask
        return residuals

    def _gradient(self, residuals: np.ndarray) -> np.ndarray:
        """Return the gradient of the summed losses by the weights, without the penalty."""
        flat = residuals.reshape(-1, residuals.shape[2])
        gradient = np.column_stack([flat @ self._x, flat.sum(axis=1)])
        return gradient.reshape(len(residuals), *self._weight_shape)


def probabilities(logits: np.ndarray, multinomial: bool) -> np.ndarray:
    """Return the softmax of the logits along axis 1 if `multinomial`, and else their sigmoids."""
    if not multinomial:
        return expit(logits)
    p = logits - logits.max(axis=1, keepdims=True)
    p.clip(-60, out=p)  # Subnormal numbers would slow the products down.
    np.exp(p, out=p)
    p /= p.sum(axis=1, keepdims=True)
    return p


def _principal_coordinates(x: FeatureMatrix) -> tuple[np.ndarray, FeatureMatrix, FeatureMatrix]:
    """Return a mean, orthonormal axes as [d, r], and the rows' coordinates as [n, r].

    They only speed the solver up, and no prediction depends on them. So a sparse matrix just loses
    its empty columns, and a very large one is just centred.
    """
    n, d = x.shape
    if not isinstance(x, np.ndarray):
        columns = np.union1d(x.indices, [0])
        return np.zeros(d), _unit_axes(d, columns), x[:, columns].astype(np.float32)

    mean = x.mean(axis=0, dtype=np.float64)
    x = np.subtract(x, mean, out=np.empty(x.shape, np.float32), casting="same_kind")
    if min(n, d) > MAX_PCA_SIZE:
        return mean, _unit_axes(d, np.arange(d)), x

    gram = x.T @ x if n >= d else x @ x.T
    variances, eigenvectors = scipy.linalg.eigh(gram, driver="evd", check_finite=False)
    is_significant = variances > 1e-7 * variances[-1].clip(1e-20)  # The rest is rounding.
    axes = eigenvectors[:, is_significant].astype(np.float32)
    if n < d:  # Those are the left singular vectors, from which the right ones follow.
        axes = x.T @ (axes / np.sqrt(variances[is_significant], dtype=np.float32))
    return mean, axes, x @ axes


def _unit_axes(d: int, columns: np.ndarray) -> sp.csr_array:
    """Return the given columns of the d × d identity."""
    return sp.eye_array(d, dtype=np.float32, format="csr")[:, columns]


def _search_direction(
    gradient: np.ndarray, inverse_hessian: np.ndarray, history: Sequence[_CurvaturePair]
) -> np.ndarray:
    """Return -H⁻¹ gradient by the two-loop recursion (Nocedal, 1980).

    `inverse_hessian` is the diagonal first guess at H⁻¹, which the `history` then corrects.
    """
    q = -gradient
    alphas = []
    for s, y, rho in reversed(history):
        alpha = rho * _dot(s, q)
        q -= alpha * y
        alphas.append(alpha)

    q *= inverse_hessian
    if history:
        _, y, rho = history[-1]
        inverse_gamma = rho * _dot(y, inverse_hessian * y)
        q /= np.where(inverse_gamma > 0, inverse_gamma, 1)

    for (s, y, rho), alpha in zip(history, reversed(alphas), strict=True):
        beta = rho * _dot(y, q)
        q += (alpha - beta) * s
    return q


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return each problem's dot product, as [B, 1, 1]."""
    return a.reshape(len(a), 1, -1) @ b.reshape(len(b), -1, 1)
