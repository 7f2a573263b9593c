"""A linear model of the given labels, kept with the model whose embeddings it reads."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from sgrl_dgl import storage
from sgrl_dgl.data.targets import (
    CLASSIFICATION,
    MULTILABEL,
    REGRESSION,
    as_targets,
    is_known,
    task_of,
)
from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import row_slices, sample_indices
from sgrl_dgl.tasks.probe import Probe, fit_probe, l2_normalise, select_labels
from sgrl_dgl.tasks.regression import fit_regression

MAX_TRAINING_VALUES = 2**27  # In the labelled nodes' embeddings, which are all held in memory.
MAX_TUNING_ROWS = 4000  # The penalty is chosen on a sample of so many.
MAX_SINGLE_THREAD_VALUES = 2**23  # Up to so many, BLAS's threads don't pay.

LabelName: TypeAlias = str | int | float


@dataclass(frozen=True, eq=False)
class Examples:
    """The labelled nodes that a classifier is fitted on."""

    nodes: np.ndarray
    y: np.ndarray  # Their labels, in a form of data/targets.py.
    names: list[LabelName]  # Of the class numbers, or of the columns of `y`.

    @classmethod
    def from_labels(
        cls, labels: object, names: list[str] | None, task: str | None, nodes: int, width: int
    ) -> "Examples":
        """Return the labelled ones of `nodes` nodes, or a sample if they would not fit in memory.

        `names` are those of labels that are class numbers or columns, and `width` is that of the
        embeddings.
        """
        if names and np.ndim(np.asarray(labels)) == 1:  # Among class numbers, -1 is always a gap.
            labels = np.where(np.asarray(labels) == -1, np.array(None), np.asarray(labels, object))
        y, values = as_targets(labels, task)
        if len(y) != nodes:
            raise InputError(f"the graph has {nodes} nodes, but there are {len(y)} labels")
        labelled = np.flatnonzero(is_known(y))
        _, first_positions = np.unique(
            y[labelled], return_index=True, axis=None if y.ndim == 1 else 0
        )
        one_of_each = labelled[first_positions]
        if len(one_of_each) < 2:
            what = "classes" if task_of(y) == CLASSIFICATION else "different labels"
            raise InputError(f"a classifier needs two {what} or more, got {len(one_of_each)}")

        max_rows = max(MAX_TUNING_ROWS, MAX_TRAINING_VALUES // width)
        if len(labelled) > max_rows:
            warnings.warn(
                f"the classifier takes a sample of {max_rows:,} of the {len(labelled):,} labels, "
                "to bound its memory",
                stacklevel=3,
            )
            labelled = labelled[sample_indices(len(labelled), max_rows)]
            if task_of(y) == CLASSIFICATION:  # The sample must not lose a rare class.
                labelled = np.union1d(labelled, one_of_each)

        if names:
            return cls(labelled, y[labelled], [names[value] for value in values])
        return cls(labelled, y[labelled], [_to_json_value(value) for value in values])


def _to_json_value(label: object) -> LabelName:
    """Return the label in a type that JSON can hold."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str | int | float):
        return label
    return str(label)


