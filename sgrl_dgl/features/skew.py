"""Fits a monotone transform that spreads out a skewed or heavy-tailed column.

The transform is asinh((x - centre) / width). It is linear within a width of its centre, and a
logarithm beyond, on both sides and without end. With the centre at the column's bottom it undoes a
positive skew, at the top a negative one, and in the middle two heavy tails. The centre and the
width scale with the column, so its unit does not matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sgrl_dgl.storage import State

MIN_VALUES = 30  # Fewer can't show a skew.
MAX_VALUES = 2048  # So many evenly spaced ranks stand for a longer column.
MIN_DISTINCT_VALUES = 3  # Two values are as far apart under any transform.
MAX_TIED_SHARE = 0.25  # A commoner value, such as 0 among amounts, doesn't count toward the shape.

# A column's normality is the correlation of its values with the normal quantiles of their ranks.
# It is 0.90 for exponential values, and 0.76 for log-normal ones with a deviation of 1.
MAX_SKEWED_NORMALITY = 0.92
# Among the many columns of pixels or embeddings, a few look mildly skewed.
MANY_COLUMNS = 32
MAX_SKEWED_NORMALITY_OF_MANY = 0.8
MIN_NORMALITY_GAIN = 0.05

AVERAGED_CELLS = 5  # A stored number is the mean of so many, so that it gives no cell away.
ROUNDING = 1e-12  # Of a centre: a value within this share of it is equal to it.
CENTRE_QUANTILES = 0, 0.5, 1
# The widths to try are these quantiles of the distances from the centre.
WIDTH_QUANTILES = 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9


class _Curve(NamedTuple):
    centre: float
    width: float


@dataclass(frozen=True, eq=False)
class Unskewer:
    """Transforms the columns that are skewed, and leaves the others as they are."""

    columns: np.ndarray  # [skewed]: their positions.
    centre: np.ndarray  # [skewed]
    width: np.ndarray  # [skewed]

    @classmethod
    def fit(cls, x: np.ndarray) -> "Unskewer":
        max_normality = MAX_SKEWED_NORMALITY
        if x.shape[1] > MANY_COLUMNS:
            max_normality = MAX_SKEWED_NORMALITY_OF_MANY
        curves = {}
        for position, column in enumerate(x.T):
            curve = _fit_curve(column, max_normality)
            if curve is not None:
                curves[position] = curve
        return cls(
            columns=np.array(list(curves), np.int64),
            centre=np.array([curve.centre for curve in curves.values()]),
            width=np.array([curve.width for curve in curves.values()]),
        )

    @classmethod
    def identity(cls) -> "Unskewer":
        return cls(np.empty(0, np.int64), np.empty(0), np.empty(0))

    def transform_in_place(self, x: np.ndarray) -> None:
        """Transform the skewed columns of a float64 matrix."""
        x[:, self.columns] = np.arcsinh((x[:, self.columns] - self.centre) / self.width)

    def state_dict(self) -> State:
        """Return its arrays, or nothing if it changes no column."""
        if len(self.columns) == 0:
            return {}
        return {"skewed": self.columns, "skew_centre": self.centre, "skew_width": self.width}

    @classmethod
    def from_state_dict(cls, state: State) -> "Unskewer":
        if "skewed" not in state:
            return cls.identity()
        return cls(state["skewed"], state["skew_centre"], state["skew_width"])


def _fit_curve(column: np.ndarray, max_normality: float) -> _Curve | None:
    """Return the curve that makes the column most normal, or None if it needs or has none."""
    ordered = np.sort(column)
    values = _shape_sample(ordered)
    distinct, counts = np.unique(values, return_counts=True)
    if len(values) < MIN_VALUES or len(distinct) < MIN_DISTINCT_VALUES:
        return None
    mid_ranks = (counts.cumsum() - counts / 2) / len(values)
    normal_quantiles = np.repeat(ndtri(mid_ranks), counts)

    def normality(transformed: np.ndarray) -> float:
        return float(np.corrcoef(transformed / np.ptp(transformed), normal_quantiles)[0, 1])

    as_given = normality(values)
    if as_given > max_normality:
        return None
    best_curve = None
    best_normality = as_given + MIN_NORMALITY_GAIN
    for curve in _candidate_curves(ordered, values):
        candidate = normality(np.arcsinh((values - curve.centre) / curve.width))
        if candidate > best_normality:
            best_curve = curve
            best_normality = candidate
    return best_curve


def _candidate_curves(ordered: np.ndarray, values: np.ndarray) -> Iterator[_Curve]:
    """Yield the curves to try for a sorted column, whose shape `values` show."""
    for centre_quantile in CENTRE_QUANTILES:
        centre = _smooth_quantile(ordered, centre_quantile)
        distances = np.sort(np.abs(values - centre))
        distances = distances[distances > ROUNDING * abs(centre)]
        if len(distances) < AVERAGED_CELLS:
            continue
        for width_quantile in WIDTH_QUANTILES:
            yield _Curve(centre, _smooth_quantile(distances, width_quantile))


def _smooth_quantile(ordered: np.ndarray, quantile: float) -> float:
    """Return the mean of a few neighbouring values at a quantile of the sorted ones."""
    start = int(quantile * (len(ordered) - AVERAGED_CELLS))
    return float(ordered[start : start + AVERAGED_CELLS].mean())


def _shape_sample(ordered: np.ndarray) -> np.ndarray:
    """Return the sorted values that show a column's shape. Its extremes are among them."""
    distinct, counts = np.unique(ordered, return_counts=True)
    if counts.max() > MAX_TIED_SHARE * len(ordered):
        ordered = ordered[ordered != distinct[counts.argmax()]]
    if len(ordered) <= MAX_VALUES:
        return ordered
    return ordered[np.linspace(0, len(ordered) - 1, MAX_VALUES).astype(np.int64)]
