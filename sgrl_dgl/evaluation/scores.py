"""Node classification and clustering, under one fixed protocol."""

import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from sklearn.metrics import f1_score, homogeneity_score, normalized_mutual_info_score
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from sgrl_dgl.data.convert import ids_of, labels_of
from sgrl_dgl.data.graph_data import Split, class_numbers
from sgrl_dgl.errors import InputError, whole_number
from sgrl_dgl.evaluation.splits import Splitting, split_labels
from sgrl_dgl.inference.clusters import KMEANS_STARTS, clusters
from sgrl_dgl.inference.probe import l2_normalised, probe_predictions
from sgrl_dgl.matrices import FeatureMatrix, as_features

log = logging.getLogger(__name__)

Values = dict[str, list[float]]  # Each score, for each split.


@dataclass(frozen=True, kw_only=True)
class Scores:
    """All scores lie between 0 and 1."""

    accuracies: tuple[float, ...]  # One a split.
    macro_f1s: tuple[float, ...]
    nmi: float
    homogeneity: float
    protocol: str
    splits: list[Split] = field(compare=False, repr=False)

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.accuracies))

    @property
    def accuracy_std(self) -> float:
        return float(np.std(self.accuracies))

    @property
    def macro_f1(self) -> float:
        return float(np.mean(self.macro_f1s))

    def __str__(self) -> str:
        return (
            f"accuracy {100 * self.accuracy:.2f} ± {100 * self.accuracy_std:.2f} %, "
            f"macro-F1 {100 * self.macro_f1:.2f} %, "
            f"NMI {self.nmi:.4f}, homogeneity {self.homogeneity:.4f} ({self.protocol})"
        )


def evaluate(
    embeddings: Any,
    labels: Any,
    train_fraction: float | None = None,
    *,
    labels_per_class: int | None = None,
    splits: int | Sequence[Split] = 10,
    seed: int = 0,
) -> Scores:
    """Scores L2-normalised embeddings with a logistic-regression probe and with k-means.

    `splits` is a number of random splits, each training on `train_fraction` of every class (0.1 by
    default) or on `labels_per_class` nodes of it; or a list of given ones. A label of None, NaN or
    -1 leaves its node out. A Series of labels is joined by its index.
    """
    z = as_features(embeddings, "embeddings")
    y = class_numbers(labels_of(labels, ids_of(embeddings), z.shape[0]))[0]
    if z.shape[0] != len(y):
        raise InputError(f"there are {z.shape[0]} embeddings, but {len(y)} labels")
    seed = whole_number("seed", seed, 0)
    chosen = split_labels(y, train_fraction, labels_per_class, splits, seed)
    found = score(z[chosen.nodes], chosen, seed)
    return Scores(
        accuracies=tuple(found["accuracy"]),
        macro_f1s=tuple(found["macro_f1"]),
        nmi=found["nmi"][0],
        homogeneity=found["homogeneity"][0],
        protocol=describe(chosen),
        splits=chosen.node_splits(),
    )


def describe(labels: Splitting) -> str:
    return (
        f"logistic regression on L2-normalised embeddings, {labels.description}; "
        f"k-means with k = {len(np.unique(labels.y))}, best of {KMEANS_STARTS} starts"
    )


def score(rows: FeatureMatrix, labels: Splitting, seed: int, title: str | None = None) -> Values:
    """`rows` are the embeddings of the scored nodes. With a `title`, a terminal shows a bar."""
    rows = l2_normalised(rows)
    return classification(rows, labels, title) | clustering(rows, labels.y, seed)


def pooled(runs: list[Values]) -> dict[str, Any]:
    """Each score's mean and standard deviation, over all splits of all runs."""
    summary: dict[str, Any] = {}
    for name in runs[0]:
        values = [value for run in runs for value in run[name]]
        summary |= {name: float(np.mean(values)), f"{name}_std": float(np.std(values))}
        summary[f"{name}_values"] = values
    return summary


def classification(rows: FeatureMatrix, labels: Splitting, title: str | None = None) -> Values:
    """`rows` are the unit rows of the scored nodes."""
    # The products are too small for BLAS's threads to pay, so each thread takes whole splits.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        predictions = pool.map(lambda s: probe_predictions(rows, labels.y, s), labels.splits)
        hidden = not (title and log.isEnabledFor(logging.INFO) and sys.stdout.isatty())
        bar = tqdm(
            predictions, title, len(labels.splits), False, sys.stdout, disable=hidden, unit="split"
        )
        return graded(list(bar), labels)


def graded(predictions: list[np.ndarray], labels: Splitting) -> Values:
    """The scores of each split. Macro-F1 is over the classes that its test nodes have."""
    pairs = [(labels.y[s.test], p) for s, p in zip(labels.splits, predictions, strict=True)]
    return {
        "accuracy": [float(np.mean(y == p)) for y, p in pairs],
        "macro_f1": [float(f1_score(y, p, labels=np.unique(y), average="macro")) for y, p in pairs],
    }


def clustering(rows: FeatureMatrix, y: np.ndarray, seed: int) -> Values:
    found = clusters(rows, len(np.unique(y)), seed)
    metrics = {"nmi": normalized_mutual_info_score, "homogeneity": homogeneity_score}
    return {name: [float(metric(y, found))] for name, metric in metrics.items()}
