"""What differs between the tasks: the targets, the activation and the loss."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from sgrl_dgl.data.targets import CLASSIFICATION, MULTILABEL, REGRESSION
from sgrl_dgl.storage import State

SMALL_QUANTILE = 0.05  # Of the numbers' sizes. With that as its unit, asinh is nearly a logarithm.


def activate(logits: np.ndarray, task: str) -> np.ndarray:
    """Return the softmax over classes, the sigmoid of each label, or numbers as they are."""
    if task == CLASSIFICATION:
        return softmax(logits, axis=1)
    if task == MULTILABEL:
        return expit(logits)
    return logits


def row_losses(logits: np.ndarray, targets: np.ndarray, task: str) -> np.ndarray:
    """Return each row's loss, whose gradient by the logits is `activate(logits) - targets`."""
    if task == CLASSIFICATION:
        return -(targets * log_softmax(logits, axis=1)).sum(axis=1)
    if task == MULTILABEL:
        return (np.logaddexp(0, logits) - targets * logits).sum(axis=1)
    return ((logits - targets) ** 2).sum(axis=1) / 2


def prior_logits(targets: np.ndarray, task: str) -> np.ndarray:
    """Return the [C] logits of a model that knows only the mean of the [n, C] targets."""
    if task == REGRESSION:
        return targets.mean(axis=0)
    shares = (targets.sum(axis=0) + 0.5) / (len(targets) + 1)
    if task == CLASSIFICATION:
        return np.log(shares)
    return logit(shares)


def shrunk_prior_logits(targets: np.ndarray, task: str) -> np.ndarray:
    """Return `prior_logits`, but draw labels' together by as much as chance set them apart."""
    prior = prior_logits(targets, task)
    if task != MULTILABEL:
        return prior
    counts = targets.sum(axis=0)
    by_chance = 1 / (counts + 0.5) + 1 / (len(targets) - counts + 0.5)  # A logit's variance.
    return prior + (prior.mean() - prior) * by_chance / (by_chance + prior.var())


@dataclass(frozen=True)
class NumberScale:
    """Maps numbers to the standardised targets that the members fit, and back.

    With a `unit`, a number y first becomes asinh(y / unit). That is linear below the unit and a
    logarithm above it, and it takes 0 and negative numbers.
    """

    unit: float | None
    mean: float
    deviation: float
    lowest: float  # No prediction leaves the range of the known numbers.
    highest: float

    @classmethod
    def candidates(cls, y: np.ndarray) -> list["NumberScale"]:
        """Return the scales to choose from for these numbers. The first is linear."""
        sizes = np.abs(y[y != 0])
        units = None, float(np.median(sizes)), float(np.quantile(sizes, SMALL_QUANTILE))
        scales = []
        for unit in units:
            compressed = _compress(y, unit)
            deviation = float(compressed.std()) or 1.0
            limits = float(y.min()), float(y.max())
            scales.append(cls(unit, float(compressed.mean()), deviation, *limits))
        return scales

    def to_targets(self, y: np.ndarray) -> np.ndarray:
        return (_compress(y, self.unit) - self.mean) / self.deviation

    def to_numbers(self, targets: np.ndarray) -> np.ndarray:
        limits = self.to_targets(np.array([self.lowest, self.highest]))
        numbers = targets.astype(np.float64).clip(*limits) * self.deviation + self.mean
        if self.unit is not None:
            numbers = np.sinh(numbers) * self.unit
        return numbers.clip(self.lowest, self.highest)  # Rounding may have left the range.

    def state_dict(self) -> State:
        return {
            "unit": self.unit,
            "mean": self.mean,
            "deviation": self.deviation,
            "range": [self.lowest, self.highest],
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "NumberScale":
        return cls(state["unit"], state["mean"], state["deviation"], *state["range"])


def _compress(y: np.ndarray, unit: float | None) -> np.ndarray:
    if unit is None:
        return y
    return np.arcsinh(y / unit)
