"""The paper's recipe with one thing changed: its ablation, and its number of hops."""

import functools
from typing import Any

from matplotlib.figure import Figure

from sgrl_dgl.evaluation.diagnostics import measure_spread
from sgrl_dgl.methods.recipes import settings_in_use
from sgrl_dgl.runs.report import plots
from sgrl_dgl.studies import markdown, measures, published
from sgrl_dgl.studies.results import Result
from sgrl_dgl.studies.study import Cell, Study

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
    return {
        "settings": settings_in_use(settings),
        "accuracy_20": measures.accuracy(cell, z),
        **measure_spread(z),
    }


def render(results: list[Result]) -> str:
    rows = []
    for dataset, variants in markdown.grouped(results).items():
        for variant, runs in variants.items():
            row = [*markdown.opening(runs), published.accuracy(variant, dataset)]
            distance, rank = (markdown.mean(runs, k) for k in ("centre_distance", "effective_rank"))
            rows.append([*row, f"{distance:.3f}", f"{rank:.0f}"])
    header = [*markdown.HEADER, "published", "centre distance", "effective rank"]
    return f"{markdown.table(header, rows)}\n\n{markdown.caption(results)}"


def figure(results: list[Result]) -> Figure:
    groups = markdown.grouped(results)
    drawn, axes = plots.grid(1, len(groups), width=4, height=2.2)
    for one, (dataset, variants) in zip(axes.flat, groups.items(), strict=True):
        samples = {v: markdown.percents(runs, "accuracy_20") for v, runs in variants.items()}
        plots.dots(one, f"{dataset}, accuracy in %", samples)
    return drawn


def _study(name: str, datasets: tuple[str, ...], variants: dict[str, dict[str, Any]]) -> Study:
    measured = functools.partial(measure, variants)
    return Study(name, datasets, 20, tuple(variants), measured, render, figure)


ABLATION = _study("ablation", published.MEASURED, ABLATIONS)
HOPS = _study("hops", ("photo",), HOP_COUNTS)
