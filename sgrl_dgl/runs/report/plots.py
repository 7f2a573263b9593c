"""The kinds of plot that the report and the studies share. matplotlib is optional."""

import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = (
    "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22",
    "#17becf", "#0b2a5b", "#ffd92f", "#98df8a", "#7b1349", "#aec7e8", "#00695c",
)  # fmt: skip
GREY = "#c4c4c4"
MAX_MARKED_POINTS = 9  # A longer curve is drawn without markers.


def grid(
    rows: int, columns: int, width: float = 3.2, height: float = 2.6
) -> tuple[Figure, np.ndarray]:
    """Return a figure and its [rows, columns] array of axes, each of this size in inches."""
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes_grid = figure.subplots(rows, columns, squeeze=False)
    for axes in axes_grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, axes_grid


def curves(
    axes: Axes, title: str, xlabel: str, lines: Mapping[str, tuple[Sequence, Sequence]]
) -> None:
    """Draw a curve for each named pair of x and y values."""
    for name, (x, y) in lines.items():
        marker = "o" if len(x) <= MAX_MARKED_POINTS else None
        axes.plot(x, y, label=name, marker=marker, linewidth=1.3)
    axes.set_title(title, fontsize=10)
    axes.set_xlabel(xlabel, fontsize=9)


def dots(axes: Axes, title: str, samples: Mapping[str, Sequence[float]]) -> None:
    """Draw each sample's mean and deviation, one below the other."""
    means = [np.mean(values) for values in samples.values()]
    deviations = [np.std(values) for values in samples.values()]
    axes.errorbar(means, list(samples), xerr=deviations, fmt="o", markersize=4)
    axes.set_title(title, fontsize=10)
    axes.set_ylim(len(samples) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)


def reliability(axes: Axes, stated: np.ndarray, observed: np.ndarray, counts: np.ndarray) -> None:
    """Draw how often each group of stated probabilities is true, beside the diagonal."""
    axes.plot([0, 100], [0, 100], color=GREY, linewidth=1, zorder=0)
    axes.scatter(100 * stated, 100 * observed, s=15 + 200 * counts / counts.sum(), clip_on=False)
    axes.set_xlabel("stated probability, %", fontsize=9)
    axes.set_ylabel("true, %", fontsize=9)
    axes.set(xlim=(0, 100), ylim=(0, 100))


def node_map(axes: Axes, title: str, points: npt.ArrayLike, groups: Iterable[int]) -> None:
    """Draw [n, 2] points. Group i gets COLOURS[i]; those beyond, and -1, are grey."""
    colours = [COLOURS[group] if 0 <= group < len(COLOURS) else GREY for group in groups]
    marker_area = float(np.clip(8000 / len(colours), 4, 60))
    x, y = np.transpose(points)
    axes.scatter(x, y, c=colours, s=marker_area, linewidths=0)
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()


def png(figure: Figure) -> bytes:
    """Return the figure as a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()
