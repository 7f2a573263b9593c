"""A linear model of the given labels, kept with the model whose embeddings it reads."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from sgrl_dgl import storage
from sgrl_dgl.data.targets import CLASSES, NUMBERS, TAGS, as_targets, is_known, task_of
from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import row_slices, sample_indices
from sgrl_dgl.tasks.probe import Probe, chosen, fit_probe, l2_normalised
from sgrl_dgl.tasks.regression import fit_regression

MOST_VALUES = 2**27  # Of the labelled rows, which are all in memory.
MANY_VALUES = 2**23  # With fewer, BLAS's threads don't pay.
MOST_TUNED_ON = 4000


@dataclass(frozen=True, eq=False)
class Examples:
    nodes: np.ndarray
    y: np.ndarray
    names: list[Any]  # Of the class numbers, or of the columns.

    @classmethod
    def of(
        cls, labels: Any, names: list[str] | None, task: str | None, nodes: int, width: int
    ) -> "Examples":
        """`names` are those of labels that are class numbers or columns."""
        y, found = as_targets(labels, task)
        if len(y) != nodes:
            raise InputError(f"the graph has {nodes} nodes, but there are {len(y)} labels")
        labelled = np.flatnonzero(is_known(y))
        firsts = labelled[
            np.unique(y[labelled], return_index=True, axis=None if y.ndim == 1 else 0)[1]
        ]
        if len(firsts) < 2:
            what = "classes" if task_of(y) == CLASSES else "different labels"
            raise InputError(f"a classifier needs two {what} or more, got {len(firsts)}")
        if len(labelled) > (most := max(MOST_TUNED_ON, MOST_VALUES // width)):
            taken = f"a sample of {most:,} of the {len(labelled):,} labels"
            warnings.warn(f"the classifier takes {taken}, to bound its memory", stacklevel=3)
            labelled = labelled[sample_indices(len(labelled), most)]
            labelled = np.union1d(labelled, firsts) if task_of(y) == CLASSES else labelled
        return cls(labelled, y[labelled], [names[i] if names else _plain(i) for i in found])


def _plain(label: Any) -> Any:
    """As JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


@dataclass(frozen=True, eq=False)
class Classifier:
    probe: Probe
    names: list[Any]
    model_id: str
    task: str = CLASSES

    @classmethod
    def fit(cls, rows: np.ndarray, examples: Examples, model_id: str) -> "Classifier":
        """`rows` are the embeddings of the examples' nodes."""
        rows, y = l2_normalised(rows), examples.y
        with threadpool_limits(None if rows.size > MANY_VALUES else 1, "blas"):
            fit = fit_regression if task_of(y) == NUMBERS else fit_probe
            probe = fit(rows, y, tune_on=sample_indices(len(rows), MOST_TUNED_ON))
        return cls(probe, examples.names, model_id, task_of(y))

    def check(self, model_id: str) -> None:
        if model_id != self.model_id:
            raise InputError(
                f"the classifier was fitted on the embeddings of model {self.model_id}, but this "
                f"is model {model_id}, whose space is another; fit a classifier again"
            )

    def predict(self, chunks: Iterable[np.ndarray]) -> pd.DataFrame:
        """What is `predicted` for each row and, unless it is a number, its `probability`."""
        return pd.concat(map(self._table, self._logits(chunks)), ignore_index=True)

    def probabilities(self, chunks: Iterable[np.ndarray]) -> pd.DataFrame:
        """A column for each class or label."""
        if self.task == NUMBERS:
            raise InputError("a regression has no probabilities; call predict")
        each = np.vstack([self._chances(logits) for logits in self._logits(chunks)])
        return pd.DataFrame(each, columns=pd.Index(self.names)[self.probe.classes])

    def _logits(self, chunks: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
        pieces = (chunk[rows] for chunk in chunks for rows in row_slices(chunk))
        return (self.probe.logits(l2_normalised(rows)) for rows in pieces)

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits) if self.task == TAGS else softmax(logits, axis=1)

    def _table(self, logits: np.ndarray) -> pd.DataFrame:
        if self.task == NUMBERS:
            return pd.DataFrame({"predicted": logits[:, 0]})
        each, names = self._chances(logits), pd.Index(self.names)[self.probe.classes]
        if self.task == CLASSES:
            return pd.DataFrame({"predicted": names[each.argmax(1)], "probability": each.max(1)})
        rows, tags = np.nonzero(chosen(logits, self.probe.threshold, self.probe.least))
        tags = tags[np.lexsort((-logits[rows, tags], rows))]  # The likeliest first.
        starts = np.searchsorted(rows, np.arange(len(logits) + 1)).tolist()
        flat = {"predicted": names[tags].tolist(), "probability": each[rows, tags].tolist()}
        spans = list(map(slice, starts, starts[1:]))
        return pd.DataFrame({name: [values[s] for s in spans] for name, values in flat.items()})

    def state_dict(self) -> storage.State:
        """Return all that is stored, under the names of docs/formats.md."""
        state: storage.State = {
            "names": self.names,
            "model_id": self.model_id,
            "weights": self.probe.weights,
            "intercept": self.probe.intercept,
            "classes": self.probe.classes,
        }
        if self.task != CLASSES:  # A reader of version 1 would take it for classes.
            rule = {"threshold": self.probe.threshold, "least": self.probe.least}
            state |= {"format_version": 2, "task": self.task, "rule": rule}
        return state

    @classmethod
    def from_state_dict(cls, state: storage.State) -> "Classifier":
        rule = state.get("rule", {"threshold": 0, "least": 0})
        arrays = state["weights"], state["intercept"], state["classes"]
        probe = Probe(*arrays, rule["threshold"], rule["least"])
        return cls(probe, state["names"], state["model_id"], state.get("task", CLASSES))

    def save(self, folder: Path) -> None:
        record, arrays = storage.split_state(self.state_dict())
        storage.write_arrays(folder / storage.CLASSIFIER, "classifier", record, arrays)

    @classmethod
    def load(cls, folder: Path, model_id: str) -> "Classifier | None":
        found = storage.read_companion(folder / storage.CLASSIFIER, model_id)
        return None if found is None else cls.from_state_dict(found[0] | found[1])
