"""The `fast` recipe's start: features, projected on the directions in which Â X and X vary most."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl import graphs, ops
from sgrl_dgl.features import evidence
from sgrl_dgl.features.evidence import Reader
from sgrl_dgl.features.paper import Preprocessor
from sgrl_dgl.matrices import CHUNK_VALUES, FeatureMatrix, to_dense
from sgrl_dgl.nn.neighbourhood import Neighbourhood

ITERATIONS, SPARE_DIRECTIONS = 3, 16
# Where neighbours differ, smoothing can cancel the very directions that tell nodes apart.
OWN_SHARE = 0.3
MOST_DEVIATIONS = 6  # An outlier further out than this would otherwise become a direction.


def count_columns(x: FeatureMatrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column: whether it is a count, its number of non-zeros, and its range."""
    low, high = (to_dense(extreme).ravel() for extreme in (x.min(axis=0), x.max(axis=0)))
    present = np.asarray((x != 0).sum(axis=0)).ravel()
    is_binary = np.asarray((x == 1).sum(axis=0)).ravel() == present
    # Idf would erase a column that is never zero, unless it only says "present".
    is_count = (low >= 0) & ((2 * present <= x.shape[0]) | is_binary)
    if 2 * np.sum(~is_count) >= np.sum(high > low) and not is_count.all():
        is_count[:] = False  # Such as pixels, a few of which are mostly zero.
    return is_count, present, high - low


