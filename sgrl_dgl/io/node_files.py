"""Further tables about the nodes of a graph that is already loaded: splits, and names."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import formats, nodes
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.header import with_header
from sgrl_dgl.io.ids import find, union
from sgrl_dgl.io.names import is_name, stem
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg, note

PARTS = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id(ation)?)?|dev"}


def read_splits(
    path: Path,
    node_ids: list[str],
    labelled: np.ndarray | None,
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
        if labelled is not None and (bare := (parts != "") & ~labelled[places]).any():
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
    kinds: Sequence[str] | None = None,
) -> np.ndarray:
    """Each node's name, or "" where the table has none."""
    table, ids, places = _open(path, node_ids, [id_column, name_column], header, encoding, kinds)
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
    path: Path,
    node_ids: list[str],
    chosen: list[Choice],
    header: bool | None,
    encoding: str | None,
    kinds: Sequence[str] | None = None,
) -> tuple[Table, Column, np.ndarray]:
    """The table, its column of ids, which is the first chosen, and each row's node or -1."""
    known = pd.Index(node_ids, dtype=object)
    if not isinstance(table := formats.read(path, "nodes", encoding, header), Table):
        raise InputError(f"{path} is not a table")
    bare = union([known, [id_.partition(":")[2] for id_ in node_ids]]) if kinds else known
    table = with_header(table, header, bare, chosen)
    ids = nodes.id_column(table, chosen[0], "id_column", bare)
    spelled = nodes.as_in_graph(table, ids, bare)
    if kinds and (find(known, spelled.values) < 0).all():  # They lack their kind.
        fits = {kind: spelled.renamed(f"{kind}:".__add__) for kind in kinds}
        named = [kind for kind in kinds if stem(kind) in (stem(ids.name or ""), stem(path.stem))]
        named = named or [kind for kind in kinds if (find(known, fits[kind].values) >= 0).all()]
        if len(named) != 1:
            cure = f"call its column of ids {' or '.join(kinds)}"
            raise table.error(None, f"can't tell which kind of node it is for; {cure}")
        spelled = fits[named[0]]
    return table, ids, find(known, spelled.values)[spelled.codes]
