"""The features and the labels of `load_graph`, each read for one kind of node."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgrl_dgl.data.labels import label_columns, read_labels
from sgrl_dgl.data.sources import Carried, Sources, is_path, path_of
from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays, formats, json_lists, names, nodes
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.files import File, read_file, reading
from sgrl_dgl.io.header import with_header
from sgrl_dgl.io.ids import numbered, union
from sgrl_dgl.io.matrix_graphs import MatrixGraph
from sgrl_dgl.io.networks import Network
from sgrl_dgl.io.node_features import NodeFeatures, NodeMatrix, NodeTable, read_features
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.matrices import as_features
from sgrl_dgl.messages import arg, note


class Side(NamedTuple):
    """One kind of node. Where there are no kinds, its name is ""."""

    ids: pd.Index  # Those in the edges.
    column: str | None  # What the edges call them.


class Labels(NamedTuple):
    table: Table
    by_id: pd.Series
    is_indexed: bool  # The ids were pandas' index, so each must be a node.


class Given(NamedTuple):
    kind: str | None  # If the caller named it.
    contents: Any  # A `Table` or a `NodeMatrix`.
    is_frame: bool = False


class NodeSources:
    """Features are opened before the edges, since their ids help to tell the edges' header."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._opened: dict[Any, Any] = {}
        self._headed: dict[Table, Table] = {}
        self._label_columns: list[tuple[Table, int]] = []
        self._unmatched = {*sources.columns("use_columns"), *sources.columns("drop_columns")}
        self._ids_used = sources.ids is None
        self._features = self._open(sources.features, "features")
        if not self._ids_used:
            raise InputError(f"{arg('ids')} names the rows of a bare matrix in {arg('features')}")

    def _open(self, given: Any, role: str) -> list[Given]:
        by_kind = {} if given is None else given if isinstance(given, Mapping) else {None: given}
        return [Given(k, self._contents(v, role), not is_path(v)) for k, v in by_kind.items()]

    def _contents(self, source: Any, role: str) -> Table | NodeMatrix:
        """A file or a frame in both roles is read once, unless it has a sheet for each."""
        s, path = self.sources, path_of(source, role)
        key = (path.resolve(), path.suffix == ".xlsx" and role) if is_path(source) else id(source)
        if role == "features" and s.maps_features:
            with reading(path, "a matrix in .npy"):
                self._opened[key] = arrays.map_npy(path)
        elif key not in self._opened:
            self._opened[key] = formats.read(source, role, s.encoding, s.header)
        found = self._opened[key]
        if isinstance(found := found.nodes if isinstance(found, Network) else found, Table):
            return found
        if role == "labels" or isinstance(found, MatrixGraph):
            raise InputError(f"{path} is not a table of ids and {role}")
        if isinstance(found, File):
            return json_lists.read_features(found)
        with reading(path, "a matrix of features"):
            arrays.check_shape(path, found.shape)
            rows, width = (matrix := as_features(found)).shape
        ids, whose = numbered(rows), "in the nodes' order"
        if s.ids is not None:
            ids = json_lists.read_ids(read_file(path_of(s.ids, "ids"), s.encoding))
            whose, self._ids_used = f"named by {path_of(s.ids, 'ids').name}", True
        if len(ids) != rows:
            cure = "give one id a row, with no header"
            raise InputError(f"{s.ids} has {len(ids):,} ids, but {path} has {rows:,} rows; {cure}")
        whose += ", memory-mapped" * s.maps_features
        note(f"{path.name}: {rows:,} rows of {width:,} feature(s), {whose}")
        return NodeMatrix(np.array(ids, object), numbered(width), matrix, numbered=s.ids is None)

    def likely_ids(self) -> pd.Index | None:
        def ids_of(one: Table | NodeMatrix) -> np.ndarray:
            if isinstance(one, NodeMatrix):
                return one.ids
            columns = self._headed.get(one, one).columns
            return next((c for c in columns if c.name or c[0]), columns[0]).values

        return union(ids_of(given.contents) for given in self._features) if self._features else None

    def labels(self, sides: dict[str, Side], own: Carried) -> dict[str, Labels]:
        """For each kind. Call it before `features`, which then leaves their columns out."""
        s, found = self.sources, {}
        given = self._open(s.labels, "labels")
        if not given and own.table and (s.label_column is not None or _has_classes(own.table)):
            given = [Given(None, own.table)]
        if s.label_column is not None and not given:
            raise InputError(f"{arg('label_column')} needs {arg('labels')}, which is missing")
        tables = [one.contents for one in self._features if isinstance(one.contents, Table)]
        known = linked = union(side.ids for side in sides.values())
        for table in tables:
            self._with_header(table, linked)
        if given and (likely := self.likely_ids()) is not None:
            known = union([linked, likely])
        for one in given:
            whole = self._with_header(one.contents, known)
            # The features' column of ids serves here too, unless only their table has it.
            is_shared = not tables or one.contents in tables
            is_shared = is_shared or s.id_column in [column.name for column in whole.columns]
            choice = s.id_column if s.label_id_column is None and is_shared else s.label_id_column
            choice = 1 if one.contents is own.table else choice
            for kind, table, ids in _by_kind(
                whole, one.kind, choice, "label_id_column", sides, linked
            ):
                columns = label_columns(table, ids, s.label_column, s.task)
                self._label_columns += [(whole, table.columns.index(c)) for c in columns]
                is_indexed = one.is_frame and ids is table.columns[0]
                found[kind] = Labels(table, read_labels(table, ids, columns, s.task), is_indexed)
        return found

    def features(self, sides: dict[str, Side], own: Carried) -> dict[str, NodeFeatures]:
        found: dict[str, NodeFeatures] = {}
        known = union(side.ids for side in sides.values())
        for one in self._features or [Given(None, own.table)] * bool(own.table):
            if isinstance(matrix := one.contents, NodeMatrix):
                kind = _kind(one.kind, "the matrix of features", sides)
                in_order = own.is_matrix and matrix.numbered and len(matrix.ids) == len(known)
                found[kind] = (
                    dataclasses.replace(matrix, ids=known.to_numpy()) if in_order else matrix
                )
                continue
            whole = self._with_header(one.contents, known)
            choice = self.sources.id_column if self._features else 1
            for kind, table, ids in _by_kind(whole, one.kind, choice, "id_column", sides, known):
                _check_ids(table, ids, sides[kind].ids, one.is_frame)
                columns = nodes.other_columns(table, ids)
                leaks = self._labels_among(columns, table, whole)
                rest = [column for column in columns if column not in leaks]
                if self._features or any(len(column.distinct) > 1 for column in rest):
                    found[kind] = self._chosen(read_features(table, ids, rest), table, rest, leaks)
        if self._unmatched:
            arguments = f"{arg('use_columns')} or {arg('drop_columns')}"
            raise InputError(
                f"{arguments} has {self._unmatched.pop()!r}, but no table of features does"
            )
        return found

    def _with_header(self, table: Table, known: pd.Index) -> Table:
        s = self.sources
        if table not in self._headed:
            chosen = [s.id_column, s.label_column, s.label_id_column, *self._unmatched]
            self._headed[table] = with_header(table, s.header, known, chosen)
        return self._headed[table]

    def _labels_among(self, columns: list[Column], table: Table, whole: Table) -> list[Column]:
        """The labels' own column, and any of its name in whatever letter case."""
        own = [table.columns[at] for t, at in self._label_columns if t is whole]
        called = {names.plain(t.columns[at].name or "") for t, at in self._label_columns}
        called = {
            name for name in called if name.strip("0123456789")
        }  # pandas' default is no name.
        return [c for c in columns if c in own or names.plain(c.name or "") in called]

    def _chosen(
        self, found: NodeFeatures, table: Table, columns: list[Column], leaks: list[Column]
    ) -> NodeFeatures:
        """Without the columns that the caller leaves out. `found` was read from `columns`."""
        if not isinstance(found, NodeTable):
            return found
        use, drop = map(self.sources.columns, ("use_columns", "drop_columns"))
        self._unmatched -= {name for name in use + drop if table.lookup(name)}
        wanted = set(map(table.lookup, use) if use else columns) - set(map(table.lookup, drop))
        left_out = {column.name or table.title(column): "it is the label" for column in leaks}
        kept = []
        for original, column in zip(columns, found.table.columns, strict=True):
            if original in wanted and not str(column.name).endswith(":IGNORE"):
                kept.append(column)
            else:
                left_out[str(column.name)] = "as asked"
        return NodeTable(
            found.ids, dataclasses.replace(found.table, columns=kept), left_out, bool(use)
        )


