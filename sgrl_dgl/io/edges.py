"""Edges from a table, if it looks like an edge list, and from an array or a matrix."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import names
from sgrl_dgl.io.header import with_header
from sgrl_dgl.io.ids import numbered
from sgrl_dgl.io.numbers import is_numeric, numbers_in, parsed
from sgrl_dgl.io.table import Column, Table, listing
from sgrl_dgl.io.times import times_in
from sgrl_dgl.matrices import checked_csr
from sgrl_dgl.messages import arg, note, note_and_warn

Choice = str | int | None
_KONECT = re.compile(r"% *(sym|asym|bip)\s+\w+")
_UNIX_TIMES = (3e8, 4.3e9), (3e11, 4.3e12)  # From 1979 on, in seconds and in milliseconds.


@dataclass(frozen=True)
class Edges:
    """An end's values may include nodes that no edge has."""

    source: Column
    target: Column
    weight: np.ndarray | None = None
    kinds: tuple[str, str] | None = None  # Of the ends, where the file declares that they differ.
    time: np.ndarray | None = None
    weight_name: str | None = None


def edges_of_array(path: Path, array: Any) -> Edges:
    """Whole numbers of shape [2, E] or [E, 2] are the ends' ids; else it is an adjacency matrix."""
    if sp.issparse(array) or (array.ndim == 2 and array.shape[0] == array.shape[1] > 2):
        return edges_of_matrix(array)
    if array.ndim != 2 or 2 not in array.shape or array.dtype.kind not in "iu" or not array.size:
        raise InputError(
            f"{path} holds {array.dtype} of shape {list(array.shape)}; expected the ids of the "
            "edges' ends as integers, of shape [2, E] or [E, 2], or a square adjacency matrix"
        )
    note(f"{path.name}: {array.size // 2:,} edges")
    source, target = map(_column_of_integers, array if array.shape[0] == 2 else array.T)
    return Edges(source, target)


def _column_of_integers(ids: np.ndarray) -> Column:
    """Ids that are about as many as the nodes are looked up in a table, and not hashed."""
    ids = ids.astype(ids.dtype.newbyteorder("="), copy=False)
    if ids.min() >= 0 and (high := int(ids.max())) < 4 * len(ids):
        used = np.zeros(high + 1, bool)
        used[ids] = True
        codes = ids if used.all() else (used.cumsum(dtype=np.int32) - 1)[ids]
        distinct = np.flatnonzero(used)
    else:
        codes, distinct = pd.factorize(ids)
    texts = np.array(list(map(str, distinct.tolist())), object)
    return Column(codes.astype(np.int32, copy=False), texts)


def edges_of_matrix(matrix: Any, first: int = 0) -> Edges:
    """Rows and columns are numbered from `first`, and are two kinds unless they are as many."""
    links = checked_csr(
        sp.csr_array(matrix) if isinstance(matrix, np.ndarray) else matrix, "the matrix"
    )
    links.eliminate_zeros()
    links = links.tocoo()
    rows, columns = (np.array(numbered(first + side)[first:], object) for side in links.shape)
    weight = links.data if (links.data != 1).any() else None
    kinds = None if len(rows) == len(columns) else ("row", "column")
    return Edges(Column(links.row, rows), Column(links.col, columns), weight, kinds)


def edges_of_table(
    table: Table,
    header: bool | None,
    node_ids: pd.Index | None,
    chosen: tuple[Choice, Choice, Choice],
    time: Choice = None,
) -> Edges:
    """`chosen` are the columns of the sources, the targets and the weights."""
    source, target, weight = chosen
    konect = _KONECT.match("".join(table.heading[:1]))
    if konect and len(table.columns) <= 4:
        table = table.with_names(["from", "to", "weight", "time"][: len(table.columns)])
    elif source is None and target is None:
        if matrix := _as_matrix(table):
            return matrix
        table = _without_counts(table) if header is None else table
    wanted = (source, target) if weight == "none" else chosen
    table = with_header(table, header, node_ids, (*wanted, time), edges=True)

    def pick(choice: Choice, argument: str, pattern: str) -> Column | None:
        if choice is not None:
            return table.find(choice, argument)
        return next((column for column in table.columns if column.is_called(pattern)), None)

    ends = [
        pick(source, "source_column", names.SOURCE),
        pick(target, "target_column", names.TARGET),
    ]
    weights = None if weight == "none" else pick(weight, "weight_column", names.WEIGHT)
    times = None if time is None else table.find(time, "time_column")
    rest = [column for column in table.columns if column not in (*ends, weights, times)]
    if len(rest) > (missing := ends.count(None)):
        rest = [column for column in rest if not column.is_called(names.UNNAMED)]
    if missing and (len(rest) < missing or (len(rest) > missing and _unclear(table, rest))):
        raise table.unclear("are the ends of the edges", "source_column", "target_column")
    first, second = (table.ids(end or rest.pop(0)) for end in ends)
    if first is second:
        raise table.error(None, f"{table.title(first)} is both source and target; name two columns")
    if source is None or target is None:
        _check_ids(table, first, second)
    nameless = not table.named or table.named_by_comment
    if weight is None and weights is None and nameless and len(rest) == 1 and is_numeric(rest[0]):
        weights = None if _are_times(table, rest[0]) else rest.pop()

    said = f"{table.path.name}: {len(table):,} edges "
    said += f"from {table.title(first)} to {table.title(second)}"
    said += f", weighted by {table.title(weights)}" if weights else ""
    said += f", at the times in {table.title(times)}" if times else ""
    if rest:
        said += f"; not used: {listing([table.title(column) for column in rest])}"
        said += "" if weights else f" ({arg('weight_column')} takes weights from one)"
    note(said)
    spaces = names.id_space(first.name), names.id_space(second.name)
    kinds = (spaces[0], spaces[1]) if spaces[0] and spaces[1] and spaces[0] != spaces[1] else None
    kinds = ("left", "right") if konect and konect[1] == "bip" else kinds
    first, second = _spelled_alike(table, first, second)
    weighed, name = (_weights(table, weights), weights.name) if weights else (None, None)
    return Edges(
        first,
        second,
        weighed,
        kinds,
        times_in(table, times) if times else None,
        name,
    )


