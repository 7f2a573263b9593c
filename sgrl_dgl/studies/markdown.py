"""From a study's cells to Markdown."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sgrl_dgl.studies.results import Result

HEADER = "graph", "", "width, epochs", "20% of labels"


def table(header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> str:
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def grouped(results: list[Result]) -> dict[str, dict[str, list[Result]]]:
    """The runs of each variant of each data set."""
    groups: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        groups.setdefault(result["dataset"], {}).setdefault(result["variant"], []).append(result)
    return groups


def percents(runs: list[Result], key: str) -> list[float]:
    """Of every split of every run."""
    return [100 * value for run in runs for value in run[key]]


def mean(runs: list[Result], key: str) -> float:
    return float(np.mean([run[key] for run in runs]))


def mean_and_deviation(runs: list[Result], key: str) -> str:
    values = percents(runs, key)
    return f"{np.mean(values):.2f} ± {np.std(values):.2f}"


def shape(run: Result) -> str:
    """What was trained, in short."""
    settings = run["settings"]
    return f"{settings['hidden_dim']}, {settings['epochs']}" if settings else ""


def opening(runs: list[Result]) -> list[str]:
    """The cells under HEADER."""
    accuracy = mean_and_deviation(runs, "accuracy_20")
    return [runs[0]["dataset"], runs[0]["variant"], shape(runs[0]), accuracy]


def caption(results: list[Result]) -> str:
    graphs: dict[str, list[str]] = {}  # By their number of runs.
    for dataset, variants in grouped(results).items():
        counts = [len(runs) for runs in variants.values()]
        span = " to ".join(map(str, sorted({min(counts), max(counts)})))
        graphs.setdefault(f"{span} run{'s' * (span != '1')}", []).append(dataset)
    runs = " or ".join(
        span + f" ({', '.join(names)})" * (len(graphs) > 1) for span, names in graphs.items()
    )
    return (
        f"Accuracy in %: the mean and deviation over {runs} of "
        f"{len(results[0]['accuracy_20'])} splits. Published figures used 20% of the labels."
    )