def _has_classes(table: Table) -> bool:
    """In graph files, "label" is often a node's name."""
    named = [column for column in table.columns[1:] if column.is_called(names.LABEL)]
    return len(named) == 1 and 1 < len(named[0].distinct) <= len(table) / 2


def _check_ids(table: Table, ids: Column, linked: pd.Index, is_frame: bool) -> None:
    if names.is_name(ids[-1], "(grand)?totals?|sum") and ids[-1] not in linked:
        raise table.error(-1, f"{ids[-1]!r} looks like a summary, not a node; delete the row")
    is_default = is_frame and ids.name == "" and list(ids.values) == numbered(len(table))
    if is_default and len(absent := linked.difference(ids.values)):
        fault = f"its index only numbers the rows, and lacks the node {absent[0]!r}"
        raise table.error(None, f"{fault}; index it by id, or set {arg('id_column')}")


def _kind(named: str | None, what: object, sides: Iterable[str]) -> str:
    if (named or "") in sides:
        return named or ""
    if "" in sides:
        raise InputError(f"{what} is for the kind {named!r}, but {arg('kinds')} is missing")
    how = "{kind: table}" if arg("kinds") == "kinds" else "KIND=FILE"
    raise InputError(f"{what} must be for one of the kinds {' and '.join(sides)}; give it as {how}")


