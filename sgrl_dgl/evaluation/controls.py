"""A model's scores beside what can be had without training it, and without any embeddings."""

import dataclasses
import logging
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs, methods, ops, storage
from sgrl_dgl.evaluation.links import HeldOut
from sgrl_dgl.evaluation.scores import Values, graded, score
from sgrl_dgl.evaluation.splits import Splitting
from sgrl_dgl.features.principal import Balanced
from sgrl_dgl.inference.ranking import Ranking
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.methods.base import Sizes
from sgrl_dgl.model import Model
from sgrl_dgl.training import recipes
from sgrl_dgl.training.devices import DeviceGraph
from sgrl_dgl.training.settings import Settings, checked

log = logging.getLogger(__name__)

ALPHA, STEPS = 0.9, 50
MOST_PROPAGATED_EDGES = 2_000_000  # It takes STEPS passes over the whole graph for each split.
# Over the user's choices: the paper recipe's encoder, or a baseline's own, before any step.
UNTRAINED = {"recipe": "paper", "epochs": 0, "fanout": None}


def untrained(model: Model, chosen: dict[str, Any], graph: DeviceGraph) -> Model:
    settings = untrained_settings(chosen | {"seed": model.settings.seed}, graph.inputs.sizes)
    return model.restarted(settings, graph)


def untrained_settings(chosen: dict[str, Any], sizes: Sizes) -> Settings:
    own = methods.find(chosen.get("method") or "sgrl", "paper").WITHOUT
    without = [part for part in checked(chosen)["without"] if part in own]
    return recipes.resolve(chosen | UNTRAINED | {"without": without}, sizes)


def label_scores(
    rows: np.ndarray,
    model: Model,
    chosen: dict[str, Any],
    graph: DeviceGraph,
    labels: Splitting,
) -> dict[str, Values]:
    """`rows` are the model's embeddings of the scored nodes."""
    seed, inputs = model.settings.seed, graph.inputs
    found = {"trained": score(rows, labels, seed, "trained")}
    accuracy, nmi = np.mean(found["trained"]["accuracy"]), found["trained"]["nmi"][0]
    log.info("accuracy %.2f %%, NMI %.4f; scoring the controls", 100 * accuracy, nmi)
    if model.settings.recipe != UNTRAINED["recipe"]:
        start = model.restarted(dataclasses.replace(model.settings, epochs=0), graph)
        found["start"] = score(start.embeddings(graph, labels.nodes), labels, seed, "its start")
    rows = untrained(model, chosen, graph).embeddings(graph, labels.nodes)
    found["untrained"] = score(rows, labels, seed, "untrained encoder")
    if inputs.features is not None:
        raw = raw_rows(inputs.features[labels.nodes])
        found["raw_features"] = score(raw, labels, seed, "raw features")
    if inputs.sizes[1] <= MOST_PROPAGATED_EDGES:
        found["label_propagation"] = label_propagation(inputs.matrix, labels)
    else:
        log.info("label propagation is left out above %s edges", f"{MOST_PROPAGATED_EDGES:,}")
    return found


def link_scores(
    model: Model,
    chosen: dict[str, Any],
    rest: DeviceGraph,
    held: HeldOut,
) -> dict[str, Values]:
    """Of a model that was trained on `rest`, the graph without the held edges."""
    trained, control = (
        storage.spilled(one.embed(rest), rest.inputs.sizes[0], rest.scratch)
        for one in (model, untrained(model, chosen, rest))
    )
    return {
        "suggested": held.scores(Ranking.of_links(trained, held.rest)),
        "trained": held.scores(Ranking(trained, held.rest)),
        "untrained": held.scores(Ranking(control, held.rest)),
        "resource_allocation": held.scores(held.allocation()),
    }


def raw_rows(features: FeatureMatrix) -> FeatureMatrix:
    """With idf on counts and measurements on one scale, without which they are no match."""
    return Balanced.fit(features).transform(features)


def label_propagation(a: sp.csr_array, labels: Splitting) -> Values:
    """F ← α S F + (1 - α) Y, with S = D^-1/2 A D^-1/2 (Zhou et al., NeurIPS 2003)."""
    degrees = a.sum(axis=1)
    scale = np.where(degrees > 0, degrees, 1) ** -0.5
    spread = ops.Adjacency(graphs.scaled(a, ALPHA * scale, scale))
    predictions = []
    for split in labels.splits:
        known = labels.y[split.train]
        classes, numbers, counts = np.unique(known, return_inverse=True, return_counts=True)
        f = seeds = torch.zeros(a.shape[0], len(classes), dtype=torch.float64)
        seeds[labels.nodes[split.train], numbers] = 1 - ALPHA
        for _ in range(STEPS):
            f = ops.propagate(spread, f).add_(seeds)
        mass = f.numpy()[labels.nodes[split.test]]
        # A node that no label reaches gets the commonest class.
        predictions.append(classes[np.where(mass.any(1), mass.argmax(1), counts.argmax())])
    return graded(predictions, labels)
