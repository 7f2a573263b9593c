"""Which labelled nodes train the probe, and which test it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from sgrl_dgl.data.graph_data import GraphData, Split
from sgrl_dgl.data.targets import CLASSES, NUMBERS, as_targets, is_known, task_of
from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.messages import arg
from sgrl_dgl.tasks.probe import FOLDS

MOST_SPLITS = 1000
MOST_SCORED = 50_000  # More labelled nodes than this are sampled.


@dataclass(frozen=True, eq=False)
class LabelSplits:
    nodes: np.ndarray  # Those that are scored, in order.
    y: np.ndarray  # Their labels, in a form of data/targets.py.
    splits: list[Split]  # As positions in `nodes`.
    description: str

    @property
    def task(self) -> str:
        return task_of(self.y)

    def node_splits(self) -> list[Split]:
        return [Split(*(self.nodes[p] for p in split if p is not None)) for split in self.splits]


@dataclass(frozen=True)
class SplitProtocol:
    """With no value given, a data set that has its own splits is scored on those."""

    train_fraction: float | None = None
    splits: int | None = None
    labels_per_class: int | None = None

    def takes_own(self, data: GraphData) -> bool:
        return bool(data.splits) and self == SplitProtocol()

    def split(self, data: GraphData, seed: int) -> LabelSplits:
        count = 10 if self.splits is None else self.splits
        splits = data.splits if data.splits and self.takes_own(data) else count
        y = as_targets(data.labels, data.task)[0]
        return split_labels(y, self.train_fraction, self.labels_per_class, splits, seed)


def split_labels(
    y: np.ndarray,
    train_fraction: float | None,
    labels_per_class: int | None,
    splits: int | Sequence[Split],
    seed: int,
) -> LabelSplits:
    """Raises if the labels can't be scored."""
    nodes = labelled = np.flatnonzero(is_known(y))
    rng = np.random.default_rng([seed, len(y)])
    sampled = len(labelled) > MOST_SCORED
    if isinstance(splits, Sequence):
        if train_fraction is not None or labels_per_class is not None:
            raise InputError("given splits leave no room for train_fraction or labels_per_class")
        if not splits:
            raise InputError("the list of splits is empty")
        given = [_checked(Split(*split), y) for split in splits]
        how = f"{len(given)} given split{'s' * (len(given) > 1)}"
        if sampled:
            rank = rng.permutation(len(y))  # One order, so that the splits' samples overlap.
            given = [[p[np.argsort(rank[p])[:MOST_SCORED]] for p in parts] for parts in given]
            nodes = np.unique(np.concatenate([p for parts in given for p in parts]))
            how += f" with at most {MOST_SCORED:,} nodes a part"
        # In order, as drawn ones are, since the folds follow it.
        chosen = [Split(*(np.searchsorted(nodes, np.sort(p)) for p in parts)) for parts in given]
    else:
        pool = f"{len(labelled):,} labels"
        if sampled:
            nodes = np.sort(rng.choice(labelled, MOST_SCORED, replace=False))
            pool = f"a sample of {MOST_SCORED:,} of the {pool}"
        if labels_per_class is None:
            train_fraction = 0.1 if train_fraction is None else train_fraction
            chosen = random_splits(y[nodes], train_fraction, splits, seed)
            how = f"{100 * train_fraction:g}% of {pool}"
        elif task_of(y) != CLASSES:
            raise InputError(
                f"{arg('labels_per_class')} is for classes; use {arg('train_fraction')}"
            )
        elif train_fraction is None:
            each = check_integer("labels_per_class", labels_per_class, 1)
            chosen = _stratified(y[nodes], np.array(each), splits, seed)
            how = f"{each} a class of {pool}"
        else:
            raise InputError("give train_fraction or labels_per_class, not both")
        how += f" for training, {splits} {'stratified ' * (task_of(y) == CLASSES)}random splits"
    if task_of(y) == NUMBERS:
        how += ", the penalty chosen within the training nodes"
    elif chosen[0].validation is None:
        how += f", C chosen by {FOLDS}-fold validation within the training nodes"
    else:
        how += ", C chosen on the validation nodes"
    return LabelSplits(nodes, y[nodes], chosen, how)


def random_splits(y: np.ndarray, train_fraction: float, count: int, seed: int) -> list[Split]:
    """Each trains on `train_fraction` of every class, and on at least one node of it."""
    if not isinstance(train_fraction, Real) or not 0 < train_fraction < 1:
        raise InputError(f"{arg('train_fraction', train_fraction)} must lie between 0 and 1")
    if task_of(y) != CLASSES:
        return _unstratified(y, round(train_fraction * len(y)), count, seed)
    return _stratified(y, np.round(train_fraction * np.bincount(y[y >= 0])), count, seed)


def _unstratified(y: np.ndarray, wanted: int, count: int, seed: int) -> list[Split]:
    """Of labels that are all known."""
    if len(y) < 2 * FOLDS or (y == y[0]).all():
        raise InputError(f"scoring needs {2 * FOLDS} labels or more, which are not all the same")
    rng, size = np.random.default_rng(seed), min(max(wanted, FOLDS), len(y) - 2)
    orders = (
        rng.permutation(len(y)) for _ in range(check_integer("splits", count, 1, MOST_SPLITS))
    )
    return [Split(np.sort(order[:size]), np.sort(order[size:])) for order in orders]


def _stratified(y: np.ndarray, wanted: np.ndarray, count: int, seed: int) -> list[Split]:
    """A class of two nodes or more keeps at least one for testing."""
    count = check_integer("splits", count, 1, MOST_SPLITS)
    labelled = np.flatnonzero(y >= 0)
    sizes = np.bincount(y[labelled])
    if np.count_nonzero(sizes) < 2:
        raise InputError(f"scoring needs two classes or more, got {np.count_nonzero(sizes)}")
    quotas = np.maximum(1, np.minimum(wanted, sizes - 1))
    if sizes.max() < 2:
        raise InputError("every label occurs just once, so no node is left to test on")

    rng = np.random.default_rng(seed)
    splits = []
    for _ in range(count):
        nodes = rng.permutation(labelled)
        nodes = nodes[np.argsort(y[nodes], kind="stable")]
        rank_in_class = np.arange(len(nodes)) - (sizes.cumsum() - sizes)[y[nodes]]
        trains = rank_in_class < quotas[y[nodes]]
        splits.append(Split(np.sort(nodes[trains]), np.sort(nodes[~trains])))
    return splits


def _checked(split: Split, y: np.ndarray) -> list[np.ndarray]:
    parts = [np.asarray(part) for part in split if part is not None]
    parts = [np.flatnonzero(p) if p.dtype == bool and len(p) == len(y) else p for p in parts]
    nodes = np.concatenate(parts)
    if nodes.dtype.kind not in "iu" or not all(map(len, parts)):
        raise InputError("each part of a split must be node numbers or a mask, and not empty")
    if nodes.min() < 0 or nodes.max() >= len(y) or not is_known(y[nodes]).all():
        raise InputError("a split names nodes that don't exist or have no label")
    if len(np.unique(nodes)) < len(nodes):
        raise InputError("a split uses a node twice; its parts must not overlap")
    if (y[parts[0]] == y[parts[0][0]]).all():
        raise InputError("a split trains on a single class; it needs two or more")
    return parts
