"""The scores of metrics.json as tables of text, for the terminal and for the report."""

from dataclasses import dataclass
from typing import Any

from sgrl_dgl.evaluation.score_names import LABEL_SCORES, LINK_SCORES, PERCENT
from sgrl_dgl.text_tables import aligned

UNTRAINED, MOST_SIZES = "untrained encoder", 12


@dataclass(frozen=True)
class Summary:
    title: str
    rows: list[list[str]]  # The header first.
    protocol: str

    def __str__(self) -> str:
        return f"{aligned(self.rows)}\nprotocol: {self.protocol}"


def summaries(metrics: dict[str, Any]) -> list[Summary]:
    method = metrics["settings"].get("method", "sgrl").upper()
    runs = f"; {metrics['runs']} run{'s' * (metrics['runs'] > 1)}"
    found = []
    if metrics["scores"]:
        names = {"trained": method, "start": "its start, no steps", "untrained": UNTRAINED}
        names["boosting"] = "gradient boosting"
        rows = _rows(metrics["dataset"], metrics["scores"], names, LABEL_SCORES)
        found.append(Summary("Labels", rows, metrics["protocol"]["description"] + runs))
    if metrics.get("links"):
        names = {"trained": f"{method}, cosine alone", "untrained": f"{UNTRAINED}, cosine alone"}
        names["suggested"] = "suggested links"
        names |= {row: f"SVD of rank {row[4:]}" for row in metrics["links"] if row[:4] == "svd_"}
        rows = _rows("links", metrics["links"], names, LINK_SCORES)
        found.append(Summary("Links", rows, metrics["link_protocol"] + runs))
    if metrics.get("clusters"):
        found.append(_communities(metrics["clusters"], method))
    return found


def _communities(clusters: dict[str, Any], method: str) -> Summary:
    def row(name: str, found: dict[str, Any]) -> list[str]:
        sizes = [f"{size:,}" for size in found["sizes"]]
        shown = " ".join(
            sizes if len(sizes) <= MOST_SIZES else [*sizes[: MOST_SIZES - 1], "…", sizes[-1]]
        )
        scores = (f"{found[key]:.4f}" for key in ("modularity", "nmi") if key in found)
        return [name, f"{len(sizes):,}", *scores, shown]

    names = {"trained": method, "louvain": "Louvain"}
    header = [
        "communities",
        "number",
        "modularity",
        *["NMI"] * ("nmi" in clusters["trained"]),
        "sizes",
    ]
    rows = [row(name, clusters[key]) for key, name in names.items() if key in clusters]
    return Summary("Communities", [header, *rows], clusters["protocol"])


def _rows(
    corner: str,
    scores: dict[str, dict[str, Any]],
    names: dict[str, str],
    columns: dict[str, tuple[str, tuple[int, int]]],
) -> list[list[str]]:
    def cell(found: dict[str, Any], key: str) -> str:
        if key not in found:
            return ""
        factor, decimals = columns[key][1]
        shown = [found[key], found[f"{key}_std"]][: len(found[f"{key}_values"])]
        return " ± ".join(f"{factor * value:.{decimals}f}" for value in shown)

    columns = {key: v for key, v in columns.items() if any(key in row for row in scores.values())}
    body = [
        [names.get(row, row.replace("_", " ")), *(cell(found, key) for key in columns)]
        for row, found in scores.items()
    ]
    return [
        [corner, *(title + ", %" * (shown == PERCENT) for title, shown in columns.values())],
        *body,
    ]
