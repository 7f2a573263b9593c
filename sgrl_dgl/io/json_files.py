"""JSON and JSON Lines: a graph of nodes and links, a table of records, or plain lists."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from sgrl_dgl.errors import InputError
from sgrl_dgl.io.files import File
from sgrl_dgl.io.frames import frame_of_records
from sgrl_dgl.io.networks import Network, read_node_link
from sgrl_dgl.io.table import Table

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_WHOLE_VALUE = re.compile(r"\s*(\{.*\}|\[.*\])\s*")


class JsonLists(NamedTuple):
    """Valid JSON that is neither a graph nor a table. `json_lists.py` reads it for its role."""

    path: Path
    text: str


def read_json(file: File) -> Network | Table | JsonLists:
    """Return the graph or the table that the file holds, or else its JSON as one document."""
    lines = file.text.strip().split("\n")
    is_json_lines = len(lines) > 1 and _WHOLE_VALUE.fullmatch(lines[0]) is not None
    if is_json_lines:
        content = [parse_json(file.path, line, i) for i, line in enumerate(lines) if line.strip()]
    else:
        content = parse_json(file.path, file.text)

    if isinstance(content, dict):
        if "nodes" in content or "elements" in content:
            return read_node_link(file.path, content)
        if file.suffix in JSON_LINES_SUFFIXES:  # It has a single line.
            content = [content]
    if isinstance(content, list) and content and all(isinstance(row, dict) for row in content):
        return Table.from_frame(file.path, frame_of_records(content))
    return JsonLists(file.path, json.dumps(content) if is_json_lines else file.text)


def parse_json(path: Path, text: str, lines_above: int = 0, **options: Any) -> Any:
    """Return `json.loads(text, **options)`, or raise an error that names the line."""
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        line = lines_above + getattr(error, "lineno", 1)
        cause = getattr(error, "msg", error)
        raise InputError(f"{path}, line {line}: not valid JSON ({cause})") from error
