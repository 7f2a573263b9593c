"""A rank's own rows of a large file of features."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from sgrl_dgl import memory
from sgrl_dgl.data.share_reading import (
    agreed,
    all_ids,
    check_same,
    in_step,
    numbering,
    own_path,
    whole_ids,
)
from sgrl_dgl.features.assembly import natural
from sgrl_dgl.features.column_types import fit_encoder
from sgrl_dgl.features.columns import ColumnEncoder, Numbers, Vectors
from sgrl_dgl.io import names
from sgrl_dgl.io.edges import Choice
from sgrl_dgl.io.pieces import Parquet, Unsuited
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.matrices import row_slices
from sgrl_dgl.shares import Ranks, Share


def mapped_rows(share: Share, path: Path) -> Any:
    """Of an .npy file. A rank touches only the pages of its own rows."""
    check_same(share.ranks, [path := own_path(share.ranks, "features", path)], "features")
    x = np.asarray(np.load(path, mmap_mode="r"))[share.mine]

    def check() -> None:
        if not all(np.isfinite(x[rows]).all() for rows in row_slices(x)):
            raise Unsuited(f"{path.name} has a value that is not finite")

    agreed(share.ranks, check)
    return share.spread(x)


def rows_in_npy(path: Path) -> int:
    x = np.load(path, mmap_mode="r")
    if x.ndim != 2 or not x.size or x.dtype.kind not in "buif":
        raise Unsuited(f"{path.name} is no matrix of numbers")
    return len(x)


def _encoder(file: Parquet, head: Table, column: Column) -> ColumnEncoder:
    """Return the encoder that the whole column gets, of which `column` is the first rows."""
    numbers = column.numbers
    if numbers is not None and (numbers.ndim > 1 or (numbers % 1 > 0).any()):
        return fit_encoder(head, column, False)  # No later row can make these identifiers.
    whole = file.column(str(column.name))
    return fit_encoder(whole, whole.columns[0], False)


@dataclasses.dataclass(frozen=True)
class NumberTable:
    """Parquet with a row for each node: its id, and numbers or lists of them."""

    path: Path
    id_column: str
    encoders: dict[str, ColumnEncoder]

    @classmethod
    def of(cls, path: Path, choice: Choice) -> "NumberTable":
        head = Parquet(path).head()
        ids = [column for column in head.columns if column.is_called(names.ID)]
        ids = ids if choice is None else [head.find(choice, "id_column")]
        if len(ids) != 1:
            raise Unsuited(f"{path.name} has no one column that is named as ids are")
        file = Parquet(path)
        rest = {str(c.name): _encoder(file, head, c) for c in head.columns if c is not ids[0]}
        is_long = any(column.is_called(names.FEATURE) for column in head.columns) and any(
            column.is_called(names.VALUE) for column in head.columns
        )
        odd = [
            name
            for name, encoder in rest.items()
            if not isinstance(encoder, Numbers | Vectors) or name.startswith("__") or ":" in name
        ]
        if odd or is_long or not rest:
            raise Unsuited(f"{path.name} is no table of ids and plain numbers")
        return cls(path, str(ids[0].name), rest)

    @property
    def names(self) -> list[str]:
        """In the file's order."""
        return [name for title, one in self.encoders.items() for name in one.names(title)]

    def ids(self, ranks: Ranks) -> np.ndarray:
        file = Parquet(own_path(ranks, "features", self.path))
        check_same(ranks, file.files, "features")
        pieces = file.pieces(Share.even(ranks, file.rows).mine, [self.id_column])
        ids = all_ids(ranks, agreed(ranks, lambda: [whole_ids(i, self.path) for (i,) in pieces]))
        if len(ids) < file.rows:
            raise Unsuited(f"{self.path.name} repeats an id")
        return ids

    def rows(self, share: Share, ids: np.ndarray) -> Any:
        """With the features in the order of their names, as any table's are."""
        ranks, given, places = share.ranks, self.names, numbering(ids)
        file = Parquet(own_path(ranks, "features", self.path))
        order = sorted(range(len(given)), key=lambda i: natural(given[i]))
        memory.require(8 * share.size * len(order), f"a share of {self.path}", "use more hosts")
        x = np.empty((share.size, len(order)))

        def numbered(piece: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            values = np.column_stack(piece[1:]).astype(np.float64, copy=False)
            if values.shape[1] != len(order) or not (abs(values) <= np.finfo("f4").max).all():
                raise Unsuited(f"{self.path.name} has gaps, or values too large for float32")
            return places(piece[0].astype(np.int64)), values[:, order]

        pieces = file.pieces(Share.even(ranks, file.rows).mine, [self.id_column, *self.encoders])
        for nodes, values in in_step(ranks, map(numbered, pieces), (np.empty(0, np.int32), x[:0])):
            by_owner, counts = share.by_owner(nodes)
            nodes, values = (ranks.swapped(part[by_owner], counts)[0] for part in (nodes, values))
            x[nodes - share.first] = values
        return share.spread(x)
