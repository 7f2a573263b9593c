"""The paper's account of other methods: that each works by scattering nodes from a centre."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from sgrl_dgl import compat, pipeline, storage
from sgrl_dgl.devices import choose_device
from sgrl_dgl.evaluation.diagnostics import measure_spread, tsne
from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.methods import recipes
from sgrl_dgl.methods.dgi import DGI
from sgrl_dgl.methods.grace import GRACE, negative_term
from sgrl_dgl.model import Model
from sgrl_dgl.nn.seeding import seeded
from sgrl_dgl.runs.progress import resume, train_with_checkpoints
from sgrl_dgl.runs.report import plots
from sgrl_dgl.runs.resuming import require_same_settings
from sgrl_dgl.studies import markdown, measures, published
from sgrl_dgl.studies.results import Result
from sgrl_dgl.studies.study import CHECKPOINT, CURVE, Cell, Study
from sgrl_dgl.training.checkpoint import read_checkpoint
from sgrl_dgl.training.device_graph import DeviceGraph
from sgrl_dgl.training.loop import Trainer

METHODS: dict[str, dict[str, Any]] = {
    "SGRL": {"recipe": "paper"},
    "DGI": {"method": "dgi"},
    "GRACE": {"method": "grace"},
    "BGRL": {"method": "bgrl"},
    "BGRL without batch norm": {"method": "bgrl", "without": ["batch-norm"]},
}
POINTS, MAPPED = 12, 800  # Of a curve; of a map.


def lower_bound(u: Tensor, temperature: float) -> float:
    """Of `negative_term`, by Jensen: mean_i u_i·c/t + ln m, with c the mean of i's m negatives."""
    m = len(u) - 1
    centres = (u.sum(0) - u) / m
    return float((u * centres).sum(1).mean()) / temperature + math.log(m)


