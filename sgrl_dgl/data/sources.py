"""`load_graph`'s arguments, and the reading of the graph that its first one holds."""

import dataclasses
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.data.targets import MULTILABEL, TASKS
from sgrl_dgl.errors import InputError, check_choice
from sgrl_dgl.io import arrays, formats, json_lists
from sgrl_dgl.io.edge_list import Edges, concatenate, edges_of_array
from sgrl_dgl.io.edges import edges_of_table
from sgrl_dgl.io.files import ReadOptions, corrupt_file_errors
from sgrl_dgl.io.json_files import JsonLists
from sgrl_dgl.io.matrix_graphs import MatrixGraph
from sgrl_dgl.io.network_sides import split_into_kinds
from sgrl_dgl.io.networks import Network
from sgrl_dgl.io.node_kinds import with_kinds
from sgrl_dgl.io.table import ColumnChoice, Table
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.messages import arg

if TYPE_CHECKING:
    from collections.abc import Mapping

    import networkx

FilePath: TypeAlias = str | os.PathLike[str]
# A file, or an object that stands for a file's contents.
Source: TypeAlias = "FilePath | pd.DataFrame | pd.Series | np.ndarray | sp.sparray | networkx.Graph"
# One source, or one for each kind of node.
NodeSource: TypeAlias = "Source | Mapping[str, Source] | None"

_KIND_NAME = re.compile(r"[^:=]+")  # Ids are written as KIND:ID, and flags as KIND=FILE.


@dataclass(frozen=True)
class Sources:
    """The arguments of `load_graph`, which describes each of them."""

    edges: "Source | Sequence[Source]"
    features: NodeSource = None
    labels: NodeSource = None
    ids: FilePath | None = None
    source_column: ColumnChoice = None
    target_column: ColumnChoice = None
    weight_column: ColumnChoice = None
    id_column: ColumnChoice = None
    label_column: ColumnChoice = None
    label_id_column: ColumnChoice = None
    header: bool | None = None
    mmap: bool = False
    kinds: Sequence[str] | None = None
    encoding: str | None = None
    use_columns: Sequence[str | int] | str | int | None = None
    drop_columns: Sequence[str | int] | str | int | None = None
    task: str | None = None
    time_column: ColumnChoice = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("task", self.task, TASKS)
        if self.date_order is not None:
            check_choice("date_order", self.date_order, ("dmy", "mdy"))
        if self.kinds is not None and not _are_two_kinds(self.kinds):
            raise InputError(f"{arg('kinds')} must be two names without : or =, got {self.kinds!r}")

    @property
    def edge_sources(self) -> list[Source]:
        """The files or objects whose edges are joined."""
        if isinstance(self.edges, list | tuple) and len(self.edges) > 0:
            return list(self.edges)
        return [self.edges]

    @property
    def edges_path(self) -> Path:
        """The path of the edges, where those are one file."""
        return path_of(self.edges, "edges")

    @property
    def features_path(self) -> Path:
        """The path of the features, where those are one file."""
        return path_of(self.features, "features")

    @property
    def kind_names(self) -> tuple[str, str] | None:
        """The kinds of the sources and of the targets, if the caller has named them."""
        return None if self.kinds is None else (self.kinds[0], self.kinds[1])

    @property
    def has_two_kinds(self) -> bool:
        """Whether the caller has named two different kinds of node."""
        return self.kinds is not None and self.kinds[0] != self.kinds[1]

    @property
    def name(self) -> str:
        """What messages call the graph."""
        return " + ".join(path_of(source, "edges").name for source in self.edge_sources)

    @functools.cached_property
    def maps_features(self) -> bool:
        """Whether the features stay in their .npy file, memory-mapped."""
        return self.mmap and is_path(self.features) and arrays.is_npy(Path(self.features))

    @property
    def columns_to_use(self) -> list[str | int]:
        """`use_columns` as a list."""
        return _as_list(self.use_columns)

    @property
    def columns_to_drop(self) -> list[str | int]:
        """`drop_columns` as a list."""
        return _as_list(self.drop_columns)

    def read_options(self, role: str) -> ReadOptions:
        """Return how the caller wants the file in this role read."""
        options = ReadOptions(role, self.encoding, self.header, self.date_order)
        has_leading_ends = {str(self.source_column), str(self.target_column)} == {"1", "2"}
        uses_other_columns = self.weight_column not in (None, "none") or self.time_column
        if role == "edges" and has_leading_ends and not uses_other_columns:
            return dataclasses.replace(options, uneven_rows="ends")
        if role == "labels" and self.task == MULTILABEL and self.label_column is None:
            return dataclasses.replace(options, uneven_rows="tags")
        return options


def _are_two_kinds(kinds: Sequence[str]) -> bool:
    """Return whether these are two valid names for kinds of node."""
    if isinstance(kinds, str) or len(kinds) != 2:
        return False
    return all(isinstance(kind, str) and _KIND_NAME.fullmatch(kind) for kind in kinds)


