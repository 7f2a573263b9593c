"""Feature preprocessing, learned on the training graph and stored with the model."""

import abc
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import FeatureMatrix, as_features, density, to_dense


@dataclass(frozen=True, eq=False)
class Preprocessor(abc.ABC):
    in_dim: int

    @property
    def out_dim(self) -> int:
        return self.in_dim

    @abc.abstractmethod
    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        """Treats each row alone, and leaves its argument as it is."""

    def __call__(self, features: Any) -> FeatureMatrix:
        """`transform`, for features in any form that have not been checked yet."""
        x = as_features(features)
        if x.shape[1] != self.in_dim:
            raise InputError(f"expected {self.in_dim} features a node, got {x.shape[1]}")
        return self.transform(x)


@dataclass(frozen=True, eq=False)
class BinaryRows(Preprocessor):
    """The paper's treatment of word counts: binarise, then divide each row by its sum."""

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        present = sp.csr_array(features > 0)
        counts = np.diff(present.indptr)
        values = np.repeat(1 / np.maximum(counts, 1), counts)
        return sp.csr_array((values, present.indices, present.indptr), present.shape)


@dataclass(frozen=True, eq=False)
class ShiftedRows(Preprocessor):
    """As the paper on WikiCS: subtract the minimum, divide each row by its sum, standardise."""

    minimum: float
    mean: np.ndarray
    deviation: np.ndarray

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        return (_shifted_rows(features, self.minimum) - self.mean) / self.deviation


def _shifted_rows(features: FeatureMatrix, minimum: float) -> np.ndarray:
    x = to_dense(features) - minimum
    sums = np.abs(x).sum(axis=1, keepdims=True)  # A new graph may go below the minimum.
    return x / np.where(sums > 0, sums, 1)


def fit_preprocessor(features: Any) -> Preprocessor:
    """The paper's. Binarising would erase signed or dense features, so those go as WikiCS's do."""
    features = as_features(features)
    minimum = float(features.min())
    if minimum >= 0 and density(features) <= 0.5:
        return BinaryRows(features.shape[1])
    x = _shifted_rows(features, minimum)
    deviation = x.std(axis=0)
    deviation = np.where(deviation > 1e-12, deviation, 1)
    return ShiftedRows(x.shape[1], minimum, x.mean(axis=0), deviation)
