"""The control that uses the graph and no features: label propagation."""

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs, ops
from sgrl_dgl.data.targets import CLASSES, NUMBERS
from sgrl_dgl.evaluation.scores import Values, by_name
from sgrl_dgl.evaluation.splits import LabelSplits
from sgrl_dgl.evaluation.targets import Guess, graded

ALPHA, STEPS = 0.9, 50
MOST_EDGES = 2_000_000  # It takes STEPS passes over the whole graph for each split.


def label_propagation(a: sp.csr_array, labels: LabelSplits) -> Values:
    """F ← α S F + (1 - α) Y, with S = D^-1/2 A D^-1/2 (Zhou et al., NeurIPS 2003).

    A node gets the mean of the labels that reach it, or else that of all.
    """
    degrees = a.sum(axis=1)
    scale = np.where(degrees > 0, degrees, 1) ** -0.5
    spread = ops.Adjacency(graphs.scaled(a, ALPHA * scale, scale))
    found = []
    for split in labels.splits:
        known, classes = labels.y[split.train], None
        if labels.task == CLASSES:
            known = known[:, None] == (classes := np.unique(known))
        known = np.column_stack([known, np.ones(len(known))])  # The last sums the weights.
        f = seeds = torch.zeros(a.shape[0], known.shape[1], dtype=torch.float64)
        seeds[labels.nodes[split.train]] = torch.from_numpy((1 - ALPHA) * known)
        for _ in range(STEPS):
            f = ops.propagate(spread, f).add_(seeds)
        mass = f.numpy()[labels.nodes[split.test]]
        mass[mass[:, -1] == 0] = known.mean(axis=0)
        guess = Guess(mass[:, :-1] / mass[:, -1:], classes)
        if labels.task not in (CLASSES, NUMBERS):  # As many labels as the training nodes have.
            threshold = np.quantile(guess.logits, 1 - known[:, :-1].mean())
            guess = Guess(guess.logits, None, threshold, int(known[:, :-1].any(axis=1).all()))
        found.append(graded(guess, labels.y, split.test))
    return by_name(found)
