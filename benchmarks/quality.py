"""One score for vectors of a graph in graphs.py: `evaluate`'s probe, on a tenth of the labels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from sgrl_dgl.evaluation.splits import split_labels
from sgrl_dgl.tasks.probe import fit_probe, l2_normalise


def scores(z, y, kind, seed, splits=10):
    """In percent, for each split."""
    # Nodes of several labels are drawn without regard to them.
    strata = y if y.ndim == 1 else np.where(y.any(axis=1), np.arange(len(y)) % 2, -1)
    labels = split_labels(strata, 0.1, None, splits, seed)
    rows, y = l2_normalise(z[labels.nodes]), y[labels.nodes]

    def one(split):
        logits = fit_probe(rows[split.train], y[split.train]).logits(rows)[split.test]
        known = np.unique(y[split.train])
        return round(100 * float(_graded(logits, y[split.test], known, kind)), 3)

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(one, labels.splits))


def _graded(logits, y, classes, kind):
    if kind == "accuracy":
        return np.mean(classes[logits.argmax(axis=1)] == y)
    if kind == "AUC":
        return roc_auc_score(y, logits[:, 1])
    # Micro-F1 as since DeepWalk: a node is given as many labels as it has.
    chosen = (-logits).argsort(axis=1).argsort(axis=1) < y.sum(axis=1, keepdims=True)
    return (chosen & (y > 0)).sum() / y.sum()
