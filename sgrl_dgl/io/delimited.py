"""From text with separators to a `Table`. `header.py` then decides what its first row is."""

import csv
import dataclasses
import io
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io.files import File
from sgrl_dgl.io.separators import (
    SPACES,
    count_title_rows,
    guess_separator,
    looks_like_number,
    split_line,
    usual_width,
)
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note, note_and_warn

# The layout is guessed from a sample of lines. Where they are very long, fewer are taken.
MAX_SAMPLE_LINES = 200
MIN_SAMPLE_LINES = 20
MAX_SAMPLE_CHARACTERS = 2**20
MAX_COLUMNS = 100_000
MAX_NARROW_COLUMNS = 50  # A wider table is parsed faster as Python's strings than as Arrow's.
COLUMN_THREADS = 4

_FILLED_LINE = re.compile(r"^[^\S\n]*\S.*", re.MULTILINE)
# "#tag" may be an id, so a comment needs a space or a second mark.
_COMMENT = re.compile(r"^ *(?:#(?:[ #].*)?|%(?:[ %].*)?)$", re.MULTILINE)
_PANDAS_LONG_ROW = re.compile(r"in line (?P<line>\d+), saw (?P<fields>\d+)")
_PANDAS_OPEN_QUOTE = re.compile(r"inside string starting at row (?P<row>\d+)")


class _Body(NamedTuple):
    """The text of a table from its first row on, and its layout."""

    text: str
    separator: str
    width: int
    lines_above: int  # All the file's lines above it: titles, comments and blank ones.
    title_lines: int


class _StrayQuoteError(Exception):
    """A tab-separated file has quotes that belong to its cells."""


def read_delimited(file: File) -> Table:
    """Return the table of a text file."""
    return parse_table(file.path, file.text, file.options.header)


def parse_table(path: Path, text: str, header: bool | None) -> Table:
    """Return the text's rows, without titles, comments and blank lines, in unnamed columns."""
    comments = []
    if "#" in text or "%" in text:
        comments = list(_COMMENT.finditer(text))
    # A comment leaves a blank line, so that the rows keep their line numbers.
    uncommented = _COMMENT.sub("", text) if comments else text
    body = _find_body(path, uncommented, header)
    try:
        table = _parse_body(path, body, quotes=True)
    except _StrayQuoteError:
        table = _parse_body(path, body, quotes=False)

    blank = table.is_blank()
    if blank.all():
        raise InputError(f"{path} has no rows; export it again")
    num_blank = body.lines_above + blank.sum() - body.title_lines - len(comments)
    if comments:
        note(f"{path.name}: skipped {len(comments):,} comment line(s)")
    if num_blank > 0:
        note(f"{path.name}: skipped {num_blank:,} blank line(s)")
    if blank.any():
        table = table.take(~blank)

    top_comments = tuple(
        comment.group()
        for comment in comments[: body.lines_above]
        if _line_number(text, comment) <= body.lines_above
    )
    table = dataclasses.replace(table, top_comments=top_comments)
    if body.separator != SPACES:
        _warn_of_commented_row(table, body.separator, text, comments)
    return table


def _line_number(text: str, match: re.Match[str]) -> int:
    return text.count("\n", 0, match.start()) + 1


def _find_body(path: Path, text: str, header: bool | None) -> _Body:
    """Guess the table's layout from its first lines, and cut off what stands above it."""
    sample = _sample_lines(text)
    if not sample:
        raise InputError(f"{path} has no rows, only comments; export it again")
    separator, rows = guess_separator(path, [line.group() for line in sample])
    width = usual_width(rows)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}; use .npy"
        )

    num_titles = 0 if header is False else count_title_rows(rows, width)
    for cells, line in zip(rows[:num_titles], sample, strict=False):
        if any(cells) and all(map(looks_like_number, cells)):  # That is no title.
            raise _ragged_row_error(path, _line_number(text, line), width, len(cells))
    if num_titles:
        first_title = sample[0].group()[:40]
        note(f"{path.name}: skipped {num_titles} line(s) above the table: {first_title!r}")

    first_line = sample[num_titles]
    body = text[first_line.start() :]
    first_row, *later_rows = rows[num_titles:]
    # R quotes its header, and leaves the column of row names out of it.
    is_from_r = len(first_row) == width - 1 and body.startswith('"')
    if is_from_r and any(row[-1] for row in later_rows):
        body = '""' + separator + body
    return _Body(body, separator, width, _line_number(text, first_line) - 1, num_titles)


def _sample_lines(text: str) -> list[re.Match[str]]:
    """Return the first lines that are not blank."""
    lines = itertools.islice(_FILLED_LINE.finditer(text), MAX_SAMPLE_LINES)
    return [
        line
        for i, line in enumerate(lines)
        if i < MIN_SAMPLE_LINES or line.end() < MAX_SAMPLE_CHARACTERS
    ]


