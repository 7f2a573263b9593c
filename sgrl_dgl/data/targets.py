"""What is to be predicted. Each task has one form, by which it can be told:

classification   [N] class numbers, -1 where unknown
regression       [N] floats, NaN where unknown
multilabel       [N, labels] of 0 and 1, with a row of -1 where unknown
"""

import itertools
import re
import unicodedata
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl import memory
from sgrl_dgl.errors import InputError, check_choice
from sgrl_dgl.features.columns import items_of
from sgrl_dgl.io.numbers import is_missing, parsed
from sgrl_dgl.matrices import from_torch
from sgrl_dgl.messages import arg

TASKS = CLASSES, NUMBERS, TAGS = "classification", "regression", "multilabel"
MOST_NUMBERED_CLASSES = 20  # More whole numbers than this, if mostly distinct, are quantities.
_NO_CLASS = re.compile(r"(?i)(#?n/a)?")


def task_of(y: np.ndarray) -> str:
    return TAGS if y.ndim == 2 else NUMBERS if y.dtype.kind == "f" else CLASSES


def is_known(y: np.ndarray) -> np.ndarray:
    return ~np.isnan(y) if task_of(y) == NUMBERS else (y if y.ndim == 1 else y[:, 0]) >= 0


def as_targets(labels: Any, task: str | None) -> tuple[np.ndarray, list[Any]]:
    """Labels in their task's form, and what its class numbers or columns stand for."""
    if labels is None:
        raise InputError("there are no labels")
    labels = from_torch(labels)
    check_choice("task", CLASSES if task is None else task, TASKS)
    if task == TAGS:
        return _tags(labels)
    if sp.issparse(labels) or (values := np.asarray(labels, object)).ndim != 1:
        raise InputError(
            f"labels must have one entry a node, got shape {list(np.shape(labels))}; "
            f"for several, set {arg('task', TAGS)}"
        )
    if task == NUMBERS:
        return _numbers(values), []
    y, names = _classes(labels if isinstance(labels, np.ndarray) else values)
    if task is None and are_quantities(names, np.sum(y >= 0)):
        raise InputError(
            f"the labels are numbers, and {len(names):,} of {np.sum(y >= 0):,} differ; to predict "
            f"a number, set {arg('task', NUMBERS)}, or else {arg('task', CLASSES)}"
        )
    return y, names


def class_numbers(labels: Any) -> tuple[np.ndarray, list[str]]:
    """Each label's number, and the classes' names. None, NaN and the number -1 give -1."""
    y, names = as_targets(labels, CLASSES)
    return y, [str(name) for name in names]


def are_quantities(distinct: Collection[Any], count: Any) -> bool:
    """Whether `count` labels with these values are numbers that mostly differ."""
    if 2 * len(distinct) <= count:
        return False
    numbers = parsed(np.array([str(value) for value in distinct], object))
    is_many = len(distinct) > MOST_NUMBERED_CLASSES or (len(distinct) > 4 and (numbers % 1).any())
    return bool(is_many and np.isfinite(numbers).mean() > 0.9)


def tidied(label: Any) -> Any:
    """Text without the differences that can't be seen; or None, if it says that there is none."""
    if not isinstance(label, str):
        return label
    text = " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", label)).split())
    return None if _NO_CLASS.fullmatch(text) else text


def _classes(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    try:
        codes, distinct = pd.factorize(values if values.dtype.kind in "iu" else values.astype("O"))
    except TypeError as error:
        raise InputError(f"a label is a list; for several, set {arg('task', TAGS)}") from error
    clean = pd.Series([tidied(value) for value in distinct.tolist()], dtype=object)
    numbers, classes = pd.factorize(clean.mask(clean.isin([-1])), sort=True)
    return np.append(numbers, -1)[codes], classes.tolist()


def _numbers(values: np.ndarray) -> np.ndarray:
    y, given = np.full(len(values), np.nan), np.flatnonzero(pd.notna(values))
    texts = np.array([str(v if isinstance(v, str) else _plain(v)) for v in values[given]], object)
    y[given] = parsed(texts)
    if (faulty := ~np.isfinite(y[given]) & ~is_missing(texts)).any():
        raise InputError(f"{arg('task', NUMBERS)} needs finite numbers, got {texts[faulty][0]!r}")
    return y


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Real) else value


def _tags(labels: Any) -> tuple[np.ndarray, list[Any]]:
    """From a matrix of 0 and 1, or from a collection or a joined text for each node."""
    names = list(labels.columns) if isinstance(labels, pd.DataFrame) else None
    labels = labels.toarray() if sp.issparse(labels) else labels
    if (cells := np.asarray(labels, object if isinstance(labels, list) else None)).ndim == 2:
        gaps = pd.isna(cells)
        filled = np.where(gaps, -1, cells)
        if np.isin(filled, (-1, 0, 1)).all():
            y = filled.astype(np.int8)
            y[(y < 0).any(axis=1)] = -1
            return y, names or list(range(y.shape[1]))
        if not isinstance(labels, list):
            odd = filled[~np.isin(filled, (-1, 0, 1))][0]
            raise InputError(f"a matrix of labels must hold 0 and 1, got {odd!r}")
    lists = tags_in(labels if cells.ndim == 2 else cells)
    sizes = np.array([len(tags or ()) for tags in lists])
    flat = np.fromiter(itertools.chain.from_iterable(filter(None, lists)), object, sizes.sum())
    columns, found = _classes(flat)
    if not found:
        raise InputError("no node has a label")
    what = f"a table of {len(found):,} labels for {len(lists):,} nodes"
    memory.require(len(lists) * len(found), what, "keep the commonest labels")
    y = np.zeros((len(lists), len(found)), np.int8)
    y[np.repeat(np.arange(len(y)), sizes)[columns >= 0], columns[columns >= 0]] = 1
    y[[tags is None for tags in lists]] = -1
    return y, found


def tags_in(cells: Any, separators: str = "|;,") -> list[list[Any] | None]:
    """Each cell's labels, or None. The first of the `separators` that occurs at all joins them."""
    whole = "\n".join(cell for cell in cells if isinstance(cell, str))
    found = next((re.escape(mark) for mark in separators if mark in whole), r"\|")
    joint = r"\s+" if re.fullmatch(r"[\d\s\[\]]+", whole) else found

    def split(cell: Any) -> list[Any] | None:
        if isinstance(cell, str):
            is_list = cell.startswith(("[", "{")) and "," in cell
            return None if tidied(cell) is None else items_of(cell, "," if is_list else joint)
        if isinstance(cell, Collection):
            return list(cell)
        return None if pd.isna(cell) else [cell]

    return [split(cell) for cell in cells]