def _as_list(columns: Sequence[str | int] | str | int | None) -> list[str | int]:
    if columns is None:
        return []
    if isinstance(columns, str | int):
        return [columns]
    return list(columns)


class NodeData(NamedTuple):
    """What a graph's own file says of its nodes: a table, or arrays with a row for each."""

    table: Table | None = None
    features: FeatureMatrix | None = None
    labels: np.ndarray | None = None
    is_matrix: bool = False  # The file is a matrix, so its nodes have an order.

    @property
    def has_arrays(self) -> bool:
        return self.features is not None or self.labels is not None


def is_path(source: object) -> TypeGuard[FilePath]:
    """Return whether the source names a file or a folder."""
    return isinstance(source, str | os.PathLike)


def path_of(source: object, role: str) -> Path:
    """Return what messages call a source: its path, or the role of an object."""
    return Path(source) if is_path(source) else Path(role)


def read_graph(sources: Sources, likely_ids: pd.Index | None) -> tuple[Edges, NodeData]:
    """Read every source of edges, and return them as one, with any node data that came along."""
    graphs = [_read_source(source, sources, likely_ids) for source in sources.edge_sources]
    paths = [path_of(source, "edges") for source in sources.edge_sources]
    if len(graphs) == 1:
        edges, node_data = graphs[0]
        return with_kinds(edges, paths[0], sources.kind_names), node_data
    for path, (_, node_data) in zip(paths, graphs, strict=True):
        if node_data.table is not None or node_data.has_arrays:
            raise InputError(
                f"{path} has data on its nodes too, so it can't be joined with other graphs; "
                "pass it alone, or save its edges as a list"
            )
    edge_lists = [edges for edges, _ in graphs]
    if sources.kinds is not None:  # These replace whichever the files declare.
        edge_lists = [dataclasses.replace(edges, kinds=None) for edges in edge_lists]
    edges = concatenate(paths, edge_lists)
    return with_kinds(edges, Path(sources.name), sources.kind_names), NodeData()


def _read_source(
    source: Source, sources: Sources, likely_ids: pd.Index | None
) -> tuple[Edges, NodeData]:
    """Read one source of edges, and apply the caller's choice of weights."""
    path = path_of(source, "edges")
    contents = formats.read(source, sources.read_options("edges"))
    if isinstance(contents, JsonLists):
        contents = json_lists.read_edges(contents)
    if isinstance(contents, Network) and sources.kind_names and sources.has_two_kinds:
        contents = split_into_kinds(contents, sources.kind_names)
    edges, node_data = _edges_of_contents(path, contents, sources, likely_ids)

    if sources.weight_column == "none":
        edges = dataclasses.replace(edges, weight=None)
    if edges.weight is not None and not (edges.weight >= 0).all():
        raise InputError(
            f"{path} has the weight {edges.weight.min()}, but none may be negative; "
            f"ignore the weights with {arg('weight_column', 'none')}"
        )
    if sources.has_two_kinds and node_data.has_arrays:
        raise InputError(
            f"{path} has features or labels for one set of nodes; leave out {arg('kinds')}"
        )
    return edges, node_data


def _edges_of_contents(
    path: Path,
    contents: Table | Network | MatrixGraph | Edges | np.ndarray | sp.sparray,
    sources: Sources,
    likely_ids: pd.Index | None,
) -> tuple[Edges, NodeData]:
    """Return the edges and the node data of whatever a reader gave."""
    chose_ends = sources.source_column is not None or sources.target_column is not None
    if isinstance(contents, Table):
        choices = sources.source_column, sources.target_column, sources.weight_column
        edges = edges_of_table(contents, sources.header, likely_ids, choices, sources.time_column)
        return edges, NodeData()

    if isinstance(contents, Network):
        if chose_ends:
            raise InputError(f"{path} names its own sources and targets")
        choices = 1, 2, sources.weight_column
        edges = edges_of_table(
            contents.edges,
            sources.header,
            likely_ids,
            choices,
            sources.time_column,
            ids_are_declared=True,
        )
        nodes = contents.without_drawing(sources.columns_to_use)
        return edges, NodeData(table=nodes if len(nodes.columns) > 1 else None)

    if chose_ends or sources.time_column is not None or sources.weight_column not in (None, "none"):
        raise InputError(f"{path} is not a table, so it has no columns to choose")
    if isinstance(contents, MatrixGraph):
        node_data = NodeData(features=contents.features, labels=contents.labels, is_matrix=True)
        return contents.edges, node_data
    if isinstance(contents, Edges):
        return contents, NodeData()
    with corrupt_file_errors(path, "an edge list or an adjacency matrix"):
        return edges_of_array(path, contents), NodeData()
