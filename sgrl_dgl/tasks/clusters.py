"""k-means, searched for in a few dimensions and finished in all."""

import numpy as np
from sklearn.cluster import KMeans

from sgrl_dgl.matrices import FeatureMatrix, sample_indices

KMEANS_STARTS, LEAST_AXES, AXES_PER_CLUSTER = 5, 64, 4


def clusters(rows: FeatureMatrix, count: int, seed: int) -> np.ndarray:
    """The centres of k clusters span k - 1 dimensions, which lie near the leading axes."""
    search, rank = (
        KMeans(count, n_init=KMEANS_STARTS, random_state=seed % 2**32),
        max(LEAST_AXES, AXES_PER_CLUSTER * count),
    )
    if not isinstance(rows, np.ndarray) or 2 * rank > rows.shape[1] or len(rows) < rows.shape[1]:
        return search.fit_predict(rows)
    some = rows[sample_indices(len(rows), 8192)]
    some -= (centre := some.mean(axis=0))
    axes = np.linalg.eigh(some.T @ some)[1][:, -rank:]
    start = search.fit(rows @ axes - centre @ axes).cluster_centers_ @ axes.T + centre
    return KMeans(count, init=start, n_init=1).fit_predict(rows)
