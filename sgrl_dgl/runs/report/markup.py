"""The HTML elements of the report. Each escapes its text, so a user's names stay text."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

from sgrl_dgl.runs.report import plots

HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 58rem; margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 1.8rem 0 .4rem }
h3 { font-size: 1rem; margin: 1.2rem 0 .3rem }
img { max-width: 100% } .note { color: #57606a; font-size: .85rem } .warning { color: #b3261e }
.verdict { background: #f1f6fb; border-left: 4px solid #1f77b4; padding: .2rem 1rem }
.verdict p { margin: .6rem 0; font-size: 1.05rem }
.text { white-space: normal; overflow-wrap: normal; font-size: .9rem }
.scroll { overflow-x: auto } table { border-collapse: collapse; white-space: nowrap }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #d8dee4 }
.matrix { font-size: .85rem } .matrix th, .matrix td { padding: .2rem .5rem }
.matrix td { text-align: right; min-width: 1.6rem }
.bars { display: grid; grid-template-columns: minmax(0, 24rem) minmax(7rem, 1fr); gap: .2rem 1rem }
.bars i { display: inline-block; height: .7rem; margin-right: .4rem; background: #1f77b4 }
.map { display: flex; flex-wrap: wrap; align-items: center; gap: 1rem }
.map ul { list-style: none; padding: 0; flex: 1 12rem }
</style>"""

MAX_BAR_PERCENT = 65  # Of its cell, which also holds the number.


def tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def legend_item(name: str, colour: str) -> str:
    return f'<li><b style="color:{colour}">●</b> {escape(name)}</li>'


def table(header: Sequence[str], rows: Iterable[Sequence[str]], wraps: bool = False) -> str:
    """Return a table. Where it is too wide, its text `wraps`, or else it scrolls sideways."""
    lines = ["".join(tag("th", cell) for cell in header)]
    for row in rows:
        lines.append("".join(tag("td", cell) for cell in row))
    return _scrolling(lines, "text" if wraps else "scores")


def confusion_matrix(names: list[str], counts: list[list[int]]) -> str:
    """Return counts[true][predicted], each shaded by its share of its row. Names may be long, so
    the columns go by number."""
    numbers = "".join(f"<td><b>{i + 1}</b></td>" for i in range(len(names)))
    lines = [f"{tag('th', 'true class; predicted as')}{numbers}<td><b>found</b></td>"]
    for i, (name, row) in enumerate(zip(names, counts, strict=True)):
        total = sum(row)
        line = tag("th", f"{i + 1}. {name}")
        for j, count in enumerate(row):
            colour = "31,119,180" if i == j else "214,39,40"
            opacity = 0.5 * (count / max(1, total)) ** 0.5
            line += f'<td style="background:rgba({colour},{opacity:.2f})">{count:,}</td>'
        lines.append(line + tag("td", f"{row[i] / total:.0%}" if total else ""))
    return _scrolling(lines, "matrix")


def bars(shares: Iterable[tuple[str, float]]) -> str:
    """Return a bar for each name's share."""
    cells = ""
    for name, share in shares:
        bar = f'<i style="width:{MAX_BAR_PERCENT * share:.1f}%"></i>'
        cells += f"{tag('span', name)}<span>{bar}{share:.0%}</span>"
    return f'<div class="bars">{cells}</div>'


def image(figure: Figure, alt: str) -> str:
    """Return an image element that holds the figure itself."""
    source = base64.b64encode(plots.png(figure)).decode()
    return f'<img alt="{escape(alt)}" src="data:image/png;base64,{source}">'


def _scrolling(lines: list[str], style: str) -> str:
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="scroll"><table class="{style}">{body}</table></div>'
