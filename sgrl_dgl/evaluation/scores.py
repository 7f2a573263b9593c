"""Node classification and clustering, under one fixed protocol."""

import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from sklearn.metrics import homogeneity_score, normalized_mutual_info_score
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from sgrl_dgl.data.convert import ids_of, labels_of
from sgrl_dgl.data.graph_data import Split
from sgrl_dgl.data.targets import CLASSES, NUMBERS, TAGS, as_targets, task_of
from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.evaluation.score_names import LABEL_SCORES, in_words
from sgrl_dgl.evaluation.splits import LabelSplits, split_labels
from sgrl_dgl.evaluation.targets import Guess, graded
from sgrl_dgl.matrices import FeatureMatrix, as_features
from sgrl_dgl.tasks.clusters import KMEANS_STARTS, clusters
from sgrl_dgl.tasks.probe import fit_probe, l2_normalised
from sgrl_dgl.tasks.regression import fit_regression

log = logging.getLogger(__name__)

Values = dict[str, list[float]]  # Each score, for each split.


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Means over the splits. One that the task lacks is None, and docs/scoring.md defines all."""

    accuracies: tuple[float, ...]  # One a split.
    macro_f1s: tuple[float, ...]
    nmi: float | None
    homogeneity: float | None
    protocol: str
    splits: list[Split] = field(compare=False, repr=False)
    values: Values = field(default_factory=dict, compare=False, repr=False)
    auc: float | None = None
    average_precision: float | None = None
    micro_f1: float | None = None
    micro_f1_told: float | None = None
    r2: float | None = None
    mae: float | None = None

    @property
    def accuracy(self) -> float | None:
        return float(np.mean(self.accuracies)) if self.accuracies else None

    @property
    def accuracy_std(self) -> float | None:
        return float(np.std(self.accuracies)) if self.accuracies else None

    @property
    def macro_f1(self) -> float | None:
        return float(np.mean(self.macro_f1s)) if self.macro_f1s else None

    def __str__(self) -> str:
        given = {name: [getattr(self, name)] for name in LABEL_SCORES}
        given |= {"accuracy": list(self.accuracies)} if self.accuracies else {}
        return f"{in_words({k: v for k, v in given.items() if v != [None]})} ({self.protocol})"


def evaluate(
    embeddings: Any,
    labels: Any,
    train_fraction: float | None = None,
    *,
    labels_per_class: int | None = None,
    splits: int | Sequence[Split] = 10,
    seed: int = 0,
    task: str | None = None,
) -> Scores:
    """Scores L2-normalised embeddings with a linear probe and, on classes, with k-means.

    `splits` is a number of random splits, each training on `train_fraction` of every class (0.1 by
    default) or on `labels_per_class` nodes of it; or a list of given ones. A label of None or NaN,
    or the class -1, leaves its node out. A Series of labels is joined by its index. `task` is
    "classification", "regression" or "multilabel".
    """
    z = as_features(embeddings, "embeddings")
    y = as_targets(labels_of(labels, ids_of(embeddings), z.shape[0], task), task)[0]
    if z.shape[0] != len(y):
        raise InputError(f"there are {z.shape[0]} embeddings, but {len(y)} labels")
    if task == NUMBERS and getattr(labels, "dtype", None) == np.intp and _count_from_0(labels):
        said = "the labels may be class numbers; if load_graph read them, give it the task too"
        warnings.warn(said, stacklevel=2)
    seed = check_integer("seed", seed, 0)
    chosen = split_labels(y, train_fraction, labels_per_class, splits, seed)
    found = score(z[chosen.nodes], chosen, seed)
    means: dict[str, Any] = {"nmi": None, "homogeneity": None}
    means |= {k: float(np.mean(v)) for k, v in found.items() if k in Scores.__annotations__}
    return Scores(
        accuracies=tuple(found.get("accuracy", ())),
        macro_f1s=tuple(found.get("macro_f1", ())),
        protocol=describe(chosen),
        splits=chosen.node_splits(),
        values=found,
        **means,
    )


def _count_from_0(labels: Any) -> bool:
    return bool(
        isinstance(labels, np.ndarray)
        and labels.min() in (-1, 0)
        and np.bincount(labels + 1)[1:].all()
    )


def describe(labels: LabelSplits) -> str:
    if labels.task == NUMBERS:
        return f"ridge regression on L2-normalised embeddings, {labels.description}"
    said = f"logistic regression on L2-normalised embeddings, {labels.description}"
    if labels.task == TAGS:
        return f"{said}, as is the threshold"
    classes = len(np.unique(labels.y))
    said += "; the rarer class is the positive one" * (classes == 2)
    return f"{said}; k-means with k = {classes}, best of {KMEANS_STARTS} starts"


def score(rows: FeatureMatrix, labels: LabelSplits, seed: int, title: str | None = None) -> Values:
    """`rows` are the embeddings of the scored nodes. With a `title`, a terminal shows a bar."""
    found = probed(rows := l2_normalised(rows), labels, title)
    return found | clustering(rows, labels.y, seed) if labels.task == CLASSES else found


def pooled(runs: list[Values]) -> dict[str, Any]:
    """Each score's mean and standard deviation, over all splits of all runs."""
    summary: dict[str, Any] = {}
    for name in (name for name in runs[0] if all(name in run for run in runs)):
        values = [value for run in runs for value in run[name]]
        summary |= {name: float(np.mean(values)), f"{name}_std": float(np.std(values))}
        summary[f"{name}_values"] = values
    return summary


def probed(rows: FeatureMatrix, labels: LabelSplits, title: str | None = None) -> Values:
    """`rows` are the unit rows of the scored nodes."""
    return over_splits(lambda split: probe_guess(rows, labels.y, split), labels, title)


def probe_guess(z: FeatureMatrix, y: np.ndarray, split: Split) -> Guess:
    if task_of(y) == NUMBERS:
        probe = fit_regression(z[split.train], y[split.train])
    else:
        held = None if split.validation is None else (z[split.validation], y[split.validation])
        probe = fit_probe(z[split.train], y[split.train], held)
    return Guess(probe.logits(z)[split.test], probe.classes, probe.threshold, probe.least)


def over_splits(guess: Callable[[Split], Guess], labels: LabelSplits, title: str | None) -> Values:
    """The products are too small for BLAS's threads to pay, so each thread takes whole splits."""
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        found = pool.map(lambda s: graded(guess(s), labels.y, s.test), labels.splits)
        hidden = not (title and log.isEnabledFor(logging.INFO) and sys.stdout.isatty())
        bar = tqdm(
            found, title, len(labels.splits), False, sys.stdout, disable=hidden, unit="split"
        )
        return by_name(list(bar))


def by_name(splits: list[dict[str, float]]) -> Values:
    """The scores that every split has."""
    names = [name for name in splits[0] if all(name in split for split in splits)]
    return {name: [split[name] for split in splits] for name in names}


def clustering(rows: FeatureMatrix, y: np.ndarray, seed: int) -> Values:
    found = clusters(rows, len(np.unique(y)), seed)
    metrics = {"nmi": normalized_mutual_info_score, "homogeneity": homogeneity_score}
    return {name: [float(metric(y, found))] for name, metric in metrics.items()}
