"""The paper's recipe with one thing changed: its ablation, and its number of hops."""

import functools
from typing import TYPE_CHECKING, Any

from sgrl_dgl.evaluation import plots
from sgrl_dgl.evaluation.diagnostics import spread
from sgrl_dgl.experiments.studies import measures, published, tables
from sgrl_dgl.experiments.studies.results import Result
from sgrl_dgl.experiments.studies.study import Cell, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ABLATIONS: dict[str, dict[str, Any]] = {
    "SGRL": {},
    "without TCM": {"without": ["tcm"]},
    "without EMA": {"without": ["ema"]},
    "without RSM": {"without": ["rsm"]},
    "without RSM and TCM": {"without": ["rsm", "tcm"]},
    "untrained encoder": {"epochs": 0},
}
HOP_COUNTS: dict[str, dict[str, Any]] = {f"k = {k}": {"hops": k} for k in (0, 1, 3, 5, 7)}


def measure(variants: dict[str, dict[str, Any]], cell: Cell) -> Result:
    z, settings = measures.embeddings(cell, {"recipe": "paper", **variants[cell.variant]})
    return {"settings": settings.in_use(), "accuracy_20": measures.accuracy(cell, z), **spread(z)}


def render(results: list[Result]) -> str:
    rows = [
        [
            dataset,
            variant,
            tables.shape(runs[0]),
            tables.mean_and_deviation(runs, "accuracy_20"),
            published.accuracy(variant, dataset),
            f"{tables.mean(runs, 'centre_distance'):.3f}",
            f"{tables.mean(runs, 'effective_rank'):.0f}",
        ]
        for dataset, variants in tables.grouped(results).items()
        for variant, runs in variants.items()
    ]
    header = [
        "graph",
        "",
        "width, epochs",
        "20% of labels",
        "published",
        "centre distance",
        "effective rank",
    ]
    return f"{tables.markdown(header, rows)}\n\n{tables.caption(results)}"


def figure(results: list[Result]) -> "Figure":
    groups = tables.grouped(results)
    drawn, axes = plots.grid(1, len(groups), width=4, height=2.2)
    for one, (dataset, variants) in zip(axes.flat, groups.items(), strict=True):
        samples = {v: tables.percents(runs, "accuracy_20") for v, runs in variants.items()}
        plots.dots(one, f"{dataset}, accuracy in %", samples)
    return drawn


def _study(name: str, datasets: tuple[str, ...], variants: dict[str, dict[str, Any]]) -> Study:
    measured = functools.partial(measure, variants)
    return Study(name, datasets, 20, tuple(variants), measured, render, figure)


ABLATION = _study("ablation", ("photo", "computers", "cs", "physics"), ABLATIONS)
HOPS = _study("hops", ("photo",), HOP_COUNTS)