def _by_kind(
    table: Table,
    named: str | None,
    choice: Choice,
    argument: str,
    sides: dict[str, Side],
    known: pd.Index,
) -> list[tuple[str, Table, Column]]:
    """For each kind in the table, its rows and their ids as the graph spells them."""
    is_open = named is None and "" not in sides
    if is_open:  # Its ids may be like "movie:1".
        known = union([known, *(f"{kind}:" + side.ids for kind, side in sides.items())])
    elif named in sides:
        known = sides[named].ids
    at = table.columns.index(ids := nodes.id_column(table, choice, argument, known))
    note(f"{table.path.name}: ids from {table.title(ids)}")

    def part(kind: str, rows: Table, spelled: Column) -> tuple[str, Table, Column]:
        columns = [*rows.columns[:at], spelled, *rows.columns[at + 1 :]]
        return kind, dataclasses.replace(rows, columns=columns), spelled

    if is_open:
        owners = np.array([value.partition(":")[0] for value in ids.values])[ids.codes]
        if np.isin(owners, list(sides)).all():
            parts = {kind: table.take(owners == kind) for kind in sides if kind in owners}
            bare = {
                k: t.columns[at].renamed(lambda id_: id_.partition(":")[2])
                for k, t in parts.items()
            }
            return [part(kind, rows, bare[kind]) for kind, rows in parts.items()]
        said = names.id_space(ids.name) or ids.name or ""
        fitting = [
            k
            for k, side in sides.items()
            if said == side.column or names.stem(said) == names.stem(k) != ""
        ]
        named = fitting[0] if len(fitting) == 1 else None
    kind = _kind(named, table.path, sides)
    return [part(kind, table, nodes.as_in_graph(table, ids, sides[kind].ids))]
