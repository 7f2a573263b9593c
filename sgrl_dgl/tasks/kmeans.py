"""k-means, searched for in a few dimensions and finished in all."""

import numpy as np

from sgrl_dgl.matrices import FeatureMatrix, sample_indices

KMEANS_STARTS = 5
MIN_AXES = 64
AXES_PER_CLUSTER = 4
MAX_PCA_ROWS = 8192


def kmeans(rows: FeatureMatrix, count: int, seed: int) -> np.ndarray:
    """Return each row's cluster, of `count` that k-means finds.

    The centres of k clusters span k - 1 dimensions, which lie near the leading principal axes. So
    for wide rows the several starts run on those axes, and only the best is refined in full.
    """
    from sklearn.cluster import KMeans  # Slow to import.

    kmeans = KMeans(count, n_init=KMEANS_STARTS, random_state=seed % 2**32)
    num_axes = max(MIN_AXES, AXES_PER_CLUSTER * count)
    num_rows, width = rows.shape
    if not isinstance(rows, np.ndarray) or 2 * num_axes > width or num_rows < width:
        return kmeans.fit_predict(rows)

    sample = rows[sample_indices(num_rows, MAX_PCA_ROWS)]
    mean = sample.mean(axis=0)
    sample -= mean
    _, eigenvectors = np.linalg.eigh(sample.T @ sample)
    axes = eigenvectors[:, -num_axes:]
    kmeans.fit(rows @ axes - mean @ axes)
    centres = kmeans.cluster_centers_ @ axes.T + mean
    return KMeans(count, init=centres, n_init=1).fit_predict(rows)
