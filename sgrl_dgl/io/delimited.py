"""From text with separators to a `Table`. `header.py` then decides what its first row is."""

import csv
import dataclasses
import io
import itertools
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import names
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note, note_and_warn

SEPARATORS = "\t;,|"  # Of two that fit equally the first wins: commas may be decimal ones.
SPACES = " "
SAMPLE_LINES, SAMPLE_LETTERS = 200, 2**20
MOST_TITLE_LINES, MOST_COLUMNS, WIDE = 8, 100_000, 50
_FILLED_LINE = re.compile(r"^[^\S\n]*\S.*", re.MULTILINE)
# "#tag" may be an id, so a comment needs a space or a second mark.
_COMMENT = re.compile(r"^ *(?:#(?:[ #].*)?|%(?:[ %].*)?)$", re.MULTILINE)


def parse_text(path: Path, text: str, header: bool | None) -> Table:
    comments = list(_COMMENT.finditer(text)) if "#" in text or "%" in text else []
    rest = _COMMENT.sub("", text) if comments else text
    sample = list(itertools.islice(_FILLED_LINE.finditer(rest), SAMPLE_LINES))
    sample = [line for i, line in enumerate(sample) if i < 20 or line.end() < SAMPLE_LETTERS]
    if not sample:
        raise InputError(f"{path} has no rows, only comments; export it again")
    separator, rows = _sniff(path, [line[0] for line in sample])
    if (width := _usual_width(rows)) > MOST_COLUMNS:
        raise InputError(
            f"{path} has {width:,} columns, and the limit is {MOST_COLUMNS:,}; use .npy"
        )
    start = 0 if header is False else _first_row(rows, width)
    for cells, line in zip(rows[:start], sample, strict=False):
        if any(cells) and all(map(_is_number, cells)):  # That is no title.
            raise _ragged(path, rest.count("\n", 0, line.start()) + 1, width, len(cells))
    if start:
        note(f"{path.name}: skipped {start} line(s) above the table: {sample[0][0][:40]!r}")
    above, body = rest.count("\n", 0, sample[start].start()), rest[sample[start].start() :]
    if len(rows[start]) == width - 1 and body[0] == '"' and any(r[-1] for r in rows[start + 1 :]):
        body = '""' + separator + body  # R leaves the column of row names out of its header.
    table = _cells(path, body, separator, width, above)

    blank = np.logical_and.reduce([column.is_empty() for column in table.columns])
    if blank.all():
        raise InputError(f"{path} has no rows; export it again")
    blanks = above + blank.sum() - start - len(comments)
    for count, what in (len(comments), "comment"), (blanks, "blank"):
        if count > 0:
            note(f"{path.name}: skipped {count:,} {what} line(s)")
    table = table.take(~blank) if blank.any() else table
    top = sum(text.count("\n", 0, comment.start()) < above for comment in comments[:above])
    _doubt_comments(table, text, comments, top)
    return dataclasses.replace(table, heading=tuple(comment[0] for comment in comments[:top]))


def _doubt_comments(table: Table, text: str, comments: list[re.Match], top: int) -> None:
    """Of those that could be rows. The first `top` stand above the table, as a header would."""
    for i, comment in enumerate(comments if table.separator != SPACES else []):
        cells = fields(comment[0], table.separator or "")
        if len(cells) == len(table.columns) and (i >= top or cells[1] in table.columns[1].values):
            line = text.count("\n", 0, comment.start()) + 1
            said = f"{comment[0][:40]!r} is skipped as a comment; if it is a row, quote its id"
            return note_and_warn(f"{table.path.name}, line {line}: {said}")


