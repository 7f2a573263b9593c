"""The shape of a cloud of embeddings, measured without labels on a bounded sample."""

import numpy as np
from scipy.special import entr
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from sgrl_dgl.matrices import sample_indices

MAX_SAMPLE_ROWS = 2000
MAX_TSNE_WIDTH = 50  # Wider rows are reduced by PCA first.


def measure_spread(z: np.ndarray) -> dict[str, float]:
    """Return four measures of how far the rows spread. With u the unit rows and c their mean:

    centre_norm      |c|: 1 if all rows are alike
    centre_distance  mean |u_i - c|², the negated scattering loss
    uniformity       log mean exp(-2 |u_i - u_j|²): from 0 down to -4 (Wang and Isola, ICML 2020)
    effective_rank   exp of the entropy of the singular values of u - c (Roy and Vetterli, 2007)
    """
    u = normalize(z[sample_indices(len(z), MAX_SAMPLE_ROWS)].astype(np.float64))
    centre = u.mean(axis=0)
    return {
        "centre_norm": float(np.linalg.norm(centre)),
        "centre_distance": float(np.square(u - centre).sum(axis=1).mean()),
        "uniformity": _uniformity(u),
        "effective_rank": _effective_rank(u - centre),
    }


def _uniformity(u: np.ndarray) -> float:
    """Return log mean exp(-2 |u_i - u_j|²) over the pairs of different rows, or 0 for one row."""
    num_pairs = len(u) * (len(u) - 1)
    if not num_pairs:
        return 0.0
    squared_norms = np.square(u).sum(axis=1)
    kernel = np.exp(4 * (u @ u.T) - 2 * (squared_norms + squared_norms[:, None]))
    off_diagonal_sum = kernel.sum() - len(u)
    return float(np.log(off_diagonal_sum / num_pairs))


def _effective_rank(x: np.ndarray) -> float:
    """Return the exponential of the entropy of the singular values, or 0 if all of them are 0."""
    if len(x) <= x.shape[1]:  # The transpose has the same values, and a smaller Gram matrix.
        x = x.T
    singular_values = np.linalg.eigvalsh(x.T @ x).clip(0) ** 0.5
    singular_values = singular_values[singular_values > 1e-5]  # The rest is rounding.
    if not len(singular_values):
        return 0.0
    return float(np.exp(entr(singular_values / singular_values.sum()).sum()))


def tsne(z: np.ndarray) -> np.ndarray:
    """Return a t-SNE map of the unit rows, as [n, 2]. It is all 0 for very few or equal rows."""
    u = normalize(z)
    if len(u) < 4 or np.ptp(u, axis=0).max() < 1e-6:
        return np.zeros((len(u), 2))
    init = "pca"
    if u.shape[1] == 1:  # scikit-learn needs two columns, and a start by PCA two real axes.
        u = np.column_stack([u, u])
        init = "random"
    if min(u.shape) > MAX_TSNE_WIDTH:
        u = PCA(MAX_TSNE_WIDTH, random_state=0).fit_transform(u)
    perplexity = min(30, (len(u) - 1) / 3)
    # Few iterations and a coarse angle are enough for a picture.
    model = TSNE(perplexity=perplexity, init=init, max_iter=500, angle=0.8, random_state=0)
    return model.fit_transform(u)
