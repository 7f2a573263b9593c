"""Scores communities by modularity and, where there are classes, by NMI beside Louvain's."""

import logging

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import normalized_mutual_info_score

from sgrl_dgl.data.targets import CLASSIFICATION, task_of
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.tasks.communities import modularity, modularity_of, weights_between

log = logging.getLogger(__name__)

MAX_LOUVAIN_EDGES = 500_000  # NetworkX's takes about half a minute for these.


def community_scores(
    graph: HostGraph,
    communities: np.ndarray,
    labels: np.ndarray | None,
    count: int | str,
    seed: int,
) -> dict[str, object]:
    """Return the entry "clusters" of metrics.json. `count` is what the user asked for."""
    classes = None
    if labels is not None and task_of(labels) == CLASSIFICATION and (labels >= 0).any():
        classes = labels
    weights = weights_between(graph, communities, communities.max() + 1)
    protocol = "k-means on L2-normalised embeddings, joined by modularity"
    scores = {"trained": _scores(communities, modularity(weights), classes)}

    if classes is not None and graph.adjacency.nnz // 2 > MAX_LOUVAIN_EDGES:
        log.info("Louvain is left out above %s edges", f"{MAX_LOUVAIN_EDGES:,}")
    elif classes is not None:
        adjacency = graph.gather(graph.local_adjacency)

        def score_louvain() -> dict[str, object]:
            groups = louvain(adjacency, seed)
            return _scores(groups, modularity_of(adjacency, groups), classes)

        scores["louvain"] = graph.on_main(score_louvain)
        protocol += "; Louvain at resolution 1; NMI over the labelled nodes"
    return {"asked": count, "protocol": protocol, **scores}


def louvain(adjacency: sp.csr_array, seed: int) -> np.ndarray:
    """Return each node's community by the method of Blondel et al., 2008."""
    import networkx as nx  # It is slow to import.

    communities = nx.community.louvain_communities(nx.from_scipy_sparse_array(adjacency), seed=seed)
    groups = np.empty(adjacency.shape[0], int)
    for number, members in enumerate(communities):
        groups[list(members)] = number
    return groups


def _scores(
    groups: np.ndarray, their_modularity: float, classes: np.ndarray | None
) -> dict[str, object]:
    sizes = sorted(np.bincount(groups).tolist(), reverse=True)
    scores: dict[str, object] = {"sizes": sizes, "modularity": their_modularity}
    if classes is not None:
        is_known = classes >= 0
        scores["nmi"] = float(normalized_mutual_info_score(classes[is_known], groups[is_known]))
    return scores
