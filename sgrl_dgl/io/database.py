"""Reads the tables and the declared keys of an SQLite database, and never writes to it."""

import contextlib
import itertools
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note

SIGNATURE = b"SQLite format 3\0"
WRITE_VERSION_BYTE = 18  # In the file's header. It is 2 for a write-ahead log.
ROW_ID = "rowid"  # Stands for the primary key in a table without one.


class ForeignKey(NamedTuple):
    """Columns whose values name a row of the table `parent`."""

    columns: list[str]
    parent: str
    parent_columns: list[str]

    @property
    def name(self) -> str:
        return "+".join(self.columns)


@dataclass(frozen=True, eq=False)
class DatabaseTable:
    name: str
    rows: Table  # Its path is the table's name, for messages.
    primary_key: list[str]
    foreign_keys: list[ForeignKey]

    def column(self, name: str) -> Column:
        """Return the column of exactly this name."""
        return next(column for column in self.rows.columns if column.name == name)

    def joined(self, names: list[str]) -> Column:
        """Return these columns as one, with a pipe between the cells. It is empty if any is."""
        columns = [self.column(name) for name in names]
        if len(columns) == 1:
            return columns[0]
        escaped = [
            column.map_values(lambda value: value.replace("\\", "\\\\").replace("|", "\\|")).cells()
            for column in columns
        ]
        cells = ["|".join(row) if all(row) else "" for row in zip(*escaped, strict=True)]
        return Column.from_text(np.array(cells, object), "+".join(names))

    def other_columns(self) -> list[Column]:
        """Return the columns that are part of no key."""
        keys = {*self.primary_key, *(name for key in self.foreign_keys for name in key.columns)}
        return [column for column in self.rows.columns if column.name not in keys]


def is_database(path: Path) -> bool:
    """Return whether the path is a plain file that starts as SQLite's do."""
    return path.is_file() and _header(path).startswith(SIGNATURE)


def read_database(path: Path, date_order: str | None) -> dict[str, DatabaseTable]:
    """Return, by their names, the tables that have a foreign key or that one points to."""
    try:
        with contextlib.closing(_connect(path)) as connection:
            connection.execute("BEGIN")  # All tables are then read as of one moment.
            names = _table_names(connection)
            keys = {name: _foreign_keys(connection, path, name, names) for name in names}
            parents = {key.parent for key in itertools.chain(*keys.values())}
            tables = {}
            for name in names:
                if keys[name] or name in parents:
                    tables[name] = _read_table(connection, name, keys[name], date_order)
                elif parents:
                    note(
                        f"{path.name}: not used: the table {name!r}, which no key joins to another"
                    )
            return tables
    except sqlite3.Error as error:
        cure = "close any program that is writing to it, or export its tables as CSV"
        raise InputError(f"{path} can't be read as an SQLite database ({error}); {cure}") from error


def _header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(WRITE_VERSION_BYTE + 1)
    except OSError:
        return b""


def _connect(path: Path) -> sqlite3.Connection:
    path = path.resolve()
    mode = "mode=ro"
    # Even a reader would leave a log and its index beside a database that is set to keep one.
    if _header(path)[WRITE_VERSION_BYTE:] == b"\2" and not Path(f"{path}-wal").exists():
        mode += "&immutable=1"
    connection = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _quoted(name: str) -> str:
    """Return a name from the file as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def _table_names(connection: sqlite3.Connection) -> list[str]:
    """Return the names of the ordinary tables, sorted. A virtual table has no page of its own."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 ORDER BY name"
    return [name for (name,) in connection.execute(query) if not name.startswith("sqlite_")]


def _column_names(connection: sqlite3.Connection, table: str) -> list[str]:
    query = "SELECT name FROM pragma_table_xinfo(?)"
    return [name for (name,) in connection.execute(query, [table])]


def _primary_key(connection: sqlite3.Connection, table: str) -> list[str]:
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in connection.execute(query, [table])] or [ROW_ID]


def _foreign_keys(
    connection: sqlite3.Connection, path: Path, table: str, tables: list[str]
) -> list[ForeignKey]:
    """Return a table's keys in the order of its columns, with every name spelled as declared."""
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
    own_columns = _column_names(connection, table)
    keys = []
    for _, group in itertools.groupby(connection.execute(query, [table]), lambda row: row[0]):
        _, parents, columns, targets = zip(*group, strict=True)
        parent = _spelled_as_in(tables, parents[0])
        parent_columns = []
        if parent is not None and None in targets:
            parent_columns = _primary_key(connection, parent)
        elif parent is not None:
            known = _column_names(connection, parent)
            parent_columns = [_spelled_as_in(known, name) or "" for name in targets]
        if parent is None or len(parent_columns) != len(columns) or not all(parent_columns):
            raise InputError(
                f"{path}: the key {'+'.join(columns)!r} of the table {table!r} points to "
                f"{parents[0]!r}, but no table has that name and those columns; correct the key"
            )
        key = ForeignKey(list(columns), parent, parent_columns)
        if key not in keys:
            keys.append(key)
    return sorted(keys, key=lambda key: own_columns.index(key.columns[0]))


def _spelled_as_in(names: list[str], name: str) -> str | None:
    """Return the declared spelling of a name, since SQLite ignores the case of letters."""
    matches = [known for known in names if known.lower() == name.lower()]
    if name in matches:
        return name
    return matches[0] if matches else None


def _read_table(
    connection: sqlite3.Connection, name: str, keys: list[ForeignKey], date_order: str | None
) -> DatabaseTable:
    primary_key = _primary_key(connection, name)
    names = list(dict.fromkeys([*primary_key, *_column_names(connection, name)]))
    query = f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(name)}"
    # As objects, large integers stay exact beside gaps.
    frame = pd.DataFrame(connection.execute(query).fetchall(), columns=names, dtype=object)
    key_columns = {*primary_key, *(column for key in keys for column in key.columns)}
    columns = []
    for column_name, cells in frame.items():
        content = pd.api.types.infer_dtype(cells)
        if content == "bytes" and column_name not in key_columns:
            note(f"{name}: not used: column {column_name!r}, which holds binary data")
            continue
        if content == "bytes":
            cells = cells.map(bytes.hex, na_action="ignore")
        elif content in ("floating", "mixed-integer-float"):
            cells = cells.astype(np.float64)
        columns.append(Column.of(cells, str(column_name)))
    rows = Table(Path(name), columns, np.arange(len(frame)) + 1, date_order=date_order)
    return DatabaseTable(name, rows, primary_key, keys)
