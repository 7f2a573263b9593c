"""What features show, without labels, of being more than noise.

Each measure is the share of a signal that chance can't explain. It runs smoothly from 0 to 1, so
no decision flips on noise.
"""

import math
from typing import NamedTuple

import numpy as np

from sgrl_dgl.features.host_graph import FeatureReader, HostGraph
from sgrl_dgl.matrices import AdjacencyRows, FeatureMatrix, sample_indices, to_dense

EDGES_PER_SAMPLE = 20_000
MAX_EDGE_SAMPLES = 16
STANDARD_ERRORS = 3  # A covariance within so many of 0 counts as chance.
CERTAIN_ENOUGH = 0.95

MAX_CORRELATED_ROWS = 4096
MAX_CORRELATED_COLUMNS = 256


class _EdgeMoments(NamedTuple):
    covariance: float  # Of the features at the two ends, summed over the columns.
    variance_product: float  # Of the two ends' total variances.
    per_edge_variance: float  # Of one edge's term in the covariance.


def edge_correlation(graph: HostGraph, read: FeatureReader) -> tuple[float, float]:
    """Return the correlation of the features at the two ends of an edge, and its certainty.

    The certainty is the share of the squared covariance that is beyond chance. Both come from a
    bounded sample. While the certainty is low, and there are edges to spare, more are sampled.
    """
    num_entries = graph.adjacency.nnz  # Each edge is stored twice.
    if num_entries == 0:
        return 0.0, 1.0
    sample_size = min(num_entries, EDGES_PER_SAMPLE)
    entries = np.linspace(0, num_entries - 1, sample_size).astype(np.int64)
    stride = num_entries // sample_size
    samples = []
    certainty = 0.0
    for shift in range(0, stride, max(2, math.ceil(stride / MAX_EDGE_SAMPLES))):
        samples.append(_edge_moments(graph.adjacency, read, (entries + shift) % num_entries))
        mean = _EdgeMoments(*np.mean(samples, axis=0))
        num_sampled = min(len(samples) * sample_size, num_entries // 2)
        by_chance = STANDARD_ERRORS**2 * mean.per_edge_variance / num_sampled
        certainty = max(0.0, 1 - by_chance / max(mean.covariance**2, 1e-24))
        if graph.any(certainty > CERTAIN_ENOUGH):
            break

    first = samples[0]
    if first.variance_product <= 1e-12:
        return 0.0, 0.0
    correlation = np.clip(first.covariance / first.variance_product**0.5, -1, 1)
    return float(correlation), float(certainty)


def _edge_moments(
    adjacency: AdjacencyRows, read: FeatureReader, entries: np.ndarray
) -> _EdgeMoments:
    sources = read(np.searchsorted(adjacency.indptr, entries, "right") - 1)
    targets = read(adjacency.indices[entries])
    source_mean = sources.mean(axis=0, dtype=np.float64)
    target_mean = targets.mean(axis=0, dtype=np.float64)

    def mean_product(first: FeatureMatrix, second: FeatureMatrix) -> float:
        return (first * second).sum(dtype=np.float64) / len(entries)

    covariance = mean_product(sources, targets) - source_mean @ target_mean
    source_variance = mean_product(sources, sources) - source_mean @ source_mean
    target_variance = mean_product(targets, targets) - target_mean @ target_mean
    terms = (sources * targets).sum(axis=1) - sources @ target_mean - targets @ source_mean
    variance_product = source_variance * target_variance
    return _EdgeMoments(float(covariance), float(variance_product), float(terms.var()))


def column_correlation(features: FeatureMatrix, seed: int) -> float:
    """Return how far columns rise together, beyond what they do once each is shuffled: 0 to 1.

    Negative correlations don't count, since the one-hot columns of any category have them.
    """
    rows = features[sample_indices(features.shape[0], MAX_CORRELATED_ROWS, seed)]
    largest_first = np.argsort(-(rows * rows).sum(axis=0), kind="stable")
    x = to_dense(rows[:, largest_first[:MAX_CORRELATED_COLUMNS]])
    x = x[:, x.std(axis=0) > 1e-9]
    x = (x - x.mean(axis=0)) / x.std(axis=0)

    num_pairs = x.shape[1] * (x.shape[1] - 1) / 2
    shuffled = np.random.default_rng(seed).permuted(x, axis=0)
    by_chance = max(num_pairs / 2, _positive_correlations(shuffled))  # A pair adds 1/2 on average.
    with_margin = by_chance + 8 * by_chance**0.5 + 8
    return max(0.0, 1 - with_margin / max(_positive_correlations(x), 1e-12))


def _positive_correlations(standardised: np.ndarray) -> float:
    """Return the sum of the squared z-scores of the positive correlations between columns."""
    products = np.triu(standardised.T @ standardised, 1)
    return float(np.square(products.clip(0)).sum() / len(standardised))
