"""Guesses from a text table's first lines: its separator, its width, and where it starts."""

import csv
import re
from collections import Counter

from sgrl_dgl.io import names

SEPARATORS = "\t;,|"  # Of two that fit equally the first wins: commas may be decimal ones.
SPACES = " "  # As a separator, it stands for any run of spaces and tabs.
# MovieLens separates its columns by "::". Parsers take one character, so this one replaces it.
DOUBLE_COLON = "\x1f"
SEPARATOR_NAMES = {
    "\t": "tabs",
    ";": "semicolons",
    ",": "commas",
    "|": "pipes",
    SPACES: "spaces",
    DOUBLE_COLON: "double colons",
}
MIN_REGULAR_SHARE = 0.5  # Spaces are tried only if no other separator splits so many lines alike.
MAX_TITLE_LINES = 8

# A whole cell in quotes, as CSV writes one. It may hold line breaks.
QUOTED_CELL = r'(?<![^\n,;\t| ])"[^"]*(?:""[^"]*)*"(?![^\n,;\t| ])'
_NUMBER = re.compile(r"[-+\d.,e]*\d[-+\d.,e]*")


def split_line(line: str, separator: str, quotes: bool = True) -> list[str]:
    """Return a line's stripped cells. Without `quotes`, a quote is a character like any other."""
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
    if separator == DOUBLE_COLON:
        return [cell.strip() for cell in re.split(f"::|{DOUBLE_COLON}", line)]
    try:
        reader = csv.reader(
            [line],
            delimiter=separator,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        )
        return [cell.strip() for cell in next(reader)]
    except csv.Error:  # An enormous field, so not this separator.
        return [line]


def guess_separator(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Return the separator that splits the most lines alike, and the lines split by it."""
    rows_by_separator = {}
    for separator in SEPARATOR_NAMES:
        rows = []
        for line in lines:
            # Tab-separated files often leave quotes as they are.
            has_stray_quote = separator == "\t" and line.count('"') % 2 == 1
            rows.append(split_line(line, separator, quotes=not has_stray_quote))
        rows_by_separator[separator] = rows
    shares = {separator: _regular_share(rows) for separator, rows in rows_by_separator.items()}

    best = max(SEPARATORS, key=lambda separator: shares[separator])
    fits_poorly = shares[best] < MIN_REGULAR_SHARE and best not in lines[-1]
    if fits_poorly and shares[SPACES] > shares[best]:
        best = SPACES
    # Ids such as "std::vector" have double colons too, so those must fit better than all else.
    if shares[DOUBLE_COLON] > max(shares[best], shares[SPACES]):
        best = DOUBLE_COLON
    return best, rows_by_separator[best]


def _regular_share(rows: list[list[str]]) -> float:
    """Return the share of rows that have the usual width, or 0 if none has several cells."""
    width = usual_width(rows)
    if width == 1:
        return 0
    return sum(len(row) == width for row in rows) / len(rows)


def usual_width(rows: list[list[str]]) -> int:
    """Return the commonest number of cells above 1, or else 1."""
    # Titles come first, so a tie goes to the later rows.
    counts = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    return counts.most_common(1)[0][0] if counts else 1


def count_title_rows(rows: list[list[str]], width: int) -> int:
    """Return how many rows stand above the table."""
    if width == 1:
        return 0
    # A title that is as wide as the table is known only by a clear header below it.
    for i, row in enumerate(rows[:MAX_TITLE_LINES]):
        if len(row) != width:
            continue
        if any(map(looks_like_number, row)):
            break
        if _is_clear_header(row, [later for later in rows[i + 1 :] if len(later) == width]):
            return i

    for i, row in enumerate(rows):
        if len(row) == width and any(row[1:]):
            return i
        # R's header has no cell above the row names.
        is_one_short = len(row) == width - 1 and len(row) > 1
        if is_one_short and not any(map(looks_like_number, row)):
            return i
    return next(i for i, row in enumerate(rows) if len(row) == width)


def _is_clear_header(row: list[str], below: list[list[str]]) -> bool:
    """Return whether a row of words has known names, or stands above a column of numbers."""
    if not all(row[:2]) or any(row[0] in later for later in below):
        return False
    if names.is_name(row[0], names.SOURCE) and names.is_name(row[1], names.TARGET):
        return True
    if names.is_name(row[0], names.ID):
        return True
    columns = zip(*below, strict=True)
    return all(row) and any(all(map(looks_like_number, column)) for column in columns)


def looks_like_number(cell: str) -> bool:
    """Return whether the cell has a digit, and only the characters of a number."""
    return _NUMBER.fullmatch(cell) is not None
