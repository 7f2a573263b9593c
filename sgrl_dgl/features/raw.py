"""A graph's features as they were read, before anything is fitted on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sgrl_dgl.features.column_types import fit_encoder
from sgrl_dgl.features.columns import ColumnEncoder
from sgrl_dgl.io.node_features import NodeFeatures
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.matrices import NodeRows

# Chooses a column's encoder. The last argument says whether the user asked for the column by name.
ColumnRule = Callable[[Table, Column, bool], ColumnEncoder]


@dataclass(frozen=True, eq=False)
class KindFeatures:
    """The table or matrix of one kind of node, joined to the graph."""

    source: NodeFeatures
    nodes: np.ndarray  # The node number of each of its rows.
    num_without_row: int  # How many nodes of this kind it has no row for.
    prefix: str = ""  # Starts the name of each of its features, as in "movie:".


@dataclass(frozen=True, eq=False)
class FeatureTables:
    """Tables whose columns are still to be encoded: one for each kind of node that has any."""

    num_nodes: int
    kinds: list[KindFeatures]
    sort_by_name: bool = True  # Otherwise the features keep the order of their columns.
    column_rule: ColumnRule = fit_encoder


@dataclass(frozen=True, eq=False)
class FeatureArray:
    """A finite matrix, [N, F], with row i for node i. It is used as it is."""

    matrix: NodeRows
    names: list[str] | None = None
    # If it was read from a table of numbers: each column's list length, or None for plain numbers.
    table_columns: dict[str, int | None] | None = None
    # If it is an edited copy of a table's features: the encoders that gave them.
    encoders: dict[str, ColumnEncoder] | None = None
