"""The control that uses the graph and no features: label propagation."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs, ops
from sgrl_dgl.data.graph_data import Split
from sgrl_dgl.data.targets import CLASSIFICATION, MULTILABEL
from sgrl_dgl.evaluation.metrics import SplitPredictions, score_predictions
from sgrl_dgl.evaluation.score_names import Values
from sgrl_dgl.evaluation.scores import collect_by_name
from sgrl_dgl.evaluation.splits import LabelSplits
from sgrl_dgl.tasks.probe import min_labels_of

ALPHA = 0.9
STEPS = 50
MAX_EDGES = 2_000_000  # It takes STEPS passes over the whole graph for each split.


def label_propagation(a: sp.csr_array, labels: LabelSplits) -> Values:
    """Return the scores of label propagation on the graph `a`, for each split."""
    split_scores = []
    for predictions, split in zip(predict_splits(a, labels), labels.splits, strict=True):
        split_scores.append(score_predictions(predictions, labels.y, split.test))
    return collect_by_name(split_scores)


def predict_splits(a: sp.csr_array, labels: LabelSplits) -> Iterator[SplitPredictions]:
    """Yield the predictions for each split's test nodes.

    It iterates F ← α S F + (1 - α) Y, with S = D^-1/2 A D^-1/2 (Zhou et al., NeurIPS 2003).
    """
    degrees = a.sum(axis=1)
    scale = np.where(degrees > 0, degrees, 1) ** -0.5
    alpha_s = ops.Adjacency(graphs.scale_rows_and_columns(a, ALPHA * scale, scale))
    for split in labels.splits:
        yield _predict(alpha_s, labels, split)


def _predict(alpha_s: ops.Adjacency, labels: LabelSplits, split: Split) -> SplitPredictions:
    """Give each test node the weighted mean of the labels that reach it, or else that of all."""
    train_y = labels.y[split.train]
    classes = None
    if labels.task == CLASSIFICATION:
        classes = np.unique(train_y)
        train_y = train_y[:, None] == classes
    # A last column of ones sums the weights that reach each node.
    sources = np.column_stack([train_y, np.ones(len(train_y))])

    seeds = torch.zeros(alpha_s.shape[0], sources.shape[1], dtype=torch.float64)
    seeds[labels.nodes[split.train]] = torch.from_numpy((1 - ALPHA) * sources)
    f = seeds
    for _ in range(STEPS):
        f = ops.propagate(alpha_s, f).add_(seeds)

    sums = f.numpy()[labels.nodes[split.test]]
    is_unreached = sums[:, -1] == 0
    sums[is_unreached] = sources.mean(axis=0)
    means = sums[:, :-1] / sums[:, -1:]
    if labels.task != MULTILABEL:
        return SplitPredictions(means, classes)
    # The test nodes get as many labels, on average, as the training nodes have.
    threshold = np.quantile(means, 1 - sources[:, :-1].mean())
    return SplitPredictions(means, None, threshold, min_labels_of(train_y))
