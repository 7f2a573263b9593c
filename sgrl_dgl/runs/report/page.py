"""One HTML page about a run, which needs no other file and runs no script."""

import base64
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.data.targets import MULTILABEL, REGRESSION, is_known, task_of
from sgrl_dgl.evaluation.diagnostics import MAX_SAMPLE_ROWS, measure_spread, tsne
from sgrl_dgl.io.ids import numbered_ids
from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.runs.report import plots
from sgrl_dgl.runs.report.summary import Metrics, method_name, summaries
from sgrl_dgl.tasks.kmeans import kmeans
from sgrl_dgl.tasks.probe import l2_normalise

# The map is coloured by so many k-means clusters without labels, or quantiles of a number.
MAP_CLUSTERS = 8
MAP_QUANTILES = 5

# Beyond either, the page warns of collapse.
MAX_CENTRE_NORM = 0.99
MIN_EFFECTIVE_RANK = 2

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 58rem; margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 1.4rem 0 .4rem }
img { max-width: 100% } .note { color: #57606a; font-size: .85rem } .warning { color: #b3261e }
.scroll { overflow-x: auto } table { border-collapse: collapse; white-space: nowrap }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #d8dee4 }
.map { display: flex; flex-wrap: wrap; align-items: center; gap: 1rem }
.map ul { list-style: none; padding: 0; flex: 1 12rem }
</style>"""

_COLLAPSE_WARNING = (
    '<p class="warning">The embeddings are nearly alike, or lie on a line. Unless the features '
    "do too, training has collapsed: try lower learning rates.</p>"
)


class _Colouring(NamedTuple):
    """The groups that colour the map."""

    groups: np.ndarray  # Each shown node's group, or -1.
    names: list[str]  # Of the groups.
    meaning: str  # It completes "coloured by".


def shown_nodes(data: GraphData) -> np.ndarray:
    """Return the sample of nodes that the page maps and checks for collapse."""
    return sample_indices(len(data.node_ids), MAX_SAMPLE_ROWS)


def render(
    data: GraphData,
    metrics: Metrics,
    losses: pd.DataFrame,
    rows: np.ndarray,
    control: np.ndarray,
    communities: np.ndarray | None = None,
) -> str:
    """Return the page as HTML.

    `rows` and `control` are the trained and the untrained embeddings of the `shown_nodes`.
    `communities` holds the community of every node, if any were found.
    """
    settings = metrics["settings"]
    training = (
        f"{method_name(metrics)}, {settings['recipe']} recipe, width "
        f"{settings['hidden_dim']}, seed {settings['seed']}: {metrics['epochs']} epochs in "
        f"{metrics['train_seconds']:.1f} s. Model {metrics['model_id']}."
    )
    elements = [_HEAD, _tag("title", data.name), _tag("h1", data.name), _tag("p", training)]
    for summary in summaries(metrics):
        elements.append(_tag("h2", summary.title))
        elements.append(_table(summary.header, summary.rows))
        elements.append(_note(f"Protocol: {summary.protocol}."))
    elements += _map_section(data, rows, communities)
    elements += _collapse_section(rows, control)
    if len(losses):
        elements += _loss_section(losses)
    notes = "".join(_tag("li", note) for note in [data.describe(), *data.notes])
    elements += [_tag("h2", "What was read"), f"<ul>{notes}</ul></html>\n"]
    return "\n".join(elements)


def _map_section(data: GraphData, rows: np.ndarray, communities: np.ndarray | None) -> list[str]:
    """Return the t-SNE map of the shown nodes, with its legend."""
    nodes = shown_nodes(data)
    groups, names, meaning = _choose_colouring(data, nodes, rows, communities)
    by_size = pd.Series(groups[groups >= 0]).value_counts().index
    coloured_groups = by_size[: len(plots.COLOURS)].sort_values()
    colour_numbers = coloured_groups.get_indexer(groups)

    # The legend is text and no part of the picture, since a browser has every font.
    legend = ""
    for group, colour in zip(coloured_groups, plots.COLOURS, strict=False):
        legend += _legend_item(names[group], colour)
    if (colour_numbers < 0).any():
        legend += _legend_item("another label, or none", plots.GREY)

    figure, axes = plots.grid(1, 1, width=5.6, height=4)
    plots.node_map(axes[0, 0], "", tsne(rows), colour_numbers)
    caption = f"t-SNE of {len(nodes):,} of the {len(data.node_ids):,} nodes, coloured by {meaning}."
    return [
        _tag("h2", "Map"),
        f'<div class="map">{_image(figure, "A t-SNE map of the nodes")}<ul>{legend}</ul></div>',
        _note(caption),
    ]


def _choose_colouring(
    data: GraphData, nodes: np.ndarray, rows: np.ndarray, communities: np.ndarray | None
) -> _Colouring:
    """Colour the nodes by their communities, or else by their labels, or else by k-means."""
    if communities is not None:
        names = [f"cluster {i}" for i in range(communities.max() + 1)]
        return _Colouring(communities[nodes], names, "cluster")
    if data.labels is not None and is_known(data.labels[nodes]).any():
        return _colour_by_label(data.labels[nodes], data.class_names)

    unit_rows = l2_normalise(rows)
    num_distinct = len(np.unique(unit_rows.round(4), axis=0))
    groups = kmeans(unit_rows, min(MAP_CLUSTERS, num_distinct), seed=0)
    names = [f"cluster {i + 1}" for i in range(MAP_CLUSTERS)]
    return _Colouring(groups, names, "k-means cluster")


def _colour_by_label(y: np.ndarray, class_names: list[str] | None) -> _Colouring:
    """Colour the nodes by the quantile of their number, their commonest label, or their class."""
    if task_of(y) == REGRESSION:
        upper_bounds = np.unique(np.nanquantile(y, np.linspace(0, 1, MAP_QUANTILES + 1)[1:]))
        groups = np.where(is_known(y), np.searchsorted(upper_bounds, y), -1)
        return _Colouring(groups, [f"up to {bound:.4g}" for bound in upper_bounds], "label")
    if task_of(y) == MULTILABEL:
        label_counts = (y > 0).sum(axis=0)
        commonest = (y * label_counts).argmax(axis=1)
        groups = np.where(y.max(axis=1) > 0, commonest, -1)
        return _Colouring(groups, class_names or numbered_ids(y.shape[1]), "their commonest label")
    return _Colouring(y, class_names or numbered_ids(y.max() + 1), "label")


def _collapse_section(rows: np.ndarray, control: np.ndarray) -> list[str]:
    """Return how far the embeddings spread, with a warning if they seem to have collapsed."""
    trained = measure_spread(rows)
    table_rows = []
    for name, measures in {
        "trained": trained,
        "untrained encoder": measure_spread(control),
    }.items():
        cells = [name, f"{measures['centre_norm']:.3f}", f"{measures['effective_rank']:.1f}"]
        table_rows.append(cells)

    header = ["", "centre norm", "effective rank"]
    elements = [_tag("h2", "Collapse checks"), _table(header, table_rows)]
    if trained["centre_norm"] > MAX_CENTRE_NORM or trained["effective_rank"] < MIN_EFFECTIVE_RANK:
        elements.append(_COLLAPSE_WARNING)
    explanation = (
        "The centre norm is the length of the mean unit vector, and 1 if all nodes are alike. "
        "The effective rank counts the directions in use around that centre. The page warns "
        f"above {MAX_CENTRE_NORM} and below {MIN_EFFECTIVE_RANK}."
    )
    return [*elements, _note(explanation)]


def _loss_section(losses: pd.DataFrame) -> list[str]:
    """Return a plot of each loss over the epochs."""
    figure, axes_grid = plots.grid(1, losses.shape[1], width=4, height=2.3)
    for axes, name in zip(axes_grid.flat, losses, strict=True):
        plots.curves(axes, name, "epoch", {name: (losses.index, losses[name])})
    return [_tag("h2", "Losses"), _image(figure, "The losses of each epoch")]


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _legend_item(name: str, colour: str) -> str:
    return f'<li><b style="color:{colour}">●</b> {escape(name)}</li>'


def _table(header: list[str], rows: list[list[str]]) -> str:
    """Return an HTML table, which scrolls sideways on a narrow screen."""
    lines = ["".join(_tag("th", cell) for cell in header)]
    for row in rows:
        lines.append("".join(_tag("td", cell) for cell in row))
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="scroll"><table>{body}</table></div>'


def _image(figure: Figure, alt: str) -> str:
    """Return an image element that holds the figure itself."""
    source = base64.b64encode(plots.png(figure)).decode()
    return f'<img alt="{alt}" src="data:image/png;base64,{source}">'
