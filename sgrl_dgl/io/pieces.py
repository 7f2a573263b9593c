"""Large files of numbers, of which a reader takes only its own rows, a piece at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sgrl_dgl.disk import OnDisk
from sgrl_dgl.errors import Agreed
from sgrl_dgl.io.formats import require
from sgrl_dgl.io.table import Table

PIECE_VALUES, HEAD_ROWS = 2**22, 1000


class Unsuited(Agreed):
    """The input must be read whole, by the readers that can repair it or name its fault."""


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


class EdgeArray:
    """An .npy file of shape [2, E] or [E, 2]."""

    def __init__(self, path: Path) -> None:
        self.files, self.array = [path], (array := OnDisk.of_npy(path))
        if len(array.shape) != 2 or min(array.shape) != 2 or array.dtype.kind not in "iu":
            raise Unsuited(f"{path.name} is no list of edges with integer ids")
        if (rows := max(array.shape)) == 2:
            raise Unsuited(f"{path.name} has only two edges")
        self.rows = rows

    def pieces(self, rows: slice, columns: Any = None) -> Iterator[list[np.ndarray]]:
        flat = OnDisk(self.array.path, self.array.offset, (2 * self.rows,), self.array.dtype)
        for start in range(rows.start, rows.stop, PIECE_VALUES // 2):
            end = min(rows.stop, start + PIECE_VALUES // 2)
            if self.array.shape[0] == 2:
                yield [flat[start:end], flat[self.rows + start : self.rows + end]]
            else:
                yield list(self.array[start:end].T)


class Parquet:
    """One file, or a folder of parts."""

    def __init__(self, path: Path) -> None:
        module = require("pyarrow.dataset", "Parquet files and folders")
        self.path, self.dataset = path, module.dataset(path, format="parquet", partitioning="hive")
        self.files, self.rows = list(map(Path, self.dataset.files)), self.dataset.count_rows()

    def head(self) -> Table:
        """Its first rows, from which the usual rules choose the columns."""
        rows = self.dataset.head(HEAD_ROWS).replace_schema_metadata()
        return Table.of_frame(self.path, rows.to_pandas())

    def column(self, name: str) -> Table:
        """Return one whole column, as a table."""
        cells = self.dataset.to_table([name]).replace_schema_metadata()
        return Table.of_frame(self.path, cells.to_pandas())

    def pieces(self, rows: slice, columns: list[str]) -> Iterator[list[np.ndarray]]:
        """A column of lists comes as a matrix."""
        schema, done = self.dataset.schema, 0
        options = {"batch_size": max(1, PIECE_VALUES // len(columns)), "batch_readahead": 0}
        for group in (
            g for part in self.dataset.get_fragments() for g in part.split_by_row_group()
        ):
            start, done = done, done + group.row_groups[0].num_rows
            if start < rows.stop and rows.start < done:
                for batch in group.to_batches(schema, columns, **options):
                    first, start = start, start + len(batch)
                    if (count := min(rows.stop, start) - max(rows.start, first)) > 0:
                        batch = batch.slice(max(0, rows.start - first), count)
                        yield [self._numbers(batch[name], name) for name in columns]

    def _numbers(self, cells: Any, name: str) -> np.ndarray:
        is_list = hasattr(cells, "value_lengths")
        values = (cells.flatten() if is_list else cells).to_numpy(zero_copy_only=False)
        is_ragged = is_list and np.ptp(cells.value_lengths().to_numpy(zero_copy_only=False)) != 0
        if cells.null_count or is_ragged or values.dtype.kind not in "iuf":
            raise Unsuited(f"{self.path.name} has gaps, or more than plain numbers, in {name!r}")
        return values.reshape(len(cells), -1) if is_list else values
