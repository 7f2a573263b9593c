"""What a user might pick instead of us. Each maps A, features or None, and a seed to vectors."""

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from sgrl_dgl.matrices import to_dense


def raw_rows(x):
    """As our own controls weigh them. A dense matrix of one scale needs nothing, not even torch."""
    if isinstance(x, np.ndarray) and x.std(axis=0).max() < 1.5 * x.std(axis=0).min():
        return x
    from sgrl_dgl.evaluation import controls

    return controls.balanced_features(x)


def _mean(a):
    return normalize(a, "l1").astype(np.float32)


def _reduced(x, rank, seed):
    x = to_dense(raw_rows(x)).astype(np.float32)
    if rank is None or x.shape[1] <= rank:
        return x
    return PCA(rank, svd_solver="randomized", random_state=seed).fit_transform(x)


def averaged(a, x, seed, hops, rank):
    """A node's features beside their means over one hop, two hops and so on."""
    parts, mean = [_reduced(x, rank, seed)], _mean(a)
    for _ in range(hops):
        parts.append(mean @ parts[-1])
    return np.hstack([normalize(part) for part in parts])


def fastrp(a, x, seed, weights, width=768, strength=0.0):
    """Chen et al., CIKM 2019. As in Neo4j's, half of the columns project any features."""
    rng, mean = np.random.default_rng(seed), _mean(a)

    def sparse_noise(rows, columns):
        return np.float32([1, -1, 0, 0, 0, 0])[rng.integers(6, size=(rows, columns), dtype=np.int8)]

    h = sparse_noise(a.shape[0], width if x is None else width // 2)
    h *= a.sum(axis=1).clip(1)[:, None] ** strength
    if x is not None:
        projected = raw_rows(x) @ sparse_noise(x.shape[1], width // 2)
        h = np.hstack([normalize(h), normalize(projected)]).astype(np.float32)
    z = weights[0] * normalize(h)
    for weight in weights[1:]:
        h = normalize(mean @ h, copy=False)
        z += weight * h
    return z


def cleora(a, x, seed, steps, whiten, width=256):
    """pycleora. It starts from any features, and leaves a node without edges at its start."""
    import pycleora

    edges = sp.triu(a, format="coo")
    lines = map("{} {}".format, edges.row.tolist(), edges.col.tolist())
    graph = pycleora.SparseMatrix.from_iterator(lines, "complex::reflexive::node")
    nodes = np.array(graph.entity_ids, int)
    z = np.zeros((a.shape[0], width), np.float32)
    if x is not None:
        z = normalize(_reduced(x, width, seed))
    start = {} if x is None else {"initial_embeddings": z[nodes]}
    z[nodes] = pycleora.embed(graph, z.shape[1], steps, seed=seed, whiten=whiten, **start)
    return z


# Each with the settings to choose from.
PEERS = {
    "averaged features": (
        averaged,
        [{"hops": 1, "rank": None}, {"hops": 2, "rank": None}, {"hops": 2, "rank": 256}],
    ),
    "FastRP": (
        fastrp,
        [
            {"weights": (1, 1, 1)},
            {"weights": (0, 1, 1, 1)},
            {"weights": (0, 0, 1, 4), "strength": -0.5},
            {"weights": (0, 0, 0, 1, 1, 1)},
        ],
    ),
    "pycleora": (
        cleora,
        [
            {"steps": 2, "whiten": False},
            {"steps": 8, "whiten": False},
            {"steps": 40, "whiten": False},
            {"steps": 8, "whiten": True},
        ],
    ),
}
