"""One HTML page about a run, which needs no other file and runs no script."""

import base64
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sgrl_dgl.data import GraphData
from sgrl_dgl.data.targets import NUMBERS, TAGS, is_known, task_of
from sgrl_dgl.evaluation.diagnostics import MOST_ROWS, spread, tsne
from sgrl_dgl.io.ids import numbered
from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.runs.report import plots
from sgrl_dgl.runs.report.summary import summaries
from sgrl_dgl.tasks.clusters import clusters
from sgrl_dgl.tasks.probe import l2_normalised

CLUSTERS, QUANTILES = 8, 5
HIGH_CENTRE_NORM, LOW_RANK = 0.99, 2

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


def shown_nodes(data: GraphData) -> np.ndarray:
    return sample_indices(len(data.node_ids), MOST_ROWS)


def render(
    data: GraphData,
    metrics: dict[str, Any],
    losses: pd.DataFrame,
    rows: np.ndarray,
    control: np.ndarray,
    communities: np.ndarray | None = None,
) -> str:
    """`rows` and `control` are the trained and the untrained embeddings of the shown nodes."""
    nodes, settings = shown_nodes(data), metrics["settings"]
    trained = (
        f"{settings.get('method', 'sgrl').upper()}, {settings['recipe']} recipe, width "
        f"{settings['hidden_dim']}, seed {settings['seed']}: {metrics['epochs']} epochs in "
        f"{metrics['train_seconds']:.1f} s. Model {metrics['model_id']}."
    )
    parts = [_HEAD, _tag("title", data.name), _tag("h1", data.name), _tag("p", trained)]
    for summary in summaries(metrics):
        protocol = _note(f"Protocol: {summary.protocol}.")
        parts += [_tag("h2", summary.title), _table(summary.rows), protocol]
    parts += [_tag("h2", "Map"), *_map(data, nodes, rows, communities)]
    parts += [_tag("h2", "Collapse checks"), *_collapse(rows, control)]
    if len(losses):
        figure, axes = plots.grid(1, losses.shape[1], width=4, height=2.3)
        for one, name in zip(axes.flat, losses, strict=True):
            plots.curves(one, name, "epoch", {name: (losses.index, losses[name])})
        parts += [_tag("h2", "Losses"), _image(figure, "The losses of each epoch")]
    notes = "".join(_tag("li", note) for note in [data.describe(), *data.notes])
    return "\n".join([*parts, _tag("h2", "What was read"), f"<ul>{notes}</ul></html>\n"])


def _groups(
    data: GraphData, nodes: np.ndarray, rows: np.ndarray, communities: np.ndarray | None
) -> tuple[np.ndarray, list[str], str]:
    """What colours the map: each shown node's group or -1, the groups' names, and what they are."""
    if communities is not None:
        return communities[nodes], [f"cluster {i}" for i in range(communities.max() + 1)], "cluster"
    if data.labels is None or not is_known(y := data.labels[nodes]).any():
        unit = l2_normalised(rows)
        groups = clusters(unit, min(CLUSTERS, len(np.unique(unit.round(4), axis=0))), 0)
        return groups, [f"cluster {i + 1}" for i in range(CLUSTERS)], "k-means cluster"
    if task_of(y) == NUMBERS:
        ends = np.unique(np.nanquantile(y, np.linspace(0, 1, QUANTILES + 1)[1:]))
        groups = np.where(is_known(y), np.searchsorted(ends, y), -1)
        return groups, [f"up to {end:.4g}" for end in ends], "label"
    if task_of(y) == TAGS:
        groups = np.where(y.max(axis=1) > 0, (y * (y > 0).sum(axis=0)).argmax(axis=1), -1)
        return groups, data.class_names or numbered(y.shape[1]), "their commonest label"
    return y, data.class_names or numbered(y.max() + 1), "label"


def _map(
    data: GraphData, nodes: np.ndarray, rows: np.ndarray, communities: np.ndarray | None
) -> list[str]:
    groups, names, by = _groups(data, nodes, rows, communities)
    # The largest groups get the colours. Their names stay in the page, which has every font.
    largest = pd.Series(groups[groups >= 0]).value_counts().index[: len(plots.COLOURS)]
    largest = largest.sort_values()
    colours = largest.get_indexer(groups)
    legend = list(zip((names[i] for i in largest), plots.COLOURS, strict=False))
    legend += [("another label, or none", plots.GREY)] * bool((colours < 0).any())
    items = "".join(f'<li><b style="color:{c}">●</b> {escape(name)}</li>' for name, c in legend)

    figure, axes = plots.grid(1, 1, width=5.6, height=4)
    plots.node_map(axes[0, 0], "", tsne(rows), colours)
    return [
        f'<div class="map">{_image(figure, "A t-SNE map of the nodes")}<ul>{items}</ul></div>',
        _note(f"t-SNE of {len(nodes):,} of the {len(data.node_ids):,} nodes, coloured by {by}."),
    ]


def _collapse(rows: np.ndarray, control: np.ndarray) -> list[str]:
    found = {"trained": spread(rows), "untrained encoder": spread(control)}
    body = [[k, f"{v['centre_norm']:.3f}", f"{v['effective_rank']:.1f}"] for k, v in found.items()]
    ours = found["trained"]
    collapsed = ours["centre_norm"] > HIGH_CENTRE_NORM or ours["effective_rank"] < LOW_RANK
    verdict = (
        '<p class="warning">The embeddings are nearly alike, or lie on a line. Unless the features '
        "do too, training has collapsed: try lower learning rates.</p>"
    )
    return [
        _table([["", "centre norm", "effective rank"], *body]),
        *[verdict] * collapsed,
        _note(
            "The centre norm is the length of the mean unit vector, and 1 if all nodes are alike. "
            "The effective rank counts the directions in use around that centre. The page warns "
            f"above {HIGH_CENTRE_NORM} and below {LOW_RANK}."
        ),
    ]


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _table(rows: Iterable[list[str]]) -> str:
    lines = ("".join(_tag("td" if i else "th", c) for c in row) for i, row in enumerate(rows))
    return f'<div class="scroll"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def _image(figure: Figure, alt: str) -> str:
    source = base64.b64encode(plots.png(figure)).decode()
    return f'<img alt="{alt}" src="data:image/png;base64,{source}">'
