"""Further tables about the nodes of a graph that is already loaded: splits, and names."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import formats, nodes
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.header import with_header
from sgrl_dgl.io.ids import find
from sgrl_dgl.io.names import is_name
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg, note

PARTS = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id(ation)?)?|dev"}


def read_splits(
    path: Path,
    node_ids: list[str],
    labels: np.ndarray | None,
    header: bool | None,
    encoding: str | None,
) -> list[tuple]:
    """Ids, and for each split a column that says one of PARTS or nothing."""
    table, ids, places = _open(path, node_ids, [None], header, encoding)
    if (places < 0).any():
        row = int(places.argmin())
        raise table.error(row, f"{ids[row]!r} is not a node of the graph; correct the row")
    splits: list[tuple] = []
    others = []
    for column in nodes.other_columns(table, ids):
        spelled = column.renamed(_part)
        parts = spelled.values[spelled.codes]
        if not np.isin(parts, list(PARTS)).any():
            others.append(table.title(column))
            continue
        if (parts == "?").any():
            row = int((parts == "?").argmax())
            raise table.error(row, f"expected train, test, validation or nothing: {column[row]!r}")
        if labels is not None and (bare := (parts != "") & (labels[places] < 0)).any():
            row = int(bare.argmax())
            raise table.error(row, f"{ids[row]!r} has no label to train or test on; delete the row")
        rows = nodes.first_rows(table, places, [spelled], ids)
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
    encoding: str | None,
) -> np.ndarray:
    """Each node's name, or "" where the table has none."""
    table, ids, places = _open(path, node_ids, [id_column, name_column], header, encoding)
    if name_column is None:
        rest = nodes.other_columns(table, ids)
        rest = [c for c in rest if len(rest) == 1 or c.is_called("(node|page)?(name|title)")]
        if len(rest) != 1:
            raise table.unclear("has the names", "name_column")
    column = rest[0] if name_column is None else table.find(name_column, "name_column")
    rows = nodes.first_rows(table, ids.codes, [column], ids)
    if not len(known := rows[places[rows] >= 0]):
        cure = f"set {arg('id_column')}"
        raise table.error(None, f"no row is for a node, whose ids are like {node_ids[0]!r}; {cure}")
    if len(known) < len(rows):
        note(f"{path.name}: ignored {len(rows) - len(known):,} row(s) of unknown ids")
    names = np.full(len(node_ids), "", object)
    names[places[known]] = [unicodedata.normalize("NFC", column[row]) for row in known]
    return names


def _open(
    path: Path, node_ids: list[str], chosen: list[Choice], header: bool | None, encoding: str | None
) -> tuple[Table, Column, np.ndarray]:
    """The table, its column of ids, which is the first chosen, and each row's node or -1."""
    known = pd.Index(node_ids, dtype=object)
    if not isinstance(table := formats.read(path, "nodes", encoding, header), Table):
        raise InputError(f"{path} is not a table")
    table = with_header(table, header, known, chosen)
    ids = nodes.id_column(table, chosen[0], "id_column", known)
    spelled = nodes.as_in_graph(table, ids, known)
    return table, ids, find(known, spelled.values)[spelled.codes]