def _parse_body(path: Path, body: _Body, quotes: bool) -> Table:
    """Return a row for each line, or for several lines where a quoted cell holds line breaks."""
    frame = _read_csv(path, body, quotes)
    if body.width > MAX_NARROW_COLUMNS:
        columns = [Column.from_text(cells) for cells in frame.to_numpy().T]
    else:
        with ThreadPoolExecutor(COLUMN_THREADS) as pool:
            columns = list(pool.map(Column.from_text, [frame[i].array for i in range(body.width)]))

    line_breaks = np.zeros(len(frame), int)  # Inside each row's cells.
    if '"' in body.text:
        for column in columns:
            line_breaks += np.array([value.count("\n") for value in column.values])[column.codes]
    breaks_before = line_breaks.cumsum() - line_breaks
    lines = body.lines_above + 1 + np.arange(len(frame)) + breaks_before

    while len(columns) > 2 and columns[-1].is_empty().all():  # Left by separators at line ends.
        columns.pop()
    table = Table(path, columns, lines, body.separator)
    _check_rows(table, body, line_breaks, quotes)
    return table


def _read_csv(path: Path, body: _Body, quotes: bool) -> pd.DataFrame:
    """Return the cells as text, or raise an error that names the line at which pandas failed."""
    # A first row of words makes every column text. `dtype=str` would too, but it keeps pandas from
    # building Arrow strings directly, which is ten times as fast unless the table is wide.
    row_of_words = body.separator.join(["x"] * body.width) + "\n"
    try:
        frame = pd.read_csv(
            io.BytesIO((row_of_words + body.text).encode()),
            sep=r"\s+" if body.separator == SPACES else body.separator,
            header=None,
            names=range(body.width),
            dtype=object if body.width > MAX_NARROW_COLUMNS else None,
            low_memory=False,  # One type for a whole column.
            na_filter=False,
            quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
            skip_blank_lines=False,  # So that rows keep their line numbers.
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise _translate_parser_error(path, body, str(error)) from error
    return frame.iloc[1:]


def _translate_parser_error(path: Path, body: _Body, message: str) -> Exception:
    """Return our error for pandas' message, whose line numbers count the added row of words."""
    long_row = _PANDAS_LONG_ROW.search(message)
    if long_row:
        line = body.lines_above + int(long_row["line"]) - 1
        return _ragged_row_error(path, line, body.width, int(long_row["fields"]))
    open_quote = _PANDAS_OPEN_QUOTE.search(message)
    if not open_quote:
        return InputError(f"{path} is not a table ({message.strip()})")
    if body.separator == "\t":
        return _StrayQuoteError()
    line = body.lines_above + int(open_quote["row"])
    return InputError(f"{path}, line {line}: a quote is never closed")


def _check_rows(table: Table, body: _Body, line_breaks: np.ndarray, quotes: bool) -> None:
    """Raise at a short row, and warn of a quoted cell that seems to have swallowed rows."""
    # pandas pads a short row, which would pass off a file that was cut short as empty cells.
    may_be_short = table.columns[-1].is_empty() & ~table.columns[0].is_empty()
    suspects = np.flatnonzero(may_be_short | (line_breaks > 0))
    if not len(suspects):
        return
    body_lines = body.text.split("\n")
    for row in suspects.tolist():
        start = table.lines[row] - body.lines_above - 1
        row_lines = body_lines[start : start + line_breaks[row] + 1]
        if line_breaks[row] == 0:
            num_fields = len(split_line(row_lines[0], body.separator, quotes))
            if num_fields < len(table.columns):
                raise _ragged_row_error(
                    table.path, table.lines[row], len(table.columns), num_fields
                )
        elif all(line.count(body.separator) == body.width - 1 for line in row_lines):
            if body.separator == "\t":
                raise _StrayQuoteError
            note_and_warn(
                f"{table.path.name}, {table.location(row)}: a quoted cell holds {line_breaks[row]} "
                "more line(s) that look like rows; look for a stray quote"
            )


def _warn_of_commented_row(
    table: Table, separator: str, text: str, comments: list[re.Match[str]]
) -> None:
    """Warn of the first comment that could be a row."""
    for i, comment in enumerate(comments):
        cells = split_line(comment.group(), separator)
        if len(cells) != len(table.columns):
            continue
        # Above the table it is likelier a header, unless its second cell occurs below.
        if i < len(table.top_comments) and cells[1] not in table.columns[1].values:
            continue
        note_and_warn(
            f"{table.path.name}, line {_line_number(text, comment)}: {comment.group()[:40]!r} is "
            "skipped as a comment; if it is a row, quote its id"
        )
        return


def _ragged_row_error(path: Path, line: int, width: int, num_fields: int) -> InputError:
    """Return the error for a row with too few or too many fields."""
    advice = "quote any cell with a separator"
    if num_fields < width:
        advice = "complete or delete the row"
    return InputError(
        f"{path}, line {line}: expected {width} fields, found {num_fields}; {advice}. "
        "Delete a line of counts; give an adjacency list the extension .adjlist"
    )
