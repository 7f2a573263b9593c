"""From raw features to a matrix: fitted on the training graph, then applied to any other."""

import warnings
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.features.assembly import assemble
from sgrl_dgl.features.columns import (
    Categories,
    ColumnEncoder,
    Numbers,
    Unused,
    Vectors,
    warn_unseen,
)
from sgrl_dgl.features.faults import ColumnFaults
from sgrl_dgl.features.raw import FeatureArray, FeatureTables
from sgrl_dgl.io.ids import numbered_ids
from sgrl_dgl.io.node_features import NodeTable
from sgrl_dgl.io.table import join_names
from sgrl_dgl.matrices import NodeRows, as_features
from sgrl_dgl.messages import note_and_warn
from sgrl_dgl.storage import State

MAX_SHARE_WITHOUT_ROW = 0.05  # If more nodes than this lack a row of features, `transform` warns.


@dataclass(frozen=True, eq=False)
class EncodedFeatures:
    """A graph's features in the columns of an encoder."""

    encoder: "TableEncoder"
    matrix: NodeRows  # [N, F]


FeatureData: TypeAlias = FeatureTables | FeatureArray | EncodedFeatures


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """The features that a model was trained on, and how each column of a table gives them."""

    KIND: ClassVar[str] = "schema"  # Its name in stored models.

    names: list[str] | None  # None if the features came as a bare matrix.
    fill: np.ndarray  # [F]: what stands in an empty cell. The training median, or 0 for a count.
    columns: dict[str, ColumnEncoder]  # By the column's name, with any kind's prefix.

    @classmethod
    def fit_transform(cls, raw: FeatureData) -> EncodedFeatures | None:
        """Fit an encoder, and return it with the features. Return None if no column is usable."""
        if isinstance(raw, EncodedFeatures):
            return raw
        if isinstance(raw, FeatureArray):
            return EncodedFeatures(cls._fit_array(raw), _canonical(raw.matrix))
        faults = ColumnFaults(may_drop=True)
        columns = _fit_columns(raw, faults)
        features = assemble(raw, columns, faults)
        if not features.names:
            note_and_warn("no column can be used as a feature, so the graph goes without features")
            return None
        encoder = cls(features.names, features.fill, columns)
        return EncodedFeatures(encoder, _canonical(features.matrix))

    @classmethod
    def _fit_array(cls, array: FeatureArray) -> "TableEncoder":
        width = array.matrix.shape[1]
        if array.table_columns is None:
            return cls(array.names, np.zeros(width), {})
        columns: dict[str, ColumnEncoder] = {}
        for name, list_length in array.table_columns.items():
            columns[name] = Numbers() if list_length is None else Vectors(list_length)
        medians = [np.median(array.matrix[:, i]) for i in range(width)]  # type: ignore[index]
        return cls(array.names, np.array(medians), columns)

    @property
    def feature_names(self) -> list[str]:
        """The features' names. Those of a bare matrix are its column numbers."""
        return self.names or numbered_ids(len(self.fill))

    def transform(self, raw: FeatureData | None) -> EncodedFeatures:
        """Return another graph's features in this encoder's columns, matched by name."""
        if raw is None:
            raise InputError("the model was fitted with features; pass this graph's features too")
        names: list[str] | None
        if isinstance(raw, FeatureTables):
            matrix, names = self._encode_tables(raw)
        elif isinstance(raw, FeatureArray):
            matrix, names = _canonical(raw.matrix), raw.names
        else:
            matrix, names = raw.matrix, raw.encoder.names
        return EncodedFeatures(self, self._match_columns(matrix, names))

    def reads_as_numbers(self, column: str) -> bool:
        """Return whether a column of this name holds numbers, or lists of them, for the model."""
        return isinstance(self.columns.get(column), Numbers | Vectors)

    def _encode_tables(self, tables: FeatureTables) -> tuple[NodeRows, list[str]]:
        num_without_row = sum(kind.num_without_row for kind in tables.kinds)
        if num_without_row > MAX_SHARE_WITHOUT_ROW * tables.num_nodes:
            _warn(
                f"{num_without_row:,} of {tables.num_nodes:,} nodes have no feature row. A node's "
                "vector depends on its neighbours' features, so include their rows too"
            )
        known_names = set(self.feature_names)
        encoders = {}
        unseen = []
        for title in _column_titles(tables):
            encoder = self._encoder_for(title, known_names)
            if encoder is None:
                encoder = Unused("the model was fitted without it")
                unseen.append(title)
            encoders[title] = encoder

        fill = dict(zip(self.feature_names, self.fill, strict=True))
        features = assemble(tables, encoders, ColumnFaults(may_drop=False), fill)
        if not features.names:
            raise self._nothing_matches(unseen or list(encoders))
        if unseen:
            warn_unseen(unseen)
        return features.matrix, features.names

    def _encoder_for(self, title: str, known_names: set[str]) -> ColumnEncoder | None:
        """Return a column's encoder, or None if the model has no feature from that column.

        A model that was trained on a matrix has only its features' names to go by.
        """
        if title in self.columns:
            return self.columns[title]
        if title in known_names or self.names is None:
            return Numbers()
        prefix = f"{title}="
        values = [name.removeprefix(prefix) for name in self.names if name.startswith(prefix)]
        return Categories(values) if values else None

    def _match_columns(self, matrix: NodeRows, names: list[str] | None) -> NodeRows:
        """Put the columns in the model's order. Those that the model lacks are dropped."""
        known = self.feature_names
        if names == known:
            return matrix
        if names is None or (self.names is None and not set(names) <= set(known)):
            if matrix.shape[1] != len(known):
                raise InputError(
                    f"the model was fitted on {len(known)} features a node, but got "
                    f"{matrix.shape[1]}; pass the same columns in the same order"
                )
            if names is not None:
                _warn("the model was fitted without feature names, so they are matched by position")
            return matrix

        positions = pd.Index(known).get_indexer(names)  # -1 for a name that the model lacks.
        self._report_differences(names, positions)
        matched = np.flatnonzero(positions >= 0)
        ones = np.ones(len(matched))
        selection = sp.csr_array((ones, (matched, positions[matched])), (len(names), len(known)))
        return matrix @ selection

    def _report_differences(self, names: list[str], positions: np.ndarray) -> None:
        """Raise if the model can't do without a feature that is absent, and warn of the rest."""
        known = self.feature_names
        unseen = [name for name, position in zip(names, positions, strict=True) if position < 0]
        if len(unseen) == len(names):
            raise self._nothing_matches(names)
        absent = np.setdiff1d(np.arange(len(known)), positions)
        needed = [known[i] for i in absent if self.fill[i] != 0]
        if needed:
            raise InputError(
                f"the model needs the column(s) {_quote_some(needed)}; add them, even empty"
            )
        if unseen:
            warn_unseen(unseen)
        if len(absent):
            _warn(
                f"{len(absent):,} of the model's feature(s) don't occur here, and count as 0: "
                f"{_quote_some([known[i] for i in absent])}"
            )

    def _nothing_matches(self, names: list[str]) -> InputError:
        return InputError(
            f"none of the features ({_quote_some(names)}) is one of the model's "
            f"({_quote_some(self.feature_names)}); name them alike"
        )

    def state_dict(self) -> State:
        columns = {title: encoder.state_dict() for title, encoder in self.columns.items()}
        return {"kind": self.KIND, "names": self.names, "fill": self.fill, "columns": columns}

    @classmethod
    def from_state_dict(cls, state: State) -> "TableEncoder":
        columns = {
            title: ColumnEncoder.from_state_dict(column_state)
            for title, column_state in state["columns"].items()
        }
        return cls(state["names"], state["fill"], columns)


