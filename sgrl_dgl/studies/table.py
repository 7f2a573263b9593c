"""The paper's main table: accuracy and clustering, with what each costs."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sgrl_dgl.evaluation.controls import balanced_features
from sgrl_dgl.methods.recipes import settings_in_use
from sgrl_dgl.runs.report import plots
from sgrl_dgl.studies import markdown, measures, published
from sgrl_dgl.studies.results import Result
from sgrl_dgl.studies.study import Cell, Study

RAW, UNTRAINED = "raw features", "untrained encoder"
MODELS: dict[str, dict[str, Any]] = {
    "paper": {"recipe": "paper"},
    "fast": {"recipe": "fast"},
    UNTRAINED: {"recipe": "paper", "epochs": 0},
}


def measure(cell: Cell) -> Result:
    result: Result = {"settings": None}
    if cell.variant == RAW:
        z = balanced_features(cell.data.features)
    else:
        z, settings = measures.embeddings(cell, MODELS[cell.variant])
        result["settings"] = settings_in_use(settings)
        if cell.seed == 0:
            result["cost"] = measures.cost(cell, settings)
    return result | measures.all_scores(cell, z)


def _cost(run: Result) -> list[str]:
    if "cost" not in run:
        return ["", ""]
    cost = run["cost"]
    seconds = cost["start_seconds"] + run["settings"]["epochs"] * cost["epoch_seconds"]
    return [f"{seconds:,.1f}", f"{cost['peak_bytes'] / 1e9:.2f}" if cost["peak_bytes"] else ""]


def _gains(variants: dict[str, list[Result]]) -> list[str]:
    """What training adds, split by split: the two cells of a seed share their start and splits."""
    controls = {run["seed"]: run for run in variants.get(UNTRAINED, [])}
    paired = [run for run in variants.get("paper", []) if run["seed"] in controls]
    if not paired:
        return []
    before = [controls[run["seed"]] for run in paired]
    differences = (
        np.subtract(markdown.percents(paired, key), markdown.percents(before, key))
        for key in ("accuracy_10", "accuracy_20")
    )
    return [f"{gain.mean():+.2f} ± {gain.std():.2f}" for gain in differences]


def render(results: list[Result]) -> str:
    rows, groups = [], markdown.grouped(results)
    for dataset, variants in groups.items():
        for variant, runs in variants.items():
            accuracy = (markdown.mean_and_deviation(runs, f"accuracy_{p}") for p in (10, 20))
            clusters = (markdown.mean(runs, key) for key in ("nmi", "homogeneity"))
            scores = *accuracy, *map("{:.3f}".format, clusters)
            rows.append([dataset, variant, markdown.shape(runs[0]), *scores, *_cost(runs[0])])
        if gains := _gains(variants):
            rows.append([dataset, "paper minus untrained", "", *gains, "", "", "", ""])
        if dataset in published.DATASETS:
            rows.append(_published(dataset, "published"))
    absent = (name for name in published.DATASETS if name not in groups)
    rows += [_published(name, "published; not measured here") for name in absent]
    header = ["graph", "", "width, epochs", "10% of labels", "20%", "NMI", "homogeneity"]
    header += ["s", "peak GB"]
    timing = (
        "Seconds are the preprocessing, plus the epochs at the median time of "
        f"{measures.TIMED_EPOCHS} in a process of their own."
    )
    return f"{markdown.table(header, rows)}\n\n{markdown.caption(results)}\n{timing}"


def _published(dataset: str, name: str) -> list[str]:
    clusters = (f"{score[dataset]:.3f}" for score in (published.NMI, published.HOMOGENEITY))
    return [dataset, name, "", "", published.accuracy("paper", dataset), *clusters, "", ""]


def figure(results: list[Result]) -> Figure:
    groups = markdown.grouped(results)
    drawn, axes = plots.grid(2, len(groups), height=1.9)
    for column, (dataset, variants) in zip(axes.T, groups.items(), strict=True):
        for one, percent in zip(column, (10, 20), strict=True):
            key = f"accuracy_{percent}"
            samples = {variant: markdown.percents(runs, key) for variant, runs in variants.items()}
            if percent == 20 and dataset in published.DATASETS:
                samples["published"] = [published.ACCURACY["paper"][dataset]]
            plots.dots(one, f"{dataset}, {percent}% of labels", samples)
    return drawn


TABLE = Study("table", published.MEASURED, 20, (*MODELS, RAW), measure, render, figure)