@dataclass(frozen=True, eq=False)
class Classifier:
    """Predicts a class, several labels or a number from the embeddings of one model."""

    FILE: ClassVar[str] = storage.CLASSIFIER

    probe: Probe
    names: list[LabelName]
    model_id: str
    task: str = CLASSIFICATION

    @classmethod
    def fit(cls, rows: np.ndarray, examples: Examples, model_id: str) -> "Classifier":
        """Fit a classifier on `rows`, the embeddings of the examples' nodes."""
        rows = l2_normalise(rows)
        task = task_of(examples.y)
        tune_on = sample_indices(len(rows), MAX_TUNING_ROWS)
        max_threads = 1 if rows.size <= MAX_SINGLE_THREAD_VALUES else None
        with threadpool_limits(max_threads, "blas"):
            if task == REGRESSION:
                probe = fit_regression(rows, examples.y, tune_on=tune_on)
            else:
                probe = fit_probe(rows, examples.y, tune_on=tune_on)
        return cls(probe, examples.names, model_id, task)

    def check(self, model_id: str) -> None:
        """Raise unless the classifier was fitted on this model's embeddings."""
        if model_id != self.model_id:
            raise InputError(
                f"the classifier was fitted on the embeddings of model {self.model_id}, but this "
                f"is model {model_id}, whose embeddings mean something else; fit a classifier again"
            )

    def predict(self, chunks: Iterable[np.ndarray]) -> pd.DataFrame:
        """Return what is `predicted` for each row and, unless it is a number, its `probability`."""
        tables = [self._predict_batch(logits) for logits in self._batch_logits(chunks)]
        return pd.concat(tables, ignore_index=True)

    def probabilities(self, chunks: Iterable[np.ndarray]) -> pd.DataFrame:
        """Return each row's probabilities, with a column for each class or label."""
        if self.task == REGRESSION:
            raise InputError("a regression has no probabilities; call predict")
        batches = [self._to_probabilities(logits) for logits in self._batch_logits(chunks)]
        return pd.DataFrame(np.vstack(batches), columns=self._column_names())

    def _column_names(self) -> pd.Index:
        """Return the name of each column of the logits."""
        return pd.Index(self.names)[self.probe.classes]

    def _batch_logits(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the logits of the embeddings, in batches that are small enough to copy."""
        for chunk in chunks:
            for rows in row_slices(chunk):
                yield self.probe.logits(l2_normalise(chunk[rows]))

    def _to_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return the sigmoid of each label's logit, or the softmax over the classes."""
        if self.task == MULTILABEL:
            return expit(logits)
        return softmax(logits, axis=1)

    def _predict_batch(self, logits: np.ndarray) -> pd.DataFrame:
        """Return the rows of `predict` for one batch."""
        if self.task == REGRESSION:
            return pd.DataFrame({"predicted": logits[:, 0]})
        if self.task == MULTILABEL:
            return self._predict_label_lists(logits)
        p = self._to_probabilities(logits)
        predicted = self._column_names()[p.argmax(axis=1)]
        return pd.DataFrame({"predicted": predicted, "probability": p.max(axis=1)})

    def _predict_label_lists(self, logits: np.ndarray) -> pd.DataFrame:
        """Return a list of labels and one of probabilities for each row, the likeliest first."""
        selected = select_labels(logits, self.probe.threshold, self.probe.min_labels)
        rows, columns = np.nonzero(selected)
        columns = columns[np.lexsort((-logits[rows, columns], rows))]
        names = self._column_names()[columns].tolist()
        p = self._to_probabilities(logits)[rows, columns].tolist()
        row_starts = np.searchsorted(rows, np.arange(len(logits) + 1)).tolist()
        spans = [slice(start, stop) for start, stop in itertools.pairwise(row_starts)]
        return pd.DataFrame(
            {
                "predicted": [names[span] for span in spans],
                "probability": [p[span] for span in spans],
            }
        )

    def state_dict(self) -> storage.State:
        """Return all that is stored, under the names of docs/formats.md."""
        state: storage.State = {
            "names": self.names,
            "model_id": self.model_id,
            "weights": self.probe.weights,
            "intercept": self.probe.intercept,
            "classes": self.probe.classes,
        }
        if self.task != CLASSIFICATION:  # A reader of version 1 would take it for classes.
            rule = {"threshold": self.probe.threshold, "least": self.probe.min_labels}
            state |= {"format_version": 2, "task": self.task, "rule": rule}
        return state

    @classmethod
    def from_state_dict(cls, state: storage.State) -> "Classifier":
        """Return the classifier that `state_dict` described."""
        rule = state.get("rule", {"threshold": 0, "least": 0})
        probe = Probe(
            weights=state["weights"],
            intercept=state["intercept"],
            classes=state["classes"],
            threshold=rule["threshold"],
            min_labels=rule["least"],
        )
        return cls(probe, state["names"], state["model_id"], state.get("task", CLASSIFICATION))