def _cells(
    path: Path, text: str, separator: str, width: int, above: int, quotes: bool = True
) -> Table:
    """A row for each line of the text, or for several where a quoted cell holds line breaks."""
    # A first row of words makes every column text. `dtype=str` would too, but it keeps pandas from
    # building Arrow strings directly, which is ten times as fast unless the table is wide.
    words = separator.join("x" * width) + "\n"
    try:
        frame = pd.read_csv(
            io.BytesIO((words + text).encode()),
            sep=r"\s+" if separator == SPACES else separator,
            header=None,
            names=range(width),
            dtype=object if width > WIDE else None,
            low_memory=False,  # One type for a whole column.
            na_filter=False,
            quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
            skip_blank_lines=False,  # So that rows keep their line numbers.
            skipinitialspace=True,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _ragged(path, int(found[1]) + above - 1, width, int(found[2])) from error
        if not (found := re.search(r"inside string starting at row (\d+)", str(error))):
            raise InputError(f"{path} is not a table ({str(error).strip()})") from error
        if separator == "\t":
            return _cells(path, text, separator, width, above, quotes=False)
        raise InputError(
            f"{path}, line {int(found[1]) + above}: a quote is never closed"
        ) from error
    if width > WIDE:
        columns = list(map(Column.of_text, frame.to_numpy().T))
    else:
        with ThreadPoolExecutor(4) as pool:
            columns = list(pool.map(Column.of_text, [frame[i].array for i in range(width)]))
    breaks = np.zeros(len(frame), int)
    for column in columns if '"' in text else []:
        breaks += np.array([value.count("\n") for value in column.values])[column.codes]
    lines = np.arange(len(frame)) + breaks.cumsum() - breaks
    while len(columns) > 2 and columns[-1].is_empty().all():  # Left by separators at line ends.
        columns.pop()
    table = Table(path, columns, lines + above + 1, separator)

    # pandas pads a short row, which would pass off a file that was cut short as empty cells.
    suspects = np.flatnonzero((columns[-1].is_empty() & ~columns[0].is_empty()) | (breaks > 0))
    raw = text.split("\n") if len(suspects) else []
    for row in suspects.tolist():
        spanned = raw[lines[row] : lines[row] + breaks[row] + 1]
        if not breaks[row] and (count := len(fields(spanned[0], separator, quotes))) < len(columns):
            raise _ragged(path, table.lines[row], len(columns), count)
        if breaks[row] and all(line.count(separator) == width - 1 for line in spanned):
            if separator == "\t":  # Tab-separated files often leave quotes as they are.
                return _cells(path, text, separator, width, above, quotes=False)
            said = f"a quoted cell holds {breaks[row]} more line(s) that look like rows"
            note_and_warn(f"{path.name}, {table.place(row)}: {said}; look for a stray quote")
    return table


def _ragged(path: Path, line: int, width: int, found: int) -> InputError:
    cure = "complete or delete the row" if found < width else "quote any cell with a separator"
    return InputError(
        f"{path}, line {line}: expected {width} fields, found {found}; {cure}. "
        "Delete a line of counts; give an adjacency list the extension .adjlist"
    )


def fields(line: str, separator: str, quotes: bool = True) -> list[str]:
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    try:
        cells = csv.reader([line], delimiter=separator, skipinitialspace=True, quoting=quoting)
        return [cell.strip() for cell in next(cells)]
    except csv.Error:  # An enormous field, so not this separator.
        return [line]


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of fields above 1. Titles come first, so a tie goes to later rows."""
    counts = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    return counts.most_common(1)[0][0] if counts else 1


def _sniff(path: Path, lines: list[str]) -> tuple[str, list[list[str]]]:
    """The separator that splits the most lines alike, and the lines split by it."""

    def share(separator: str) -> float:
        width = _usual_width(split[separator])
        return (width > 1) * sum(len(row) == width for row in split[separator]) / len(lines)

    split = {s: [fields(line, s) for line in lines] for s in SEPARATORS.replace("\t", "") + SPACES}
    split["\t"] = [fields(line, "\t", line.count('"') % 2 == 0) for line in lines]
    best = max(SEPARATORS, key=share)
    if share(best) < 0.5 and share(SPACES) > share(best) and best not in lines[-1]:
        best = SPACES
    if share(best) == 0:
        raise InputError(
            f"{path} has a single column, starting with {lines[0][:40]!r}; "
            "separate the columns with commas, semicolons, tabs or spaces"
        )
    return best, split[best]


def _first_row(rows: list[list[str]], width: int) -> int:
    """Where the table starts. A title as wide as it is known only by a header below."""
    for i, row in enumerate(rows[:MOST_TITLE_LINES]):
        below = [later for later in rows[i + 1 :] if len(later) == width]
        if len(row) == width and any(map(_is_number, row)):
            break
        if len(row) == width and all(row[:2]) and all(row[0] not in later for later in below):
            are_ends = names.is_name(row[0], names.SOURCE) and names.is_name(row[1], names.TARGET)
            over_numbers = all(row) and any(
                all(map(_is_number, c)) for c in zip(*below, strict=True)
            )
            if are_ends or names.is_name(row[0], names.ID) or (over_numbers and len(below) > 0):
                return i
    for i, row in enumerate(rows):
        if len(row) == width and any(row[1:]):
            return i
        if len(row) == width - 1 > 1 and not any(map(_is_number, row)):  # Above R's row names.
            return i
    return next(i for i, row in enumerate(rows) if len(row) == width)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+\d.,e]*\d[-+\d.,e]*", cell) is not None
