"""The probe, fitted on all the given labels and kept with the model whose embeddings it reads."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from sgrl_dgl import storage
from sgrl_dgl.data.graph_data import class_numbers
from sgrl_dgl.errors import InputError
from sgrl_dgl.inference.probe import Probe, fit_probe, l2_normalised
from sgrl_dgl.matrices import row_slices, sample

MOST_VALUES = 2**27  # Of the labelled rows, which are all in memory.
MANY_VALUES = 2**23  # With fewer, BLAS's threads don't pay.
MOST_TUNED_ON = 4000


@dataclass(frozen=True, eq=False)
class Examples:
    nodes: np.ndarray
    y: np.ndarray
    names: list[Any]  # Of the class numbers.

    @classmethod
    def of(cls, labels: Any, names: list[str] | None, nodes: int, width: int) -> "Examples":
        """`names` are those of labels that are class numbers."""
        y = class_numbers(labels)[0]
        if len(y) != nodes:
            raise InputError(f"the graph has {nodes} nodes, but there are {len(y)} labels")
        labelled = np.flatnonzero(y >= 0)
        firsts = labelled[np.unique(y[labelled], return_index=True)[1]]
        if len(firsts) < 2:
            raise InputError(f"a classifier needs two classes or more, got {len(firsts)}")
        found = [_plain(label) for label in np.asarray(labels, object)[firsts]]
        if len(labelled) > (most := max(MOST_TUNED_ON, MOST_VALUES // width)):
            taken = f"a sample of {most:,} of the {len(labelled):,} labels"
            warnings.warn(f"the classifier takes {taken}, to bound its memory", stacklevel=3)
            labelled = np.union1d(labelled[sample(len(labelled), most)], firsts)
        return cls(labelled, y[labelled], [names[i] for i in found] if names else found)


def _plain(label: Any) -> Any:
    """As JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


@dataclass(frozen=True, eq=False)
class Classifier:
    probe: Probe
    names: list[Any]
    model_id: str

    @classmethod
    def fit(cls, rows: np.ndarray, examples: Examples, model_id: str) -> "Classifier":
        """`rows` are the embeddings of the examples' nodes."""
        with threadpool_limits(None if rows.size > MANY_VALUES else 1, "blas"):
            some = sample(len(rows), MOST_TUNED_ON)
            probe = fit_probe(l2_normalised(rows), examples.y, tune_on=some)
        return cls(probe, examples.names, model_id)

    def check(self, model_id: str) -> None:
        if model_id != self.model_id:
            raise InputError(
                f"the classifier was fitted on the embeddings of model {self.model_id}, but this "
                f"is model {model_id}, whose space is another; fit a classifier again"
            )

    def predict(self, chunks: Iterable[np.ndarray]) -> pd.DataFrame:
        """Each row's likeliest class, and its probability."""
        best, chances = [], []
        for rows in (chunk[rows] for chunk in chunks for rows in row_slices(chunk)):
            each = softmax(self.probe.logits(l2_normalised(rows)), axis=1)
            best.append(self.probe.classes[each.argmax(axis=1)])
            chances.append(each.max(axis=1))
        predicted = pd.Index(self.names)[np.concatenate(best)]
        return pd.DataFrame({"predicted": predicted, "probability": np.concatenate(chances)})

    def save(self, folder: Path) -> None:
        record = {"names": self.names, "model_id": self.model_id}
        storage.write_arrays(folder / storage.CLASSIFIER, "classifier", record, vars(self.probe))


def load_classifier(folder: Path, model_id: str) -> Classifier | None:
    if not (path := folder / storage.CLASSIFIER).exists():
        return None
    record, arrays = storage.read_arrays(path, "classifier")
    if record["model_id"] != model_id:
        raise InputError(
            f"{path} belongs to model {record['model_id']}, but the model beside it is {model_id}; "
            "restore the right one, or remove it"
        )
    return Classifier(Probe(**arrays), record["names"], model_id)
