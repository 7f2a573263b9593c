"""The shape of a cloud of embeddings, measured without labels on a bounded sample."""

import numpy as np
from scipy.special import entr
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from sgrl_dgl.matrices import sample_indices

MOST_ROWS, MAPPED_AXES = 2000, 50


def spread(z: np.ndarray) -> dict[str, float]:
    """With u the unit rows and c their mean:

    centre_norm      |c|: 1 if all rows are alike
    centre_distance  mean |u_i - c|², the negated scattering loss
    uniformity       log mean exp(-2 |u_i - u_j|²): from 0 down to -4 (Wang and Isola, ICML 2020)
    effective_rank   exp of the entropy of the singular values of u - c (Roy and Vetterli, 2007)
    """
    u = normalize(z[sample_indices(len(z), MOST_ROWS)].astype(np.float64))
    centre = u.mean(axis=0)
    narrow = u - centre if len(u) > u.shape[1] else (u - centre).T
    singular = np.linalg.eigvalsh(narrow.T @ narrow).clip(0) ** 0.5
    singular = singular[singular > 1e-5]  # The rest is rounding.
    lengths = np.square(u).sum(axis=1)
    kernel = np.exp(4 * (u @ u.T) - 2 * (lengths + lengths[:, None]))
    rank = np.exp(entr(singular / singular.sum()).sum())
    pairs = len(u) * (len(u) - 1)
    return {
        "centre_norm": float(np.linalg.norm(centre)),
        "centre_distance": float(np.square(u - centre).sum(axis=1).mean()),
        "uniformity": float(np.log((kernel.sum() - len(u)) / pairs)) if pairs else 0.0,
        "effective_rank": float(rank) if len(singular) else 0.0,
    }


def tsne(z: np.ndarray) -> np.ndarray:
    """[n, 2]: a map of the unit rows."""
    u = normalize(z)
    if len(u) < 4 or np.ptp(u, axis=0).max() < 1e-6:
        return np.zeros((len(u), 2))
    start = "pca" if u.shape[1] > 1 else "random"
    u = u if u.shape[1] > 1 else np.column_stack([u, u])
    u = PCA(MAPPED_AXES, random_state=0).fit_transform(u) if min(u.shape) > MAPPED_AXES else u
    coarse = {"max_iter": 500, "angle": 0.8}  # Enough for a picture.
    return TSNE(
        perplexity=min(30, (len(u) - 1) / 3), init=start, random_state=0, **coarse
    ).fit_transform(u)
