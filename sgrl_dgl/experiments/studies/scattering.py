"""The paper's account of other methods: that each works by scattering nodes from a centre."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from sgrl_dgl import storage
from sgrl_dgl.data.convert import as_inputs
from sgrl_dgl.evaluation import plots
from sgrl_dgl.evaluation.diagnostics import spread, tsne
from sgrl_dgl.evaluation.splits import sample
from sgrl_dgl.experiments.identity import require_same_settings
from sgrl_dgl.experiments.studies import measures, published, tables
from sgrl_dgl.experiments.studies.results import Result
from sgrl_dgl.experiments.studies.study import CHECKPOINT, CURVE, Cell, Study
from sgrl_dgl.experiments.watch import resume, train_watched
from sgrl_dgl.nn.dgi import DGI
from sgrl_dgl.nn.grace import GRACE, negative_term
from sgrl_dgl.training.checkpoint import read_checkpoint
from sgrl_dgl.training.devices import choose_device, seeded
from sgrl_dgl.training.job import Job
from sgrl_dgl.training.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    inputs = as_inputs(cell.data)
    settings = cell.estimator(METHODS[cell.variant])._settings(inputs)
    job = Job(settings, inputs, choose_device(cell.device))
    batch, method = job.trainer.batch(0, 0), job.model.method
    untrained = measures.accuracy(cell, job.embeddings())
    curve = _train_observed(job, cell.work)
    z = job.embeddings()
    result: Result = {"settings": settings.in_use(), "untrained": untrained, "curve": curve}
    result["accuracy_20"] = measures.accuracy(cell, z)
    if cell.seed == 0:
        nodes = sample(len(z), MAPPED)
        result["map"] = _map(z[nodes], np.asarray(cell.data.labels)[nodes])
        if isinstance(method, DGI):
            with seeded(job.model.device, cell.seed), torch.no_grad():
                corrupted = method.corrupted(batch).cpu().numpy()
            both = np.vstack([z[nodes[::2]], corrupted[nodes[::2]]])
            result["corrupted_map"] = _map(both, np.repeat([0, 1], len(both) // 2))
            result["corrupted_centre_distance"] = spread(corrupted)["centre_distance"]
    return result


def _train_observed(job: Job, work: Path) -> list[Result]:
    """The spread at some epochs. It goes on from the checkpoint and the points in `work`."""
    trainer, settings = job.trainer, job.model.settings
    checkpoint, points = work / CHECKPOINT, work / CURVE
    # Most of the change comes early.
    observed = {round(settings.epochs * (i / POINTS) ** 2) for i in range(POINTS + 1)}
    curve: list[Result] = []

    def observe() -> None:
        if trainer.epoch in observed:
            curve.append({"epoch": trainer.epoch, **spread(job.embeddings()), **_infonce(job)})
            storage.write_record(points, {"settings": dataclasses.asdict(settings), "curve": curve})

    if checkpoint.exists():
        stored = storage.read_record(points)
        require_same_settings(work, vars(Settings.from_dict(stored["settings"])), vars(settings))
        resume(trainer, read_checkpoint(checkpoint))
        curve += [point for point in stored["curve"] if point["epoch"] <= trainer.epoch]
    else:
        work.mkdir(parents=True, exist_ok=True)
        observe()
    train_watched(trainer, checkpoint, observe=observe)
    return curve


def _infonce(job: Job) -> dict[str, float]:
    if not isinstance(method := job.model.method, GRACE):
        return {}
    with seeded(job.model.device, job.model.settings.seed), torch.no_grad():
        u = method.projected_views(job.trainer.batch(0, 0))
        negative = float(negative_term(u, method.temperature))
        return {"negative_term": negative, "bound": lower_bound(u.double(), method.temperature)}


def _map(z: np.ndarray, groups: np.ndarray) -> Result:
    return {"points": tsne(z).astype(float).round(1).tolist(), "groups": groups.tolist()}


def render(results: list[Result]) -> str:
    def change(runs: list[Result], key: str) -> str:
        ends = ([run["curve"][end] for run in runs] for end in (0, -1))
        return " → ".join(f"{tables.mean(points, key):.2f}" for points in ends)

    rows, notes = [], [tables.caption(results)]
    for dataset, variants in tables.grouped(results).items():
        for variant, runs in variants.items():
            accuracy = (tables.mean_and_deviation(runs, k) for k in ("accuracy_20", "untrained"))
            rows.append(
                [
                    dataset,
                    variant,
                    tables.shape(runs[0]),
                    *accuracy,
                    published.accuracy(variant, dataset),
                    change(runs, "centre_distance"),
                    change(runs, "uniformity"),
                ]
            )
            if distance := runs[0].get("corrupted_centre_distance"):
                notes.append(
                    f"On {dataset}, DGI's corrupted nodes end at centre distance {distance:.2f}."
                )
            if "bound" in runs[0]["curve"][0]:
                term, bound = change(runs, "negative_term"), change(runs, "bound")
                notes.append(
                    f"On {dataset}, InfoNCE's negative term is {term}, and its bound {bound}."
                )
    header = [
        "graph",
        "",
        "width, epochs",
        "20% of labels",
        "untrained",
        "published",
        "centre distance",
        "uniformity",
    ]
    return "\n".join([tables.markdown(header, rows), "", *notes])


def figure(results: list[Result]) -> "Figure":
    """Of the first run: for each data set, a row of curves above a row of maps."""

    def line(run: Result, key: str) -> tuple[list[float], list[float]]:
        epochs = max(1, run["settings"]["epochs"])
        return [p["epoch"] / epochs for p in run["curve"]], [p[key] for p in run["curve"]]

    groups = tables.grouped(results)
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