@dataclass(frozen=True, eq=False)
class Balanced(Preprocessor):
    """Puts counts and measurements on one footing, and in that order."""

    is_count: np.ndarray  # [F]
    idf: np.ndarray  # [counts]
    mean: np.ndarray  # [measurements]
    scale: np.ndarray  # [measurements]
    limit: float

    @classmethod
    def fit(cls, x: FeatureMatrix, use_idf: bool = True) -> "Balanced":
        n, (is_count, present, ranges) = x.shape[0], count_columns(x)
        idf = np.log((n + 1) / (present[is_count] + 0.5)) * (present[is_count] > 0)

        measured, ranges = to_dense(x[:, ~is_count]), ranges[~is_count]
        varies = ranges > 0
        deviation, scale, limit = measured.std(axis=0), np.zeros(len(ranges)), 0.0
        if varies.any():
            # Standardising columns that already share a scale would blow their noise up.
            if ranges.max() <= 4 * np.quantile(ranges[varies], 0.15):
                deviation[:] = np.sqrt(np.mean(deviation[varies] ** 2))
            # A measurement weighs as much as one of a row's counts, and all together as all counts.
            weight = max(varies.sum(), present[is_count].sum() / n) ** -0.5
            scale[varies], limit = weight / deviation[varies], float(MOST_DEVIATIONS * weight)
        idf = idf if use_idf else np.sign(idf)
        return cls(x.shape[1], is_count, idf, measured.mean(axis=0), scale, limit)

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        measured = to_dense(features[:, ~self.is_count] if self.is_count.any() else features)
        measured -= self.mean
        measured *= self.scale
        measured = measured.clip(-self.limit, self.limit, out=measured).astype(np.float32)
        if not self.is_count.any():
            return measured
        counts = sp.csr_array(features[:, self.is_count], dtype=np.float64)
        damped = np.sign(counts.data) * np.log1p(np.abs(counts.data))
        counts.data = damped * self.idf[counts.indices]
        norms = np.sqrt((counts * counts).sum(axis=1))
        counts.data /= np.repeat(np.where(norms > 0, norms, 1), np.diff(counts.indptr))
        counts.eliminate_zeros()
        return sp.hstack([counts, sp.csr_array(measured)], format="csr", dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Principal(Balanced):
    """S: the unit rows of [X P - centre, offset].

    The constant last column keeps a row's length readable where there are only a few directions.
    """

    directions: np.ndarray  # P, [F, rank]
    centre: np.ndarray  # [rank]
    offset: float
    agreement: float  # How alike linked nodes were in the training graph, from -1 to 1.
    degree: float  # Their mean number of neighbours.
    # From 0 to 1: how certain it is that the features are not noise, and that neighbours are alike.
    trust: float = 1.0
    likeness: float = 1.0

    @property
    def out_dim(self) -> int:
        return self.directions.shape[1] + 1

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        x = super().transform(features)
        s = x @ self.directions - self.centre
        if not isinstance(x, np.ndarray):  # A featureless node is at the centre, not opposite it.
            s[np.diff(x.indptr) == 0] = 0
        s = np.column_stack([s, np.full(len(s), self.offset, s.dtype)])
        return s / np.linalg.norm(s, axis=1, keepdims=True)


def fit_principal(
    features: FeatureMatrix,
    graph: Neighbourhood,
    rank: int,
    taper: float,
    use_idf: bool,
    seed: int,
    rows: np.ndarray | None = None,
) -> Principal:
    """Where `rank` cuts directions off, each is weighted by its variance to the power `taper`.

    With `rows`, it reads only those nodes and their neighbours.
    """
    a, own = graph.matrix, features if rows is None else features[rows]
    balanced = Balanced.fit(own, use_idf)
    x = balanced.transform(own)

    def read(nodes: np.ndarray) -> FeatureMatrix:
        return balanced.transform(features[nodes])

    a_hat, inputs = (graph.host_a_hat, x) if rows is None else _stand_in(a, rows, x, read)
    axes, variances = _top_directions(inputs, a_hat, rank, seed)
    taper = taper if x.shape[1] > rank else 0
    directions = (axes * (variances / variances[:1]) ** taper).float().numpy()
    projected = x @ directions
    centre = projected.mean(axis=0, dtype=np.float64).astype(np.float32)
    offset = float(np.sqrt(np.square(projected - centre).mean())) if len(centre) else 1.0
    agreement, certainty = evidence.agreement(a, x.__getitem__ if rows is None else read)
    fitted = {"directions": directions, "centre": centre, "offset": offset}
    fitted["trust"] = max(certainty, evidence.pattern(x, seed))
    fitted["likeness"] = certainty * (agreement >= 0)
    return Principal(**vars(balanced), **fitted, agreement=agreement, degree=a.nnz / a.shape[0])


def _stand_in(
    a: sp.csr_array, rows: np.ndarray, x: FeatureMatrix, read: Reader
) -> tuple[ops.Adjacency, FeatureMatrix]:
    """A block with the same Â X as `rows` have, in which each has a single neighbour: the weighted
    mean of its real ones and itself. Its inputs are x, which is theirs, and then those means."""
    scale = (a.sum(axis=1) + 1) ** -0.5
    loops = sp.eye_array(len(scale), format="csr")[rows]
    a_hat = graphs.scaled(a[rows] + loops, scale[rows], scale)
    totals, means = a_hat.sum(axis=1), []
    step = max(1, CHUNK_VALUES * len(rows) ** 2 // (max(1, x.size) * a_hat.nnz))
    for start in range(0, len(rows), step):
        part = a_hat[start : start + step]
        nodes, places = np.unique(part.indices, return_inverse=True)
        weights = part.data / np.repeat(totals[start : start + step], np.diff(part.indptr))
        means.append(sp.csr_array((weights.astype(np.float32), places, part.indptr)) @ read(nodes))
    inputs = np.vstack([x, *means]) if isinstance(x, np.ndarray) else sp.vstack([x, *means], "csr")
    block = sp.diags_array(totals, offsets=len(rows), shape=(len(rows), 2 * len(rows)))
    return ops.Adjacency(block), inputs


def _top_directions(
    x: FeatureMatrix, a_hat: ops.Adjacency, rank: int, seed: int
) -> tuple[Tensor, Tensor]:
    """Randomised subspace iteration (Halko et al., 2011) on centred [Â X; OWN_SHARE X].

    Â may be a block, whose n output nodes are the first rows of X.
    """
    n = a_hat.shape[0]
    mean = torch.from_numpy(np.asarray(x[:n].mean(axis=0, dtype=np.float64))).float()
    matrix = torch.from_numpy(x) if isinstance(x, np.ndarray) else ops.Adjacency(x)

    def times(m: Tensor | ops.Adjacency, y: Tensor) -> Tensor:
        return m @ y if isinstance(m, Tensor) else ops.propagate(m, y)

    def forward(q: Tensor) -> Tensor:
        own = times(matrix, q) - mean @ q
        smoothed = ops.propagate(a_hat, own)
        return torch.cat([smoothed - smoothed.mean(0), OWN_SHARE * own[:n]])

    def backward(y: Tensor) -> Tensor:
        smoothed, own = y.chunk(2)
        y = ops.propagate(a_hat.transpose(), smoothed)
        y[:n] += OWN_SHARE * own
        transposed = matrix.T if isinstance(matrix, Tensor) else matrix.transpose()
        return times(transposed, y) - mean[:, None] * y.sum(0)

    # Drawn for the nodes, not the features, so that the features' order does not matter.
    shape = 2 * n, min(rank + SPARE_DIRECTIONS, x.shape[1])
    y = probe = torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))
    for _ in range(1 + ITERATIONS):
        q = torch.linalg.qr(backward(y))[0]
        y = forward(q)
    variances, rotation = torch.linalg.eigh(y.double().T @ y.double() / len(y))
    variances, rotation = variances.flip(0)[:rank], rotation.flip(1)[:, :rank]
    rotation = rotation * torch.where((probe[:, 0] @ y).double() @ rotation < 0, -1, 1)
    real = variances > max(1e-7 * float(variances[0]), 1e-12)  # The rest is rounding.
    return (q.double() @ rotation)[:, real], variances[real]
