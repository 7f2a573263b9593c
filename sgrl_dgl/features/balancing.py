"""Puts counts and measurements on one scale. It is the first step of the `fast` recipe."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.matrices import FeatureMatrix, to_dense
from sgrl_dgl.storage import State

MAX_DEVIATIONS = 6  # An outlier further out than this would become a principal direction.


class ColumnSummary(NamedTuple):
    is_count: np.ndarray  # [F]: otherwise the column is a measurement.
    num_nonzero: np.ndarray  # [F]
    value_range: np.ndarray  # [F]: the maximum less the minimum.


def summarise_columns(x: FeatureMatrix) -> ColumnSummary:
    """Tell counts from measurements. A count is never negative, and binary or mostly zero."""
    minimum = to_dense(x.min(axis=0)).ravel()
    maximum = to_dense(x.max(axis=0)).ravel()
    num_nonzero = np.asarray((x != 0).sum(axis=0)).ravel()
    is_binary = np.asarray((x == 1).sum(axis=0)).ravel() == num_nonzero
    is_mostly_zero = 2 * num_nonzero <= x.shape[0]
    # Idf would erase a column that is never zero, unless it only says "present".
    is_count = (minimum >= 0) & (is_mostly_zero | is_binary)

    num_measurements = np.sum(~is_count)
    if num_measurements > 0 and 2 * num_measurements >= np.sum(maximum > minimum):
        is_count[:] = False  # Such as pixels, a few of which are mostly zero.
    return ColumnSummary(is_count, num_nonzero, maximum - minimum)


@dataclass(frozen=True, eq=False)
class Balancer:
    """Counts get log(1 + x) and an idf weight, and each row's counts are scaled to unit length.
    Measurements are centred, scaled and clipped. The result has the counts first."""

    is_count: np.ndarray  # [F]
    idf: np.ndarray  # [counts]
    mean: np.ndarray  # [measurements]
    scale: np.ndarray  # [measurements]
    limit: float  # Of a scaled measurement's size.

    @classmethod
    def fit(cls, x: FeatureMatrix) -> "Balancer":
        num_rows = x.shape[0]
        is_count, num_nonzero, value_range = summarise_columns(x)
        frequency = num_nonzero[is_count]
        idf = np.log((num_rows + 1) / (frequency + 0.5)) * (frequency > 0)

        measurements = to_dense(x[:, ~is_count])
        value_range = value_range[~is_count]
        varies = value_range > 0
        scale = np.zeros(len(value_range))
        limit = 0.0
        if varies.any():
            std = measurements.std(axis=0)
            # Standardising columns that already share a scale would blow their noise up.
            if value_range.max() <= 4 * np.quantile(value_range[varies], 0.15):
                std[:] = np.sqrt(np.mean(std[varies] ** 2))
            # A measurement weighs as much as one of a row's counts, and all together at most as
            # much as all counts.
            counts_per_row = frequency.sum() / num_rows
            weight = max(varies.sum(), counts_per_row) ** -0.5
            scale[varies] = weight / std[varies]
            limit = float(MAX_DEVIATIONS * weight)
        return cls(is_count, idf, measurements.mean(axis=0), scale, limit)

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        """Return float32 rows, which are sparse if any column is a count."""
        if not self.is_count.any():
            return self._scale_measurements(features)
        measurements = self._scale_measurements(features[:, ~self.is_count])
        counts = self._weigh_counts(features[:, self.is_count])
        return sp.hstack([counts, sp.csr_array(measurements)], format="csr", dtype=np.float32)

    def _scale_measurements(self, columns: FeatureMatrix) -> np.ndarray:
        x = to_dense(columns)
        x -= self.mean
        x *= self.scale
        return x.clip(-self.limit, self.limit, out=x).astype(np.float32)

    def _weigh_counts(self, columns: FeatureMatrix) -> sp.csr_array:
        counts = sp.csr_array(columns, dtype=np.float64)
        damped = np.sign(counts.data) * np.log1p(np.abs(counts.data))
        counts.data = damped * self.idf[counts.indices]
        norms = np.sqrt((counts * counts).sum(axis=1))
        counts.data /= np.repeat(np.where(norms > 0, norms, 1), np.diff(counts.indptr))
        counts.eliminate_zeros()
        return counts

    def state_dict(self) -> State:
        return {
            "is_count": self.is_count,
            "idf": self.idf,
            "mean": self.mean,
            "scale": self.scale,
            "limit": self.limit,
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "Balancer":
        return cls(state["is_count"], state["idf"], state["mean"], state["scale"], state["limit"])
