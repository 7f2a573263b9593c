"""Communities beside Louvain's: by modularity and, where there are classes, by NMI."""

import logging
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import normalized_mutual_info_score

from sgrl_dgl.data.targets import CLASSES, task_of
from sgrl_dgl.tasks.communities import links_between, modularity

log = logging.getLogger(__name__)

MOST_LOUVAIN_EDGES = 500_000  # NetworkX's takes about half a minute for these.


def community_scores(
    a: sp.csr_array, groups: np.ndarray, y: np.ndarray | None, asked: int | str, seed: int
) -> dict[str, Any]:
    found, said = {"trained": groups}, "k-means on L2-normalised embeddings, joined by modularity"
    y = y if y is not None and task_of(y) == CLASSES and (y >= 0).any() else None
    if y is not None and a.nnz // 2 > MOST_LOUVAIN_EDGES:
        log.info("Louvain is left out above %s edges", f"{MOST_LOUVAIN_EDGES:,}")
    elif y is not None:
        found["louvain"] = louvain(a[:], seed)
        said += "; Louvain at resolution 1; NMI over the labelled nodes"

    def scores(of: np.ndarray) -> dict[str, Any]:
        sizes = sorted(np.bincount(of).tolist(), reverse=True)
        nmi = (
            {} if y is None else {"nmi": float(normalized_mutual_info_score(y[y >= 0], of[y >= 0]))}
        )
        return {"sizes": sizes, "modularity": modularity(links_between(a, of)), **nmi}

    return {"asked": asked, "protocol": said} | {name: scores(of) for name, of in found.items()}


def louvain(a: sp.csr_array, seed: int) -> np.ndarray:
    """Blondel et al., 2008."""
    import networkx as nx

    found = nx.community.louvain_communities(nx.from_scipy_sparse_array(a), seed=seed)
    groups = np.empty(a.shape[0], int)
    for number, members in enumerate(found):
        groups[list(members)] = number
    return groups
