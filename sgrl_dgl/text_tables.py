"""Tables as text, for a terminal or for Markdown."""

from collections.abc import Iterable, Sequence

COLUMN_GAP = "   "


def format_table(
    header: Sequence[object], rows: Iterable[Sequence[object]], *, markdown: bool = False
) -> str:
    """Return the table as lines of text, with each column aligned on the left."""
    cells = [list(map(str, row)) for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if markdown:
        cells.insert(1, ["-" * width for width in widths])

    lines = []
    for row in cells:
        padded = map(str.ljust, row, widths)
        if markdown:
            lines.append(f"| {' | '.join(padded)} |")
        else:
            lines.append(COLUMN_GAP.join(padded).rstrip())
    return "\n".join(lines)
