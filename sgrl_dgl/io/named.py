"""Features under their own node ids and names, and their joining to a graph's nodes."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.matrices import FeatureMatrix, density
from sgrl_dgl.messages import note

_INTEGER = re.compile(r"0|[1-9][0-9]{0,30}")


def numbered(n: int) -> list[str]:
    return [str(i) for i in range(n)]


def sorted_ids(ids: np.ndarray) -> list[str]:
    """By value if all are plain whole numbers, so that node i is row i; else as text."""
    return sorted(ids, key=int if all(map(_INTEGER.fullmatch, ids)) else None)


def _natural(name: str) -> tuple[str, str]:
    """Puts "f2" before "f10"."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(32), name), name


@dataclass(frozen=True, eq=False)
class Provenance:
    """What was filled in to make a feature matrix whole. A model refills it with its own values."""

    fill: np.ndarray  # [F]: what stands in each column's empty cells
    gaps: sp.csr_array  # [N, F]: those cells
    rowless: np.ndarray  # The nodes that had no row.


@dataclass(frozen=True, eq=False)
class NamedFeatures:
    ids: np.ndarray  # Distinct, one a row.
    measured_names: list[str]
    measured: np.ndarray  # Columns in which a gap means "unknown", and is NaN.
    counted_names: list[str]
    counted: sp.csr_array  # Columns in which it means 0.
    numbered: bool = False  # The rows came without ids, and stand for the nodes 0 to N-1.

    @classmethod
    def of_matrix(cls, ids: np.ndarray, matrix: FeatureMatrix, numbered: bool) -> "NamedFeatures":
        names = [str(i) for i in range(matrix.shape[1])]
        if isinstance(matrix, np.ndarray):
            return cls(ids, names, matrix, [], sp.csr_array((len(ids), 0)), numbered)
        return cls(ids, [], np.empty((len(ids), 0)), names, matrix, numbered)

    @classmethod
    def of_counts(cls, ids: np.ndarray, names: list[str], matrix: sp.csr_array) -> "NamedFeatures":
        return cls(ids, [], np.empty((len(ids), 0)), names, matrix)

    def joined(
        self, node_ids: pd.Index, sort: bool = True
    ) -> tuple[FeatureMatrix, list[str], Provenance]:
        """A finite row for each of `node_ids`, the features' names, and what was filled in."""
        n, rows = len(node_ids), node_ids.get_indexer(self.ids)
        measured = np.full((n, self.measured.shape[1]), np.nan)
        measured[rows] = self.measured
        counted = self.counted.tocoo()
        entries = counted.data, (rows[counted.row], counted.col)
        counted = sp.csr_array(entries, (n, counted.shape[1]))

        gaps, fill = np.isnan(measured), np.zeros(measured.shape[1] + counted.shape[1])
        # In a column that is mostly empty, as in a pivot table, empty means 0.
        for column in np.flatnonzero(2 * (~gaps).sum(axis=0) > len(rows)):
            fill[column] = np.median(measured[~gaps[:, column], column])
        np.copyto(measured, fill[: measured.shape[1]], where=gaps)
        if empty := gaps[rows].sum():
            note(f"{empty:,} empty cell(s) take their column's median, or else 0", repair=True)
        if n > len(rows):
            note(f"{n - len(rows):,} node(s) have no feature row, so an empty one", repair=True)

        names = self.measured_names + self.counted_names
        order = sorted(range(len(names)), key=lambda i: _natural(names[i]) if sort else ("", ""))
        if self.counted_names or density(measured) < 0.25:
            features = sp.hstack([sp.csr_array(measured), counted], format="csr")[:, order]
            features.sort_indices()
        else:
            features = np.take(measured, order, axis=1)
        gaps = sp.hstack([sp.csr_array(gaps), sp.csr_array(counted.shape, dtype=bool)], "csr")
        provenance = Provenance(fill[order], gaps[:, order], np.setdiff1d(np.arange(n), rows))
        return features, [names[i] for i in order], provenance


def note_lookalikes(values: Sequence[str], what: str) -> None:
    """Ids and categories are compared exactly, so likely slips of spelling are pointed out."""
    # Most values are already in their loosest form, and two of those can't be alike.
    changed = [(loose, value) for value in values if (loose := _loosely(value)) != value]
    seen = dict(zip(values, values, strict=True)) if changed else {}
    pairs = [(first, v) for loose, v in changed if (first := seen.setdefault(loose, v)) != v]
    if pairs:
        note(
            f"{len(pairs):,} {what} differ from another only in case, accents' encoding or a final "
            f"point, and are kept apart: {pairs[0][0]!a} and {pairs[0][1]!a}"
        )
    odd = [value for value in values if not (value.isascii() and value.isdigit())]
    if 0 < len(odd) <= len(values) / 5:
        note(f"{len(odd):,} {what} are not whole numbers as the rest are: {odd[0]!r}")


def _loosely(text: str) -> str:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return text.casefold().removesuffix(".0").removesuffix(".")
