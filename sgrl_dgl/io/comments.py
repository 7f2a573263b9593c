"""The comment lines of a text table, and rows that only look like them."""

import re

from sgrl_dgl.io.decisions import Reading, decide
from sgrl_dgl.io.separators import QUOTED_CELL, looks_like_number, split_line
from sgrl_dgl.io.table import Table

SAMPLE_ROWS = 1000

# "#tag" may be an id, so a comment needs a space or a second mark.
_COMMENT = re.compile(r"^ *(?:#(?:[ #].*)?|%(?:[ %].*)?)$", re.MULTILINE)
_COMMENT_OR_QUOTED = re.compile(rf"(?P<comment>{_COMMENT.pattern})|{QUOTED_CELL}", re.MULTILINE)


def find_comments(text: str) -> list[re.Match[str]]:
    """Return the comment lines. A line within a quoted cell is none."""
    last_mark = max(text.rfind("#"), text.rfind("%"))
    if last_mark < 0:
        return []
    end = text.find("\n", last_mark)  # Most files have comments only at their top.
    comments = list(_COMMENT.finditer(text, 0, len(text) if end < 0 else end))
    if comments and text.find('"', 0, comments[-1].start()) >= 0:
        return [match for match in _COMMENT_OR_QUOTED.finditer(text) if match["comment"]]
    return comments


def blank_out(text: str, comments: list[re.Match[str]]) -> str:
    """Return the text with blank lines for its comments, so that rows keep their line numbers."""
    pieces = []
    start = 0
    for comment in comments:
        pieces.append(text[start : comment.start()])
        start = comment.end()
    return "".join([*pieces, text[start:]])


def refuse_commented_row(
    table: Table, separator: str, text: str, comments: list[re.Match[str]]
) -> None:
    """Raise at a comment that could as well be a row whose id starts with "# "."""
    rows = [(comment, split_line(comment.group(), separator)) for comment in comments]
    rows = [(comment, cells) for comment, cells in rows if len(cells) == len(table.columns) > 1]
    if not rows or all(map(looks_like_number, table.columns[0].take(slice(1, SAMPLE_ROWS)).values)):
        return
    ids = {*table.columns[0].values, *table.columns[1].values}
    for comment, cells in rows:
        is_disabled_row = cells[0].lstrip("#% ") in ids
        if cells[1] in ids and not is_disabled_row:
            readings = [
                Reading(None, "a row", edit="put quotes round its first cell"),
                Reading(None, "a comment", edit="delete the line"),
            ]
            topic = f"line {line_number(text, comment)}, {comment.group()[:40]!r}"
            decide(table.path, topic, evidence=readings.copy)


def line_number(text: str, match: re.Match[str]) -> int:
    """Return the line on which the match starts, from 1."""
    return text.count("\n", 0, match.start()) + 1
