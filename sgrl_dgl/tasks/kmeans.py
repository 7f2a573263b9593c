"""k-means, searched for in a few dimensions and finished in all."""

import numpy as np
import scipy.linalg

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
    if not isinstance(rows, np.ndarray):
        # scikit-learn's k-means++ would convert float32 anew for each centre that it tries.
        return kmeans.fit_predict(rows.astype(np.float64))
    if 2 * num_axes > width or num_rows < width:
        return kmeans.fit_predict(rows)

    sample = rows[sample_indices(num_rows, MAX_PCA_ROWS)]
    mean = sample.mean(axis=0)
    sample -= mean
    _, axes = scipy.linalg.eigh(sample.T @ sample, subset_by_index=(width - num_axes, width - 1))
    kmeans.fit((rows @ axes - mean @ axes).astype(np.float64))
    centres = kmeans.cluster_centers_ @ axes.T + mean
    return KMeans(count, init=centres, n_init=1).fit_predict(rows)
