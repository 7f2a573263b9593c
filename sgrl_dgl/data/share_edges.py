"""A rank's part of loading a large graph: it reads an even share of the file's edges, and sends
each to the owners of its two ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import graphs, memory
from sgrl_dgl.data.share_reading import (
    agreed,
    all_ids,
    check_same,
    in_step,
    numbering,
    own_path,
    whole_ids,
)
from sgrl_dgl.io import arrays
from sgrl_dgl.io.pieces import EdgeArray, Parquet, Unsuited
from sgrl_dgl.shares import Ranks, Share
from sgrl_dgl.sides import Sides

BYTES_PER_EDGE = 48  # At the peak, for each that a rank reads.
Piece = list[np.ndarray]  # Sources, targets and any weights.


@dataclass(frozen=True)
class Linked:
    matrix: Any
    ids: np.ndarray  # The nodes', in order.
    flow: Any
    sides: Sides | None
    loops: int
    weightless: int


def read_edges(ranks: Ranks, path: Path, columns: list[str], ids: np.ndarray | None) -> Linked:
    """`ids` are the features', if there are any."""
    path = own_path(ranks, "edges", path)
    file = EdgeArray(path) if arrays.is_npy(path) else Parquet(path)
    check_same(ranks, file.files, "edges")
    rows = Share.even(ranks, file.rows).mine
    what = f"reading {rows.stop - rows.start:,} edges of {path}"
    memory.require(BYTES_PER_EDGE * (rows.stop - rows.start), what, "use more hosts")
    pieces = agreed(ranks, lambda: [_checked(piece, path) for piece in file.pieces(rows, columns)])
    ids = all_ids(ranks, [end for p in pieces for end in p[:2]]) if ids is None else ids
    agreed(ranks, lambda: _number(pieces, ids, path))

    counts, tallies = np.zeros((2, n := len(ids)), np.int64), np.zeros(4, np.int64)
    for piece in pieces:
        source, target = piece[:2]
        linked = source != target
        weightless = np.sum(linked & (piece[2] == 0)) if len(piece) > 2 else 0
        ways = [np.sum(source < target), np.sum(source > target)]
        tallies += np.array([np.sum(~linked), weightless, *ways])
        piece[:] = piece if linked.all() else [column[linked] for column in piece]
        for row, end in zip(counts, piece[1::-1], strict=True):
            np.add.at(row, end, 1)
    (inward, outward), (loops, weightless, *ways) = ranks.total(counts), ranks.total(tallies)
    share, flow = Share.balanced(ranks, inward + outward), None
    if all(ways) and (inward != outward).any():  # As `graphs.flow`.
        flow = share.spread(np.column_stack([inward[share.mine], outward[share.mine]]))
    sides = None if loops else Sides.of_roles(outward > 0, inward > 0, file.rows)
    del counts, inward, outward
    rows_of = _weighted_rows if len(columns) > 2 else _unweighted_rows
    used_up = (pieces.pop() for _ in range(len(pieces)))
    matrix = rows_of(share, in_step(ranks, used_up, [np.empty(0, np.int32)] * 3), n)
    return Linked(share.spread(matrix), ids, flow, sides, int(loops), int(weightless))


def _checked(piece: Piece, path: Path) -> Piece:
    if any(w.ndim > 1 or not (np.isfinite(w) & (w >= 0)).all() for w in piece[2:]):
        raise Unsuited(f"{path.name} has a weight that is negative or not finite")
    return [whole_ids(end, path) for end in piece[:2]] + piece[2:]


def _number(pieces: list[Piece], ids: np.ndarray, path: Path) -> None:
    places = numbering(ids)
    for piece in pieces:
        piece[:2] = map(places, piece[:2])
        if min(end.min() for end in piece[:2]) < 0:
            raise Unsuited(f"{path.name} has a node without features")


def _unweighted_rows(share: Share, pieces: Iterator[Piece], n: int) -> Any:
    mine = [np.empty(0, np.int64)]
    for source, target, *_ in pieces:
        for keys in _pair_keys(source, target), _pair_keys(target, source):
            if share.ranks.count > 1:
                keys.sort()  # Which groups them by owner.
                keys = share.ranks.swapped(keys, np.diff(keys.searchsorted(share.starts << 32)))[0]
            mine.append(keys)
    keys = graphs.distinct(mine)
    indptr = np.searchsorted(keys, (share.first + np.arange(share.size + 1)) << 32)
    keys = keys.astype(np.int32)  # The lower halves.
    indptr = indptr.astype(np.int32 if len(keys) < 2**31 else np.int64)
    return sp.csr_array((np.ones(len(keys)), keys, indptr), (share.size, n))


def _pair_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One number for each entry. They sort as a CSR matrix lists them."""
    keys = rows.astype(np.int64)
    keys <<= 32
    keys |= columns
    return keys


def _weighted_rows(share: Share, pieces: Iterator[Piece], n: int) -> Any:
    ways: list[list[Piece]] = [[], []]
    for source, target, weight in pieces:
        for came, (rows, columns) in zip(ways, [(source, target), (target, source)], strict=True):
            order, counts = share.by_owner(rows)
            sent = rows, columns, weight.astype(np.float64)
            came.append([share.ranks.swapped(column[order], counts)[0] for column in sent])
    joined = (list(map(np.concatenate, zip(*ways.pop(), strict=True))) for _ in range(2))
    return graphs.larger(
        *(graphs.summed((share.size, n), r - share.first, c, w) for r, c, w in joined)
    )
