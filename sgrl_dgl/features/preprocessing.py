"""From a matrix of features to the encoders' input. The paper's preprocessing is here."""

import abc
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import FeatureMatrix, as_features, density, to_dense
from sgrl_dgl.storage import State

MAX_COUNT_DENSITY = 0.5  # Features with more non-zeros than this are not taken for word counts.


@dataclass(frozen=True, eq=False)
class Preprocessor(abc.ABC):
    """A function of a node's features that was fitted on the training graph."""

    KIND: ClassVar[str]  # Its name in stored models.

    in_dim: int

    @property
    def out_dim(self) -> int:
        return self.in_dim

    @abc.abstractmethod
    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        """Return the preprocessed rows. Each is treated alone, and the argument is not changed."""

    def __call__(self, features: ArrayLike | sp.sparray) -> FeatureMatrix:
        """Check features in any form, and `transform` them."""
        x = as_features(features)
        if x.shape[1] != self.in_dim:
            raise InputError(f"expected {self.in_dim} features a node, got {x.shape[1]}")
        return self.transform(x)

    def state_dict(self) -> State:
        return {"kind": self.KIND, "in_dim": self.in_dim}

    @classmethod
    def from_state_dict(cls, state: State) -> "Preprocessor":
        return cls(state["in_dim"])


@dataclass(frozen=True, eq=False)
class NoPreprocessing(Preprocessor):
    """For rows that are ready as they are. It only makes them dense."""

    KIND = "unchanged"

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        if isinstance(features, np.ndarray):
            return features
        return to_dense(features)


@dataclass(frozen=True, eq=False)
class BinaryRows(Preprocessor):
    """The paper's treatment of word counts: binarise, then divide each row by its sum."""

    KIND = "binary_rows"

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        is_present = sp.csr_array(features > 0)
        counts = np.diff(is_present.indptr)
        values = np.repeat(1 / np.maximum(counts, 1), counts)
        return sp.csr_array((values, is_present.indices, is_present.indptr), is_present.shape)


@dataclass(frozen=True, eq=False)
class ShiftedRows(Preprocessor):
    """The paper's treatment of WikiCS: subtract the minimum, divide each row by its sum, and
    standardise each column."""

    KIND = "shifted_rows"

    minimum: float
    mean: np.ndarray  # [F]
    std: np.ndarray  # [F]

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        return (_shift_and_normalise(features, self.minimum) - self.mean) / self.std

    def state_dict(self) -> State:
        fitted = {"minimum": self.minimum, "mean": self.mean, "deviation": self.std}
        return super().state_dict() | fitted

    @classmethod
    def from_state_dict(cls, state: State) -> "ShiftedRows":
        return cls(state["in_dim"], state["minimum"], state["mean"], state["deviation"])


def fit_preprocessor(features: ArrayLike | sp.sparray) -> Preprocessor:
    """Learn the paper's preprocessing from a graph's features.

    Features that are never negative and at least half zeros are binarised, and each row is divided
    by its sum. Binarising would erase any others, so those are treated as the paper treats WikiCS:
    shifted to start at 0, divided by each row's sum, and standardised.

    Parameters
    ----------
    features : NumPy array, SciPy sparse matrix or torch tensor, [nodes, columns]
        The raw features, all finite.

    Returns
    -------
    callable
        Call it on these features, or on another graph's with the same columns. It returns a NumPy
        array or a SciPy CSR array of the same shape.

    Examples
    --------
    >>> counts = [[3, 0, 1, 0], [0, 0, 2, 0]]
    >>> fit_preprocessor(counts)(counts).toarray().tolist()
    [[0.5, 0.0, 0.5, 0.0], [0.0, 0.0, 1.0, 0.0]]
    """
    x = as_features(features)
    minimum = float(x.min())
    if minimum >= 0 and density(x) <= MAX_COUNT_DENSITY:
        return BinaryRows(x.shape[1])
    x = _shift_and_normalise(x, minimum)
    std = x.std(axis=0)
    return ShiftedRows(x.shape[1], minimum, x.mean(axis=0), np.where(std > 1e-12, std, 1))


def _shift_and_normalise(features: FeatureMatrix, minimum: float) -> np.ndarray:
    x = to_dense(features) - minimum
    sums = np.abs(x).sum(axis=1, keepdims=True)  # A new graph may go below the minimum.
    return x / np.where(sums > 0, sums, 1)
