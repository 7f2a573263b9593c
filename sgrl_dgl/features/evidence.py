"""What features show, without labels, of being more than noise.

Each measure is the share of a signal that chance can't explain, so none flips on noise.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.matrices import FeatureMatrix, sample_indices, to_dense

AGREEMENT_EDGES, PATTERN_ROWS, PATTERN_COLUMNS = 20_000, 4096, 256
MOST_SAMPLES, CERTAIN = 16, 0.95
Reader = Callable[[np.ndarray], FeatureMatrix]  # The balanced features of some nodes.


def agreement(a: sp.csr_array, read: Reader) -> tuple[float, float]:
    """The correlation of the features at the two ends of an edge, on a bounded sample; and the
    share of its square that is beyond three standard errors. While that is in doubt, and the graph
    has edges to spare, more samples are taken."""
    if a.nnz == 0:
        return 0.0, 1.0
    first = np.linspace(0, a.nnz - 1, min(a.nnz, AGREEMENT_EDGES)).astype(np.int64)
    stride, edges = a.nnz // len(first), a.nnz // 2  # An edge is stored twice.
    samples, certainty = [], 0.0
    for shift in range(0, stride, max(2, -(-stride // MOST_SAMPLES))):
        samples.append(_moments(a, read, (first + shift) % a.nnz))
        covariance, _, variance = np.mean(samples, axis=0)
        chance = 3**2 * variance / min(len(samples) * len(first), edges)
        if (certainty := max(0.0, 1 - chance / max(covariance**2, 1e-24))) > CERTAIN:
            break
    covariance, spread, _ = samples[0]
    if spread <= 1e-12:
        return 0.0, 0.0
    return float(np.clip(covariance / spread**0.5, -1, 1)), float(certainty)


def _moments(a: sp.csr_array, read: Reader, entries: np.ndarray) -> tuple[float, float, float]:
    """The two ends' covariance, the product of their variances, and the variance of one edge's."""
    ends = read(np.searchsorted(a.indptr, entries, "right") - 1), read(a.indices[entries])
    means = [end.mean(axis=0, dtype=np.float64) for end in ends]

    def covariance(i: int, j: int) -> float:
        return float((ends[i] * ends[j]).sum(dtype=np.float64) / len(entries) - means[i] @ means[j])

    products = (ends[0] * ends[1]).sum(axis=1) - ends[0] @ means[1] - ends[1] @ means[0]
    return covariance(0, 1), covariance(0, 0) * covariance(1, 1), float(products.var())


def pattern(x: FeatureMatrix, seed: int) -> float:
    """How far columns rise together, beyond what they do once each is shuffled: from 0 to 1.

    Negative correlations don't count, since the columns of any category have them.
    """
    x = x[sample_indices(x.shape[0], PATTERN_ROWS, seed)]
    x = to_dense(x[:, np.argsort(-(x * x).sum(axis=0), kind="stable")[:PATTERN_COLUMNS]])
    x = x[:, x.std(axis=0) > 1e-9]
    x = (x - x.mean(axis=0)) / x.std(axis=0)

    def strength(x: np.ndarray) -> float:
        """The sum of squared z-scores. By chance a pair of columns adds 1/2."""
        return float(np.square(np.triu(x.T @ x, 1).clip(0)).sum() / len(x))

    pairs = x.shape[1] * (x.shape[1] - 1) / 2
    chance = max(pairs / 2, strength(np.random.default_rng(seed).permuted(x, axis=0)))
    return max(0.0, 1 - (chance + 8 * chance**0.5 + 8) / max(strength(x), 1e-12))
