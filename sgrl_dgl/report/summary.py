"""The scores of metrics.json as tables of text, for the terminal and for the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

PERCENT, FRACTION = (100, 2), (1, 4)  # A factor, and the decimals shown.
LABEL_SCORES = {
    "accuracy": ("accuracy, %", PERCENT),
    "macro_f1": ("macro-F1, %", PERCENT),
    "nmi": ("NMI", FRACTION),
    "homogeneity": ("homogeneity", FRACTION),
}
UNTRAINED = "untrained encoder"
LINK_SCORES = {"recall": ("recall@10", FRACTION), "auc": ("AUC", FRACTION)}


@dataclass(frozen=True)
class Summary:
    title: str
    rows: list[list[str]]  # The header first.
    protocol: str

    def __str__(self) -> str:
        return f"{aligned(self.rows)}\nprotocol: {self.protocol}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def summaries(metrics: dict[str, Any]) -> list[Summary]:
    method = metrics["settings"].get("method", "sgrl").upper()
    runs = f"; {metrics['runs']} run{'s' * (metrics['runs'] > 1)}"
    found = []
    if metrics["scores"]:
        names = {"trained": method, "start": "its start, no steps", "untrained": UNTRAINED}
        rows = _rows(metrics["dataset"], metrics["scores"], names, LABEL_SCORES)
        found.append(Summary("Labels", rows, metrics["protocol"]["description"] + runs))
    if metrics.get("links"):
        names = {"trained": f"{method}, cosine alone", "untrained": f"{UNTRAINED}, cosine alone"}
        names["suggested"] = "suggested links"
        rows = _rows("links", metrics["links"], names, LINK_SCORES)
        found.append(Summary("Links", rows, metrics["link_protocol"] + runs))
    return found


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

    body = [
        [names.get(row, row.replace("_", " ")), *(cell(found, key) for key in columns)]
        for row, found in scores.items()
    ]
    return [[corner, *(title for title, _ in columns.values())], *body]
