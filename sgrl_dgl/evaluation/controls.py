"""A model's scores beside what can be had without training it, and without any embeddings."""

import dataclasses
import logging
from typing import Any

import numpy as np

from sgrl_dgl import methods, storage
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.data.targets import NUMBERS
from sgrl_dgl.evaluation import boosting, propagation
from sgrl_dgl.evaluation.links import HeldOut
from sgrl_dgl.evaluation.score_names import in_words
from sgrl_dgl.evaluation.scores import Values, score
from sgrl_dgl.evaluation.splits import LabelSplits
from sgrl_dgl.features.principal import Balanced
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.methods.base import Sizes
from sgrl_dgl.model import Model
from sgrl_dgl.training import recipes
from sgrl_dgl.training.devices import DeviceGraph
from sgrl_dgl.training.settings import Settings, checked

log = logging.getLogger(__name__)

# Over the user's choices: the paper recipe's encoder, or a baseline's own, before any step.
UNTRAINED = {"recipe": "paper", "epochs": 0, "fanout": None}


def untrained(model: Model, chosen: dict[str, Any], graph: DeviceGraph) -> Model:
    settings = untrained_settings(chosen | {"seed": model.settings.seed}, graph.inputs.sizes)
    return model.restarted(settings, graph)


def untrained_settings(chosen: dict[str, Any], sizes: Sizes) -> Settings:
    own = methods.find(chosen.get("method") or "sgrl", "paper").WITHOUT
    without = [part for part in checked(chosen)["without"] if part in own]
    return recipes.resolve(chosen | UNTRAINED | {"without": without}, sizes)


def untrained_rows(
    model: Model, chosen: dict[str, Any], graph: DeviceGraph, nodes: np.ndarray
) -> np.ndarray:
    return untrained(model, chosen, graph).embeddings(graph, nodes)


def _start_rows(model: Model, graph: DeviceGraph, nodes: np.ndarray) -> np.ndarray:
    start = model.restarted(dataclasses.replace(model.settings, epochs=0), graph)
    return start.embeddings(graph, nodes)


def label_scores(
    rows: np.ndarray,
    model: Model,
    chosen: dict[str, Any],
    graph: DeviceGraph,
    labels: LabelSplits,
) -> dict[str, Values]:
    """`rows` are the model's embeddings of the scored nodes."""
    seed, inputs, together = model.settings.seed, graph.inputs, graph.ranks.together
    found = {"trained": score(rows, labels, seed, "trained")}
    log.info("%s; scoring the controls", in_words(found["trained"]))
    if model.settings.recipe != UNTRAINED["recipe"]:
        rows = together(_start_rows, model, graph, labels.nodes)
        found["start"] = score(rows, labels, seed, "its start")
    rows = together(untrained_rows, model, chosen, graph, labels.nodes)
    found["untrained"] = score(rows, labels, seed, "untrained encoder")
    if inputs.features is not None:
        raw = raw_rows(inputs.features[labels.nodes])
        found["raw_features"] = score(raw, labels, seed, "raw features")
    if _has_table(inputs) or labels.task == NUMBERS:
        if boosting.is_feasible(inputs.sizes[2], labels):
            rows = boosting.table(inputs.matrix, inputs.features, labels.nodes)
            found["boosting"] = boosting.boosting(rows, labels)
        else:
            log.info("gradient boosting is left out, for too many columns or classes")
    if inputs.sizes[1] <= propagation.MOST_EDGES:
        found["label_propagation"] = propagation.label_propagation(inputs.matrix[:], labels)
    else:
        log.info("label propagation is left out above %s edges", f"{propagation.MOST_EDGES:,}")
    return found


def _has_table(inputs: Inputs) -> bool:
    return inputs.features is not None and bool(inputs.provenance and inputs.provenance.encoders)


def link_scores(
    model: Model, chosen: dict[str, Any], rest: DeviceGraph, held: HeldOut
) -> dict[str, Values]:
    """Of a model that was trained on `rest`, the graph without the held edges."""
    trained, control = (
        z
        if isinstance(z, np.ndarray)
        else storage.spill_to_disk(storage.iter_chunks(z), len(z), rest.scratch)
        for z in rest.ranks.together(_with_untrained, model, chosen, rest)
    )
    return held.score_embeddings(trained, control)


def _with_untrained(model: Model, chosen: dict[str, Any], graph: DeviceGraph) -> list[Any]:
    return [model.spilled(graph), untrained(model, chosen, graph).spilled(graph)]


def raw_rows(features: FeatureMatrix) -> FeatureMatrix:
    """With idf on counts and measurements on one scale, without which they are no match."""
    return Balanced.fit(features).transform(features)