def measure(cell: Cell) -> Result:
    options = cell.chosen(METHODS[cell.variant])
    plan = pipeline.plan_training(cell.data, options, choose_device(cell.device))
    graph, settings = plan.graph, plan.settings
    model, trainer = pipeline.start_training(plan)
    untrained = measures.accuracy(cell, model.embed_to_memory(graph))
    with trainer.report_divergence():
        curve = _train_observed(model, trainer, graph, cell.work)
        z = model.embed_to_memory(graph)
    result: Result = {
        "settings": recipes.settings_in_use(settings),
        "untrained": untrained,
        "curve": curve,
    }
    result["accuracy_20"] = measures.accuracy(cell, z)
    if cell.seed == 0:
        nodes = sample_indices(len(z), MAPPED)
        result["map"] = _map(z[nodes], np.asarray(cell.data.labels)[nodes])
        if isinstance(model.method, DGI):
            with seeded(model.device, cell.seed), torch.no_grad():
                corrupted = (
                    model.method.online(*model.whole_batch(graph).shuffled_input()).cpu().numpy()
                )
            both = np.vstack([z[nodes[::2]], corrupted[nodes[::2]]])
            result["corrupted_map"] = _map(both, np.repeat([0, 1], len(both) // 2))
            result["corrupted_centre_distance"] = measure_spread(corrupted)["centre_distance"]
    return result


def _train_observed(model: Model, trainer: Trainer, graph: DeviceGraph, work: Path) -> list[Result]:
    """The spread at some epochs. It goes on from the checkpoint and the points in `work`."""
    settings, checkpoint, points = model.settings, work / CHECKPOINT, work / CURVE
    # Most of the change comes early.
    observed = {round(settings.epochs * (i / POINTS) ** 2) for i in range(POINTS + 1)}
    curve: list[Result] = []

    def observe() -> None:
        if trainer.epoch in observed:
            point = measure_spread(model.embed_to_memory(graph)) | _infonce(model, graph)
            curve.append({"epoch": trainer.epoch, **point})
            storage.write_record(points, {"settings": settings.state_dict(), "curve": curve})

    if state := read_checkpoint(checkpoint):
        stored = storage.read_record(points)
        with storage.corrupt_file_errors(points):
            require_same_settings(
                work, vars(compat.read_settings(stored["settings"])), vars(settings)
            )
            resume(trainer, state)
            curve += [point for point in stored["curve"] if point["epoch"] <= trainer.epoch]
    else:
        work.mkdir(parents=True, exist_ok=True)
        observe()
    train_with_checkpoints(trainer, graph, checkpoint, observe=observe)
    return curve


def _infonce(model: Model, graph: DeviceGraph) -> dict[str, float]:
    if not isinstance(method := model.method, GRACE):
        return {}
    with seeded(model.device, model.settings.seed), torch.no_grad():
        u = method.project_both(model.whole_batch(graph))
        negative = float(negative_term(u, method.temperature))
        return {"negative_term": negative, "bound": lower_bound(u.double(), method.temperature)}


def _map(z: np.ndarray, groups: np.ndarray) -> Result:
    return {"points": tsne(z).astype(float).round(1).tolist(), "groups": groups.tolist()}


def render(results: list[Result]) -> str:
    def change(runs: list[Result], key: str) -> str:
        ends = ([run["curve"][end] for run in runs] for end in (0, -1))
        return " → ".join(f"{markdown.mean(points, key):.2f}" for points in ends)

    rows, notes = [], [markdown.caption(results)]
    for dataset, variants in markdown.grouped(results).items():
        on = f"On {dataset},"
        for variant, runs in variants.items():
            row = [*markdown.opening(runs), markdown.mean_and_deviation(runs, "untrained")]
            spreads = change(runs, "centre_distance"), change(runs, "uniformity")
            rows.append([*row, published.accuracy(variant, dataset), *spreads])
            if distance := runs[0].get("corrupted_centre_distance"):
                notes.append(f"{on} DGI's corrupted nodes end at centre distance {distance:.2f}.")
            if "bound" in runs[0]["curve"][0]:
                term, bound = change(runs, "negative_term"), change(runs, "bound")
                notes.append(f"{on} InfoNCE's negative term is {term}, and its bound {bound}.")
    header = [*markdown.HEADER, "untrained", "published", "centre distance", "uniformity"]
    return "\n".join([markdown.table(header, rows), "", *notes])


def figure(results: list[Result]) -> Figure:
    """Of the first run: for each data set, a row of curves above a row of maps."""

    def line(run: Result, key: str) -> tuple[list[float], list[float]]:
        epochs = max(1, run["settings"]["epochs"])
        return [p["epoch"] / epochs for p in run["curve"]], [p[key] for p in run["curve"]]

    groups = markdown.grouped(results)
    drawn, axes = plots.grid(2 * len(groups), len(METHODS), width=2.7)
    for top, bottom, (dataset, variants) in zip(axes[::2], axes[1::2], groups.items(), strict=True):
        runs, share = {variant: runs[0] for variant, runs in variants.items()}, "share of training"
        for one, key in zip(top, ("centre_distance", "uniformity", "effective_rank"), strict=False):
            lines = {variant: line(run, key) for variant, run in runs.items()}
            plots.curves(one, f"{dataset}: {key.replace('_', ' ')}", share, lines)
        top[2].legend(fontsize=7, frameon=False)
        if grace := runs.get("GRACE"):
            lines = {key.replace("_", " "): line(grace, key) for key in ("negative_term", "bound")}
            plots.curves(top[3], "GRACE's InfoNCE", share, lines)
            top[3].legend(fontsize=7, frameon=False)
        if dgi := runs.get("DGI"):
            plots.node_map(top[4], "DGI: real (blue), corrupted", **dgi["corrupted_map"])
        for one, (variant, run) in zip(bottom, runs.items(), strict=False):
            plots.node_map(one, variant, **run["map"])
    return drawn


SCATTERING = Study("scattering", ("photo",), 1, tuple(METHODS), measure, render, figure)