def _as_matrix(table: Table) -> Edges | None:
    """An adjacency matrix: square, with its nodes' names along both sides or along neither."""
    width = len(table.columns)
    if table.named or width < 3 or (width < 5 and len(table) != width):
        return None
    top, side = [c[0] for c in table.columns], table.columns[0].values[table.columns[0].codes]
    labelled = top[1:] == list(side[1:]) and len(set(top[1:])) == width - 1
    body = table.take(slice(1, None)).columns[1:] if len(table) > 1 else []
    if not body or not all(map(is_numeric, body)):
        return None
    values = np.column_stack(
        [parsed(c.values)[c.codes] for c in (body if labelled else table.columns)]
    )
    is_bare = len(table) == width > 3 and not np.isnan(values).any() and not values.diagonal().any()
    if labelled or is_bare:
        edges = edges_of_matrix(np.nan_to_num(values))
        ids = side[1:] if labelled else edges.source.values
        note(f"{table.path.name}: an adjacency matrix of {len(ids):,} nodes")
        return Edges(Column(edges.source.codes, ids), Column(edges.target.codes, ids), edges.weight)
    if width > 3 and np.mean(np.nan_to_num(values[1:, 1]) == 0) > 0.4 < np.mean(
        np.nan_to_num(values[1:, 1:]) == 0
    ):
        raise table.error(
            None,
            "this looks like a matrix, but not a square one with the same names on both sides; "
            f"save it as an edge list or as .mtx, or set {arg('source_column')} if it is one",
        )
    return None


def _without_counts(table: Table) -> Table:
    """Some formats start with the numbers of nodes and of edges."""
    first = [column[0] for column in table.columns]
    if table.named or len(table) < 4 or not all(map(str.isdecimal, first)):
        return table
    if int(first[-1]) != len(table) - 1:
        return table
    body = table.take(slice(1, None))
    ids = {*body.columns[0].values, *body.columns[1].values}
    if not len(ids) <= sum(map(int, first[:-1])) <= 4 * len(ids):
        return table
    if ids.issuperset(first[:2]):
        cure = f"if it counts the nodes and the edges, set {arg('header', True)}"
        note_and_warn(f"{table.path.name}: {table.place(0)} is read as an edge; {cure}")
        return table
    note(f"{table.path.name}: skipped {table.place(0)}, which counts the nodes and the edges")
    return body