def _canonical(matrix: NodeRows) -> NodeRows:
    """Return a sparse matrix as float64 CSR without repeats or zeros, and any other as it is."""
    return as_features(matrix) if sp.issparse(matrix) else matrix


def _fit_columns(tables: FeatureTables, faults: ColumnFaults) -> dict[str, ColumnEncoder]:
    """Choose and fit an encoder for each column. Those that have none are added to `faults`."""
    encoders: dict[str, ColumnEncoder] = {}
    for kind in tables.kinds:
        source = kind.source
        if not isinstance(source, NodeTable):
            continue
        for name, reason in source.left_out.items():
            encoders[kind.prefix + name] = Unused(reason)
        for column in source.table.columns:
            with faults.catch(source.table, column):
                encoder = tables.column_rule(source.table, column, source.is_requested)
                encoders[f"{kind.prefix}{column.name}"] = encoder
    return encoders


def _column_titles(tables: FeatureTables) -> list[str]:
    """Return the name of every column, with its kind's prefix."""
    titles = []
    for kind in tables.kinds:
        if isinstance(kind.source, NodeTable):
            titles += [f"{kind.prefix}{column.name}" for column in kind.source.table.columns]
    return titles


def _quote_some(names: list[str]) -> str:
    return join_names([repr(name) for name in names], 5)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
