"""Puts counts and measurements on one scale. It is the first step of the `fast` recipe."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.features.skew import Unskewer
from sgrl_dgl.matrices import FeatureMatrix, to_dense
from sgrl_dgl.storage import State

MAX_DEVIATIONS = 6  # An outlier further out than this would become a principal direction.
# Columns share a scale if none has a range of more than so many times this quantile of the ranges.
MAX_SHARED_RANGE_RATIO = 4
SHARED_RANGE_QUANTILE = 0.15

# Amounts: the mostly-zero columns that are no counts of words.
FEW_COLUMNS = 8  # So few are no vocabulary, whatever they hold.
MAX_AMOUNTS = 64  # More are a vocabulary or a matrix of purchases, whose rows are profiles.
MIN_AMOUNT_VALUES = 20  # Distinct ones.
MIN_AMOUNT_SPREAD = 10  # Beside a vocabulary: the highest decile of its values over the lowest.
UNCLIPPED_SHARE = 0.99  # Of a mostly-zero column's other values, those within the limit.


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
    value_range = maximum - minimum
    return ColumnSummary(_unless_outnumbered(is_count, value_range), num_nonzero, value_range)


def _unless_outnumbered(is_count: np.ndarray, value_range: np.ndarray) -> np.ndarray:
    """Take no column for a count if most are measurements, such as pixels with a dark border."""
    num_measurements = np.sum(~is_count)
    if num_measurements > 0 and 2 * num_measurements >= np.sum(value_range > 0):
        return np.zeros_like(is_count)
    return is_count


def _find_amounts(x: FeatureMatrix, is_count: np.ndarray) -> np.ndarray:
    """Return which of the counts are amounts, whose size a row of unit length would lose."""
    is_flag = np.asarray((x == 1).sum(axis=0) == (x != 0).sum(axis=0)).ravel()
    is_amount = is_count & ~is_flag
    candidates = np.flatnonzero(is_amount)
    if len(candidates) <= FEW_COLUMNS:
        return is_amount
    by_column = sp.csc_array(x[:, candidates])
    nonzeros = np.split(by_column.data, by_column.indptr[1:-1])
    beside_vocabulary = len(candidates) > MAX_AMOUNTS
    is_amount[candidates] = [_are_amounts(values, beside_vocabulary) for values in nonzeros]
    if is_amount.sum() > MAX_AMOUNTS:
        is_amount[:] = False
    return is_amount


def _are_amounts(nonzeros: np.ndarray, beside_vocabulary: bool) -> bool:
    if len(nonzeros) < MIN_AMOUNT_VALUES or len(np.unique(nonzeros)) < MIN_AMOUNT_VALUES:
        return False
    if not beside_vocabulary:
        return True
    low, high = np.quantile(nonzeros, [0.1, 0.9])
    return bool(high > MIN_AMOUNT_SPREAD * low)


def _deviations(x: np.ndarray, stands_alone: np.ndarray) -> np.ndarray:
    """Return what to divide each column by. Those that stand alone share no scale with others."""
    std = x.std(axis=0)
    value_range = np.ptp(x, axis=0)
    may_share = (value_range > 0) & ~stands_alone
    if may_share.any():
        ranges = value_range[may_share]
        # Standardising columns that already share a scale would blow their noise up.
        if ranges.max() <= MAX_SHARED_RANGE_RATIO * np.quantile(ranges, SHARED_RANGE_QUANTILE):
            std[may_share] = np.sqrt(np.mean(std[may_share] ** 2))
    for i in np.flatnonzero(stands_alone & (value_range > 0)):
        # The few amounts among many zeros are all far out, and clipping would make them equal.
        column = x[:, i]
        distances = np.abs(column[column != np.median(column)] - column.mean())
        std[i] = max(std[i], np.quantile(distances, UNCLIPPED_SHARE) / MAX_DEVIATIONS)
    return std


@dataclass(frozen=True, eq=False)
class Balancer:
    """Counts get log(1 + x) and an idf weight, and each row's counts are scaled to unit length.
    Measurements are unskewed, centred, scaled and clipped. The result has the counts first."""

    is_count: np.ndarray  # [F]
    idf: np.ndarray  # [counts]
    mean: np.ndarray  # [measurements]
    scale: np.ndarray  # [measurements]
    limit: float  # Of a scaled measurement's size.
    unskewer: Unskewer  # Of the measurements.

    @classmethod
    def fit(cls, x: FeatureMatrix, unskew: bool = True) -> "Balancer":
        """Fit it. Without `unskew`, amounts stay counts, and measurements keep their shape."""
        num_rows = x.shape[0]
        is_count, num_nonzero, value_range = summarise_columns(x)
        is_amount = np.zeros_like(is_count)
        if unskew:
            is_amount = _find_amounts(x, is_count)
        if is_amount.any():
            is_count = _unless_outnumbered(is_count & ~is_amount, value_range)
        frequency = num_nonzero[is_count]
        idf = np.log((num_rows + 1) / (frequency + 0.5)) * (frequency > 0)

        measurements = to_dense(x[:, ~is_count])
        unskewer = Unskewer.fit(measurements) if unskew else Unskewer.identity()
        unskewer.transform_in_place(measurements)
        varies = value_range[~is_count] > 0
        scale = np.zeros(len(varies))
        limit = 0.0
        if varies.any():
            stands_alone = is_amount[~is_count]
            stands_alone[unskewer.columns] = True
            std = _deviations(measurements, stands_alone)
            # A measurement weighs as much as one of a row's counts, and all together at most as
            # much as all counts.
            counts_per_row = frequency.sum() / num_rows
            weight = max(varies.sum(), counts_per_row) ** -0.5
            scale[varies] = weight / std[varies]
            limit = float(MAX_DEVIATIONS * weight)
        return cls(is_count, idf, measurements.mean(axis=0), scale, limit, unskewer)

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        """Return float32 rows, which are sparse if any column is a count."""
        if not self.is_count.any():
            return self._scale_measurements(features)
        measurements = self._scale_measurements(features[:, ~self.is_count])
        counts = self._weigh_counts(features[:, self.is_count])
        return sp.hstack([counts, sp.csr_array(measurements)], format="csr", dtype=np.float32)

    def _scale_measurements(self, columns: FeatureMatrix) -> np.ndarray:
        x = to_dense(columns)
        self.unskewer.transform_in_place(x)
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
            **self.unskewer.state_dict(),
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "Balancer":
        return cls(
            is_count=state["is_count"],
            idf=state["idf"],
            mean=state["mean"],
            scale=state["scale"],
            limit=state["limit"],
            unskewer=Unskewer.from_state_dict(state),
        )
