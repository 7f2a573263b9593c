"""Further tables about the nodes of a graph that is already loaded: splits, and names."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from sgrl_dgl.io.tables import nodes
from sgrl_dgl.io.tables.edges import Choice
from sgrl_dgl.io.tables.files import read_bytes
from sgrl_dgl.io.tables.header import with_header
from sgrl_dgl.io.tables.parse import parse_table
from sgrl_dgl.io.tables.table import Column, Table, is_name
from sgrl_dgl.messages import arg, note

PARTS = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id(ation)?)?|dev"}


def read_splits(
    path: Path, node_ids: list[str], labels: np.ndarray | None, header: bool | None
) -> list[tuple]:
    """Ids, and for each split a column that says one of PARTS or nothing."""
    table, ids, places = _open(path, node_ids, None, header)
    if (places < 0).any():
        row = int(places.argmin())
        raise table.error(row, f"{ids[row]!r} is not a node of the graph; correct the row")
    splits: list[tuple] = []
    others = []
    for column in nodes.other_columns(table, ids):
        parts = np.array([_part(value) for value in column.values])[column.codes]
        if not np.isin(parts, list(PARTS)).any():
            others.append(table.title(column))
            continue
        if (parts == "?").any():
            row = int((parts == "?").argmax())
            raise table.error(row, f"expected train, test, validation or nothing: {column[row]!r}")
        if labels is not None and (bare := (parts != "") & (labels[places] < 0)).any():
            row = int(bare.argmax())
            raise table.error(row, f"{ids[row]!r} has no label to train or test on; delete the row")
        rows = nodes.first_rows(table, places, [parts], ids)
        train, test, validation = (np.sort(places[rows][parts[rows] == part]) for part in PARTS)
        if not len(train) or not len(test):
            raise table.error(None, f"{table.title(column)} needs both train and test nodes")
        splits.append((train, test, validation if len(validation) else None))
    if not splits:
        raise table.error(None, "expected ids, and a column that says train, test or validation")
    first = zip(PARTS, splits[0], strict=True)
    sizes = [f"{len(part):,} {name}" for name, part in first if part is not None]
    said = f"{path.name}: {len(splits)} split(s), the first with {', '.join(sizes)} nodes"
    note(said + f"; not used: {', '.join(others)}" * bool(others))
    return splits


def _part(cell: str) -> str:
    found = (name for name, pattern in PARTS.items() if is_name(cell, pattern))
    return next(found, "" if cell in nodes.UNLABELLED else "?")


def read_names(
    path: Path,
    node_ids: list[str],
    id_column: Choice,
    name_column: Choice,
    header: bool | None,
) -> np.ndarray:
    """Each node's name, or "" where the table has none."""
    table, ids, places = _open(path, node_ids, id_column, header)
    if name_column is None:
        rest = nodes.other_columns(table, ids)
        rest = [c for c in rest if len(rest) == 1 or c.is_called("(node|page)?(name|title)")]
        if len(rest) != 1:
            raise table.unclear("has the names", "name_column")
    column = rest[0] if name_column is None else table.find(name_column, "name_column")
    rows = nodes.first_rows(table, ids.codes, [column.codes], ids)
    if not len(known := rows[places[rows] >= 0]):
        cure = f"set {arg('id_column')}"
        raise table.error(None, f"no row is for a node, whose ids are like {node_ids[0]!r}; {cure}")
    if len(known) < len(rows):
        note(f"{path.name}: ignored {len(rows) - len(known):,} row(s) of unknown ids")
    names = np.full(len(node_ids), "", object)
    names[places[known]] = [unicodedata.normalize("NFC", column[row]) for row in known]
    return names


def _open(
    path: Path, node_ids: list[str], choice: Choice, header: bool | None
) -> tuple[Table, Column, np.ndarray]:
    """The table, its column of ids, and each row's node or -1."""
    known = pd.Index(node_ids, dtype=object)
    table = with_header(parse_table(path, read_bytes(path)), header, known)
    ids = nodes.id_column(table, choice, "id_column", known)
    # Our own files put a ' before an id that a spreadsheet would run, and before any other '.
    as_written = known.get_indexer(ids.values)
    unmarked = known.get_indexer([value.removeprefix("'") for value in ids.values])
    places = unmarked if (unmarked >= 0).sum() > (as_written >= 0).sum() else as_written
    if (places < 0).any():  # macOS spells accents apart from their letters.
        composed = {unicodedata.normalize("NFC", node): i for i, node in enumerate(node_ids)}
        for i in np.flatnonzero(places < 0):
            places[i] = composed.get(unicodedata.normalize("NFC", ids.values[i]), -1)
    return table, ids, places[ids.codes]
