"""The results that a run writes only on request, from its finished embeddings."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl import storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.errors import InputError
from sgrl_dgl.evaluation import classifier, plots, report
from sgrl_dgl.experiments import outputs
from sgrl_dgl.experiments.scoring import Protocol
from sgrl_dgl.experiments.vectors import Vectors

log = logging.getLogger(__name__)

FILES = {
    "predictions": (classifier.FILE_NAME, outputs.PREDICTIONS),
    "splits": (outputs.SPLITS,),
    "report": (outputs.REPORT,),
}


@dataclass(frozen=True)
class Extras:
    predictions: bool = False
    splits: bool = False
    report: bool = False

    def check(self, protocol: Protocol | None) -> None:
        if self.report:
            plots.require_matplotlib()
        if self.splits and protocol is None:
            raise InputError("--write-splits is for scoring, which needs labels and no --no-eval")

    def files(self) -> list[str]:
        return [name for extra, names in FILES.items() if vars(self)[extra] for name in names]

    def missing_from(self, folder: Path, metrics: dict[str, Any]) -> "Extras":
        """A record without digests can't vouch for the labels behind its predictions."""
        listed = metrics.get("sha256", ())
        had = {name for name in self.files() if name in listed and (folder / name).exists()}
        return Extras(**{e: on and FILES[e][-1] not in had for e, on in vars(self).items()})

    def write(
        self,
        source: Path,
        folder: Path,
        data: GraphData,
        metrics: dict[str, Any],
        protocol: Protocol | None,
        untrained: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """`untrained` gives the control's embeddings of some nodes."""
        if self == Extras():
            return
        vectors = Vectors(source)
        if self.splits and protocol:
            splits = protocol.plan(data, metrics["settings"]["seed"]).node_splits()
            outputs.write_splits(folder, splits, data.node_ids)
        if self.predictions:
            _predict(folder, vectors, data)
        if self.report:
            log.info("drawing the report")
            history = storage.read_arrays(source / "model.safetensors", "model")[0]["history"]
            losses = pd.DataFrame(history, index=range(1, len(history) + 1))
            page = report.page(data, metrics, losses, vectors.z, untrained)
            storage.write_bytes(folder / outputs.REPORT, page.encode(errors="xmlcharrefreplace"))


def _predict(folder: Path, vectors: Vectors, data: GraphData) -> None:
    try:
        examples = classifier.Examples.of(data.labels, data.class_names, *vectors.z.shape)
    except InputError as error:  # Only --no-eval lets such labels get this far.
        warnings.warn(f"no predictions are written: {error}", stacklevel=2)
        return
    log.info("fitting the classifier on %s labels", f"{len(examples.nodes):,}")
    fitted = classifier.Classifier.fit(vectors.z[examples.nodes], examples, vectors.model_id)
    fitted.save(folder)
    outputs.write_predictions(folder, fitted, vectors.z, data)
