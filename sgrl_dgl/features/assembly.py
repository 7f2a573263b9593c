"""From features as they were read to one finite matrix with a row for each node."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.features.columns import ColumnEncoder, Unused
from sgrl_dgl.io.node_features import NodeFeatures, NodeMatrix, NodeTable
from sgrl_dgl.io.table import Column, Table, listing
from sgrl_dgl.matrices import FeatureMatrix, as_features, density, fingerprint
from sgrl_dgl.messages import note

Rule = Callable[[Table, Column, bool], ColumnEncoder]


@dataclass(frozen=True, eq=False)
class Part:
    source: NodeFeatures
    nodes: np.ndarray  # The node of each of its rows.
    rowless: int  # The nodes of its kind that it has no row for.
    prefix: str = ""  # Of its features' names: "movie:" for that kind's.


@dataclass(frozen=True, eq=False)
class Provenance:
    """What a graph's features are made from, so that a model can make them its own way."""

    nodes: int
    parts: list[Part]
    in_order: bool = False  # The features keep their columns' order, and are not sorted by name.
    # Once it is fitted:
    encoders: dict[str, ColumnEncoder] | None = None
    fill: np.ndarray | None = None  # [F]: what stands in an empty cell.
    digest: str | None = None  # Of the features that it gave, which their owner may replace.

    def describes(self, features: FeatureMatrix | None) -> bool:
        return self.digest == (None if features is None else fingerprint(features))


def fit(
    provenance: Provenance, rule: Rule
) -> tuple[FeatureMatrix | None, list[str] | None, Provenance]:
    """The features and their names, or None if no column is used."""
    encoders: dict[str, ColumnEncoder] = {}
    for part in provenance.parts:
        if isinstance(source := part.source, NodeTable):
            encoders |= {part.prefix + name: Unused(why) for name, why in source.left_out.items()}
            for column in source.table.columns:
                encoders[f"{part.prefix}{column.name}"] = rule(
                    source.table, column, source.insisted
                )
    x, names, fill = assemble(provenance, encoders)
    if not names:
        return None, None, dataclasses.replace(provenance, encoders=encoders)
    return (
        x,
        names,
        dataclasses.replace(
            provenance, encoders=encoders, fill=fill, digest=fingerprint(as_features(x))
        ),
    )


def assemble(
    provenance: Provenance,
    encoders: Mapping[str, ColumnEncoder],
    fills: Mapping[str, float] | None = None,
) -> tuple[FeatureMatrix, list[str], np.ndarray]:
    """The features, their names, and each one's fill, which is learned unless `fills` has it."""
    n, measured, counted = provenance.nodes, _Block(), _Block()
    for part in provenance.parts:
        rows, empty = len(part.nodes), 0
        for names, values, may_be_zero in _pieces(part, encoders):
            if not isinstance(values, np.ndarray):
                entries = values.tocoo()
                placed = entries.data, (part.nodes[entries.row], entries.col)
                counted.add(names, sp.csr_array(placed, (n, len(names))), np.zeros(len(names)))
                continue
            gaps = np.isnan(values)
            if fills is None:
                # In a column that is mostly empty, as in a pivot table, empty means 0.
                known = (~gaps).sum(axis=0) > (rows / 2 if may_be_zero else 0)
                fill = np.array(
                    [
                        np.median(v[~g]) if k else 0.0
                        for v, g, k in zip(values.T, gaps.T, known, strict=True)
                    ]
                )
            else:
                fill = np.array([fills.get(name, 0.0) for name in names])
            whole = np.tile(fill, (n, 1))
            whole[part.nodes] = np.where(gaps, fill, values)
            measured.add(names, whole, fill)
            empty += gaps.sum()
        if empty:
            note(f"{empty:,} empty cell(s) take their column's median, or else 0", repair=True)
        if part.rowless:
            kind = part.prefix[:-1] or "node"
            note(f"{part.rowless:,} {kind}(s) have no feature row, so an empty one", repair=True)

    names = measured.names + counted.names
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"two features would be named {twice!r}; rename a column")
    order = list(range(len(names)))
    order = order if provenance.in_order else sorted(order, key=lambda i: natural(names[i]))
    x = np.hstack([np.empty((n, 0)), *measured.values])
    if counted.names or density(x) < 0.25:
        x = sp.hstack([sp.csr_array(x), *counted.values], format="csr")[:, order]
        x.sort_indices()
    else:
        x = np.take(x, order, axis=1)
    return (
        x,
        [names[i] for i in order],
        np.concatenate([[], *measured.fills, *counted.fills])[order],
    )


class _Block:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.values: list[FeatureMatrix] = []
        self.fills: list[np.ndarray] = []

    def add(self, names: list[str], values: FeatureMatrix, fill: np.ndarray) -> None:
        self.names += names
        self.values.append(values)
        self.fills.append(fill)


def _pieces(
    part: Part, encoders: Mapping[str, ColumnEncoder]
) -> list[tuple[list[str], FeatureMatrix, bool]]:
    """Names, their values, and whether an empty cell may mean 0. It notes the treatments."""
    if isinstance(source := part.source, NodeMatrix):
        return [([part.prefix + name for name in source.names], source.matrix, True)]
    pieces, treated = [], defaultdict(list)
    for name, why in source.left_out.items():
        treated[str(Unused(why)), False].append(repr(name))
    for column in source.table.columns:
        encoder = encoders[title := f"{part.prefix}{column.name}"]
        treated[str(encoder), isinstance(encoder, Unused)].append(repr(column.name))
        if names := encoder.names(title):
            pieces.append(
                (names, encoder.encode(source.table, column), encoder.EMPTY_MAY_MEAN_ZERO)
            )
    for (treatment, is_unused), titles in treated.items():
        note(f"{source.table.path.name}: {listing(titles, 8)}: {treatment}", repair=is_unused)
    return pieces


def natural(name: str) -> tuple[str, str]:
    """Puts "f2" before "f10"."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(32), name), name
