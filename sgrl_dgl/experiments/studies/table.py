"""The paper's main table: accuracy and clustering, with what each costs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sgrl_dgl.data.convert import as_inputs
from sgrl_dgl.data.principal import Balanced
from sgrl_dgl.evaluation import plots
from sgrl_dgl.experiments.studies import measures, published, tables
from sgrl_dgl.experiments.studies.results import Result
from sgrl_dgl.experiments.studies.study import Cell, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RAW, UNTRAINED = "raw features", "untrained encoder"
MODELS: dict[str, dict[str, Any]] = {
    "paper": {"recipe": "paper"},
    "fast": {"recipe": "fast"},
    UNTRAINED: {"recipe": "paper", "epochs": 0},
}


def measure(cell: Cell) -> Result:
    result: Result = {"settings": None}
    if cell.variant == RAW:
        x = as_inputs(cell.data).features
        assert x is not None
        z = Balanced.fit(x).transform(x)
    else:
        z, settings = measures.embeddings(cell, MODELS[cell.variant])
        result["settings"] = settings.in_use()
        if cell.seed == 0:
            result["cost"] = measures.cost(cell, settings)
    result |= {f"accuracy_{percent}": measures.accuracy(cell, z, percent) for percent in (10, 20)}
    return result | measures.clustering(cell, z)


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
        np.subtract(tables.percents(paired, key), tables.percents(before, key))
        for key in ("accuracy_10", "accuracy_20")
    )
    return [f"{gain.mean():+.2f} ± {gain.std():.2f}" for gain in differences]


def render(results: list[Result]) -> str:
    rows, groups = [], tables.grouped(results)
    for dataset, variants in groups.items():
        for variant, runs in variants.items():
            accuracy = (tables.mean_and_deviation(runs, f"accuracy_{p}") for p in (10, 20))
            clusters = (tables.mean(runs, key) for key in ("nmi", "homogeneity"))
            rows.append(
                [
                    dataset,
                    variant,
                    tables.shape(runs[0]),
                    *accuracy,
                    *map("{:.3f}".format, clusters),
                    *_cost(runs[0]),
                ]
            )
        if gains := _gains(variants):
            rows.append([dataset, "paper minus untrained", "", *gains, "", "", "", ""])
        if dataset in published.DATASETS:
            rows.append(_published(dataset, "published"))
    rows += [
        _published(d, "published; not measured here") for d in published.DATASETS if d not in groups
    ]
    header = [
        "graph",
        "",
        "width, epochs",
        "10% of labels",
        "20%",
        "NMI",
        "homogeneity",
        "s",
        "peak GB",
    ]
    timing = (
        "Seconds are the preprocessing, plus the epochs at the median time of "
        f"{measures.TIMED_EPOCHS} in a process of their own."
    )
    return f"{tables.markdown(header, rows)}\n\n{tables.caption(results)}\n{timing}"


def _published(dataset: str, name: str) -> list[str]:
    clusters = (f"{score[dataset]:.3f}" for score in (published.NMI, published.HOMOGENEITY))
    return [dataset, name, "", "", published.accuracy("paper", dataset), *clusters, "", ""]


def figure(results: list[Result]) -> "Figure":
    groups = tables.grouped(results)
    drawn, axes = plots.grid(2, len(groups), height=1.9)
    for column, (dataset, variants) in zip(axes.T, groups.items(), strict=True):
        for one, percent in zip(column, (10, 20), strict=True):
            samples = {
                v: tables.percents(runs, f"accuracy_{percent}") for v, runs in variants.items()
            }
            if percent == 20 and dataset in published.DATASETS:
                samples["published"] = [published.ACCURACY["paper"][dataset]]
            plots.dots(one, f"{dataset}, {percent}% of labels", samples)
    return drawn


TABLE = Study(
    "table", ("photo", "computers", "cs", "physics"), 20, (*MODELS, RAW), measure, render, figure
)
