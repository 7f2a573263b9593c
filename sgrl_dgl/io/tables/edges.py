"""An edge list's columns, from a table or from an array."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays
from sgrl_dgl.io.tables import names
from sgrl_dgl.io.tables.numbers import numbers_in
from sgrl_dgl.io.tables.table import Column, Table
from sgrl_dgl.messages import arg, note

Choice = str | int | None


@dataclass(frozen=True)
class Edges:
    source: Column
    target: Column
    weight: np.ndarray | None


def read_edges(table: Table, source: Choice, target: Choice, weight: Choice) -> Edges:
    def pick(choice: Choice, argument: str, pattern: str) -> Column | None:
        if choice is not None:
            return table.find(choice, argument)
        return next((column for column in table.columns if column.is_called(pattern)), None)

    ends = [
        pick(source, "source_column", names.SOURCE),
        pick(target, "target_column", names.TARGET),
    ]
    weights = None if weight == "none" else pick(weight, "weight_column", names.WEIGHT)
    rest = [column for column in table.columns if column not in (*ends, weights)]
    if len(rest) > ends.count(None):
        rest = [column for column in rest if not column.is_called(names.UNNAMED)]
    if None in ends and (
        len(rest) < ends.count(None) or (len(rest) > ends.count(None) and _unclear(table, rest))
    ):
        raise table.unclear("are the ends of the edges", "source_column", "target_column")
    first, second = (table.ids(end or rest.pop(0)) for end in ends)
    if first is second:
        raise table.error(None, f"{table.title(first)} is both source and target; name two columns")
    if (
        weight is None
        and not table.named
        and len(rest) == 1
        and numbers_in(table, rest[0]) is not None
    ):
        weights = rest.pop()

    said = f"{table.path.name}: {len(table):,} edges "
    said += f"from {table.title(first)} to {table.title(second)}"
    if weights:
        said += f", weighted by {table.title(weights)}"
    if rest:
        said += f"; not used: {', '.join(map(table.title, rest))}"
        said += "" if weights else f" ({arg('weight_column')} takes weights from one)"
    note(said)
    return Edges(first, second, _weights(table, weights) if weights else None)


def _unclear(table: Table, columns: list[Column]) -> bool:
    """Whether the first two of several unknown columns may not be the ends."""
    if table.named and not table.columns[0].is_called("[ui]|0"):
        return (columns[0].name or "").rstrip("1aA") != (columns[1].name or "").rstrip("2bB")
    first, second, third = (set(column.values[:10_000]) for column in (columns * 2)[:3])
    return first.isdisjoint(second) and not first.isdisjoint(third) and len(second) < len(third)


def _weights(table: Table, column: Column) -> np.ndarray:
    weights = numbers_in(table, column)
    faulty = np.ones(len(table), bool) if weights is None else ~(weights >= 0)
    if weights is None or faulty.any():
        row = int(faulty.argmax())
        raise table.error(
            row,
            f"the weight is {column[row]!r}, but weights must be numbers that are not negative; "
            f"correct it, or ignore the weights with {arg('weight_column', 'none')}",
        )
    return weights


def read_edge_array(path: Path, content: bytes) -> Edges:
    """Whole numbers, which are the ids, in the shape [2, E] or [E, 2]."""
    with arrays.reading(path, "an edge list in .npy"):
        ends = arrays.read_npy(path, io.BytesIO(content), len(content))
    if ends.ndim != 2 or 2 not in ends.shape or ends.dtype.kind not in "iu" or not ends.size:
        raise InputError(
            f"{path} holds {ends.dtype} of shape {list(ends.shape)}; expected the ids of the "
            "edges' ends as integers, of shape [2, E] or [E, 2]"
        )
    source, target = map(_column, ends if ends.shape[0] == 2 else ends.T)
    note(f"{path.name}: {len(source.codes):,} edges")
    return Edges(source, target, None)


def _column(ids: np.ndarray) -> Column:
    codes, distinct = pd.factorize(ids.astype(ids.dtype.newbyteorder("="), copy=False))
    return Column(codes.astype(np.int32), np.array(list(map(str, distinct.tolist())), object))
