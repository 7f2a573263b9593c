"""Which labels are hidden from which fit."""

import math
from dataclasses import dataclass

import numpy as np

from sgrl_dgl.data.targets import CLASSIFICATION, task_of
from sgrl_dgl.tasks.probe import FOLDS

MIN_LABELS = 2 * FOLDS  # Fewer can't be validated.
# With many labels, only as many folds are used as it takes to hold out so many.
ENOUGH_HELD_OUT = 4000
ENOUGH_OF_RAREST_CLASS = 200
MAX_FOLD_SIZE = 10_000
NEVER = -1


@dataclass(frozen=True, eq=False)
class Folds:
    """Divides n labelled nodes. There is a fit for each fold, and a last one on all labels."""

    fold_of_row: np.ndarray  # [n]: the fold that holds the row out, or NEVER.
    count: int

    @classmethod
    def of_labels(cls, y: np.ndarray) -> "Folds":
        """Deal each class round the folds. There are none if the labels are too few to validate."""
        fold_of_row = np.full(len(y), NEVER)
        has_classes = task_of(y) == CLASSIFICATION
        if len(y) < MIN_LABELS or (has_classes and np.bincount(y).max() < 2):
            return cls(fold_of_row, 0)

        period = max(FOLDS, len(y) // MAX_FOLD_SIZE)
        wanted = ENOUGH_HELD_OUT / len(y)
        if has_classes:
            wanted = max(wanted, ENOUGH_OF_RAREST_CLASS / np.bincount(y).clip(1).min())
        order = np.random.default_rng(0).permutation(len(y))
        if has_classes:
            order = order[np.argsort(y[order], kind="stable")]

        count = 0
        for start in range(min(FOLDS, math.ceil(wanted * period))):
            held_out = order[start::period]
            rest = np.delete(y, held_out, axis=0)
            if (rest != rest[0]).any():  # Nothing can be fitted on a single class.
                fold_of_row[held_out] = count
                count += 1
        return cls(fold_of_row, count)

    @property
    def train_masks(self) -> np.ndarray:
        """The rows that each fit may see, as [count + 1, n]."""
        return self.fold_of_row != np.arange(self.count + 1)[:, None]

    @property
    def held_out(self) -> np.ndarray:
        """The rows that some fold holds out, fold by fold."""
        return np.concatenate([self.rows_of(fold) for fold in range(self.count + 1)])

    @property
    def held_out_groups(self) -> list[np.ndarray]:
        """Masks that divide `held_out`. What is chosen on the others is scored on each."""
        groups = self.fold_of_row[self.held_out]
        if self.count == 1:
            groups = np.arange(len(groups)) % 2
        return [groups == group for group in np.unique(groups)]

    def rows_of(self, fold: int) -> np.ndarray:
        """Return the rows that a fold holds out."""
        return np.flatnonzero(self.fold_of_row == fold)
