"""The kinds of plot that the report and the studies share. matplotlib is optional."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = (
    "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22",
    "#17becf", "#0b2a5b", "#ffd92f", "#98df8a", "#7b1349", "#aec7e8", "#00695c",
)  # fmt: skip
GREY = "#c4c4c4"


def grid(rows: int, columns: int, width: float = 3.2, height: float = 2.6) -> tuple[Figure, Any]:
    """A figure, and its [rows, columns] array of axes."""
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for one in axes.flat:
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize=8)
    return figure, axes


def curves(
    axes: Axes, title: str, xlabel: str, lines: Mapping[str, tuple[Sequence, Sequence]]
) -> None:
    for name, (x, y) in lines.items():
        axes.plot(x, y, label=name, marker="o" if len(x) < 10 else None, linewidth=1.3)
    axes.set_title(title, fontsize=10)
    axes.set_xlabel(xlabel, fontsize=9)


def dots(axes: Axes, title: str, samples: Mapping[str, Sequence[float]]) -> None:
    """Each sample's mean and deviation, one below the other."""
    means, deviations = ([f(values) for values in samples.values()] for f in (np.mean, np.std))
    axes.errorbar(means, list(samples), xerr=deviations, fmt="o", markersize=4)
    axes.set_title(title, fontsize=10)
    axes.set_ylim(len(samples) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)


def node_map(axes: Axes, title: str, points: Any, groups: Any) -> None:
    """Group i gets COLOURS[i]. Those beyond, and -1, are grey."""
    colours = [COLOURS[g] if 0 <= g < len(COLOURS) else GREY for g in groups]
    size = float(np.clip(8000 / len(colours), 4, 60))
    x, y = np.transpose(points)
    axes.scatter(x, y, c=colours, s=size, linewidths=0)
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()


def png(figure: Figure) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format="png", dpi=100, metadata={"Software": None})
    return out.getvalue()
