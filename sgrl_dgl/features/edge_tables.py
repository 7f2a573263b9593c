"""The edges as they were given: a table for each relation, with any attributes."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl import graphs
from sgrl_dgl.io.node_features import NodeTable
from sgrl_dgl.io.table import Column, Table


class Relation(NamedTuple):
    """A type of edge, as DGL writes one. In a graph of one kind of node, both kinds are ""."""

    source: str = ""
    name: str = ""
    target: str = ""

    def __str__(self) -> str:
        return ":".join(filter(None, self)) or "edges"


@dataclass(frozen=True, eq=False)
class EdgeTable:
    """The rows of one table of edges, between node numbers."""

    relation: Relation
    source: np.ndarray  # [E]
    target: np.ndarray
    weight: np.ndarray | None = None
    weight_name: str = "weight"
    time: np.ndarray | None = None
    types: Column | None = None  # Divides the rows into relations of these names.
    attributes: NodeTable | None = None  # With a row for each edge.

    def take(self, rows: np.ndarray) -> "EdgeTable":
        """Return a table of these rows."""
        return dataclasses.replace(
            self,
            source=self.source[rows],
            target=self.target[rows],
            weight=None if self.weight is None else self.weight[rows],
            time=None if self.time is None else self.time[rows],
            types=None if self.types is None else self.types.take(rows),
            attributes=None if self.attributes is None else self.attributes.take(rows),
        )

    def with_weights_as_attribute(self) -> "EdgeTable":
        """Return the table without weights, and with their values as one more attribute."""
        column = Column.of(pd.Series(self.weight, dtype=np.float64), self.weight_name)
        rows = np.arange(len(self.source))
        attributes = self.attributes or NodeTable(rows, Table(Path("edges"), [], rows + 1))
        table = attributes.table.with_columns([*attributes.table.columns, column])
        attributes = dataclasses.replace(attributes, table=table)
        return dataclasses.replace(self, weight=None, attributes=attributes)

    @property
    def relations(self) -> list[Relation]:
        """Its one relation, or one for each of its types."""
        if self.types is None:
            return [self.relation]
        return [self.relation._replace(name=name) for name in self.types.values]

    def rows_of_relations(self) -> Iterator[np.ndarray | slice]:
        """Yield the rows of each relation, in the order of the relations' names."""
        if self.types is None:
            yield slice(None)
            return
        order = np.argsort(self.types.codes, kind="stable")
        groups = np.split(order, np.bincount(self.types.codes).cumsum()[:-1])
        for code in np.argsort(self.types.values):
            yield groups[code]

    def median_weight(self) -> float | None:
        """Return the lower median of its weights above 0, or None if it has none."""
        if self.weight is None or not self.weight.any():
            return None
        return float(np.quantile(self.weight[self.weight > 0], 0.5, method="lower"))


def relation_means(num_nodes: int, tables: list[EdgeTable]) -> sp.csr_array:
    """Return B, whose product with h averages h over each relation, and then over the relations.

    So a paper's one venue counts as much as all of its terms.
    """
    rows = []
    columns = []
    values = []
    num_relations = np.zeros(num_nodes, np.float32)  # That each node takes part in.
    for table in tables:
        for chosen in table.rows_of_relations():
            # Numbering the relation's own nodes keeps its cost free of the whole graph's size.
            ends, nodes = pd.factorize(np.concatenate([table.source[chosen], table.target[chosen]]))
            weight = None if table.weight is None else table.weight[chosen]
            source, target = np.split(ends, 2)
            edges = graphs.undirected_adjacency(len(nodes), source, target, weight)
            degrees = edges.sum(axis=1)
            num_relations[nodes] += degrees > 0
            entries = edges.tocoo()
            rows.append(nodes[entries.row])
            columns.append(nodes[entries.col])
            values.append((entries.data / degrees[entries.row]).astype(np.float32))
    coordinates = np.concatenate(rows), np.concatenate(columns)
    means = sp.csr_array((np.concatenate(values), coordinates), (num_nodes, num_nodes))
    means.data /= np.repeat(num_relations, np.diff(means.indptr))
    return means