def _unclear(table: Table, columns: list[Column]) -> bool:
    """Whether the first two of several unknown columns may not be the ends."""
    if table.named and not columns[0].is_called("[ui]|0"):
        first, second = (column.name or "" for column in columns[:2])
        are_ids = all(re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", c.name or "") for c in columns[:2])
        if are_ids and not any(re.search("(?i)id$", c.name or "") for c in columns[2:]):
            return False
        return first.rstrip("1aA") != second.rstrip("2bB")
    a, b, c = (set(column.values[:100_000]) for column in (columns * 2)[:3])
    shared, rival = (len(x & y) / max(len(x), len(y)) for x, y in ((a, b), (b, c)))
    rival = max(rival, len(a & c) / max(len(a), len(c)))
    if (
        len(columns) > 3
        and len(a) == len(table) > 4
        and all(a.issuperset(x.values) for x in columns)
    ):
        raise table.error(None, "this looks like an adjacency list; give it the extension .adjlist")
    if not shared and not a.isdisjoint(c) and len(b) < len(c):
        return True
    if len(columns) > 2 and len(table) > 4 and rival > max(0.3, 1.5 * shared):
        if not is_numeric(columns[2]):
            return True
        cure = f"if they are not, set {arg('source_column')} and {arg('target_column')}"
        note_and_warn(f"{table.path.name}: the first two columns are taken as the ends; {cure}")
    return False


def _check_ids(table: Table, source: Column, target: Column) -> None:
    """Refuses cells that are no single ids."""
    sources, targets = source.values[:1000], target.values[:1000]
    if all(value[0] in "([{" and value[-1] not in ")]}" for value in sources):
        raise table.error(0, "each row stands in brackets; remove them")
    pieces = [re.split(r"\s*[,;| ]\s*", value.strip("[]")) for value in targets]
    known = set(source.values) if max(map(len, pieces)) > 1 else set()
    several = [len(ids) > 1 and not known.isdisjoint(ids[:3]) for ids in pieces]
    if np.mean(several) > 1 / 3 and known.isdisjoint(targets[several]):
        cure = "for an adjacency list, give the file the extension .adjlist"
        table.refuse(
            target, several + [False] * (len(target.values) - 1000), f"several ids; {cure}"
        )


def _are_times(table: Table, column: Column) -> bool:
    values = parsed(column.values)
    times = any(((low < values) & (values < high)).all() for low, high in _UNIX_TIMES)
    if times or (len(values) > 1 and np.isin(values, range(1900, 2100)).all()):
        taken = "is not used" if times else "is taken as weights"
        said = f"looks like times, and {taken}; {arg('weight_column')} settles it"
        note_and_warn(f"{table.path.name}: {table.title(column)} {said}")
    return times


def _spelled_alike(table: Table, *ends: Column) -> list[Column]:
    """pandas writes a column of whole numbers as floats, if it ever had a gap."""
    floats = [all(re.fullmatch(r"-?\d+\.0", value) for value in end.values) for end in ends]
    if floats[0] == floats[1] or not all(map(str.isdecimal, ends[floats[0]].values)):
        return list(ends)
    note(f"{table.path.name}: the ids in {table.title(ends[floats[1]])} lose their final '.0'")
    return [end.renamed(lambda value: value.removesuffix(".0")) for end in ends]


def _weights(table: Table, column: Column) -> np.ndarray:
    weights = numbers_in(table, column) if is_numeric(column) else np.full(len(table), np.nan)
    if (faulty := ~(weights >= 0)).any():
        raise table.error(
            row := int(faulty.argmax()),
            f"the weight is {column[row]!r}, but weights must be numbers that are not negative; "
            f"correct it, or ignore the weights with {arg('weight_column', 'none')}",
        )
    return weights


def with_kinds(edges: Edges, path: Path, kinds: tuple[str, str] | None) -> Edges:
    """The caller's kinds, or else the file's. Without any, it warns of ends that seem to differ."""
    source, target = edges.source, edges.target
    if kinds or edges.kinds or not (source.name and target.name):
        return dataclasses.replace(edges, kinds=kinds or edges.kinds)
    stems = [names.stem(source.name), names.stem(target.name)]
    differ = stems[0] != stems[1] and not any(re.fullmatch(names.ROLE, stem) for stem in stems)
    if differ and (shared := [v for v in set(source.values) & set(target.values) if v.isdecimal()]):
        note_and_warn(
            f"{path.name}: {source.name!r} and {target.name!r} share {len(shared):,} id(s), each "
            f"taken as one node; if they are different things, set {arg('kinds', tuple(stems))}"
        )
    return edges


def concatenate(paths: list[Path], parts: list[Edges]) -> Edges:
    """Return the edges of several files as one list. The files must agree on their layout."""
    first = parts[0]
    sources, targets = [], []
    for path, part in zip(paths, parts, strict=True):
        if part.kinds != first.kinds:
            raise InputError(
                f"{paths[0]} and {path} declare different kinds of node; set {arg('kinds')}"
            )
        if (part.weight is None) != (first.weight is None):
            raise InputError(
                f"only one of {paths[0]} and {path} has weights; give both a column of weights, "
                f"or ignore them with {arg('weight_column', 'none')}"
            )
        source, target = part.source, part.target
        is_reversed = (target.name, source.name) == (first.source.name, first.target.name)
        if is_reversed and source.name != target.name:
            source, target = target, source
        sources.append(source)
        targets.append(target)

    def stacked(arrays: list[np.ndarray | None]) -> np.ndarray | None:
        given = [array for array in arrays if array is not None]
        return np.concatenate(given) if given else None

    return dataclasses.replace(
        first,
        source=_concatenate_ids(sources),
        target=_concatenate_ids(targets),
        weight=stacked([part.weight for part in parts]),
        time=stacked([part.time for part in parts]),
    )


def _concatenate_ids(columns: list[Column]) -> Column:
    merged = Column.of_text(np.concatenate([column.values for column in columns]))
    codes, offset = [], 0
    for column in columns:
        codes.append(merged.codes[offset + column.codes.astype(np.int64)])
        offset += len(column.values)
    return Column(np.concatenate(codes), merged.values, columns[0].name)
