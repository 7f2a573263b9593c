"""`load_graph`'s arguments, and the graph that its first one holds."""

import dataclasses
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sgrl_dgl.data.targets import CLASSES, TASKS
from sgrl_dgl.errors import InputError, check_choice
from sgrl_dgl.io import arrays, formats, json_lists
from sgrl_dgl.io.edges import Choice, Edges, concatenate, edges_of_array, edges_of_table, with_kinds
from sgrl_dgl.io.files import File, reading
from sgrl_dgl.io.matrix_graphs import MatrixGraph
from sgrl_dgl.io.networks import Network
from sgrl_dgl.io.table import Table
from sgrl_dgl.messages import arg


@dataclass(frozen=True)
class Sources:
    """As `load_graph` describes them."""

    edges: Any
    features: Any = None
    labels: Any = None
    ids: Any = None
    source_column: Choice = None
    target_column: Choice = None
    weight_column: Choice = None
    id_column: Choice = None
    label_column: Choice = None
    label_id_column: Choice = None
    header: bool | None = None
    mmap: bool = False
    kinds: Any = None
    encoding: str | None = None
    use_columns: Any = None
    drop_columns: Any = None
    task: str | None = None
    time_column: Choice = None

    def __post_init__(self) -> None:
        check_choice("task", CLASSES if self.task is None else self.task, TASKS)
        kinds = ("a", "b") if self.kinds is None else self.kinds
        words = {k for k in kinds if isinstance(k, str) and re.fullmatch(r"[^:=]+", k)}
        if isinstance(kinds, str) or not len(words) == len(kinds) == 2:
            raise InputError(
                f"{arg('kinds')} must be two different names without : or =, got {kinds!r}"
            )

    @property
    def edge_sources(self) -> list[Any]:
        """Return the files or objects whose edges are joined."""
        is_several = isinstance(self.edges, list | tuple) and len(self.edges) > 0
        return list(self.edges) if is_several else [self.edges]

    @property
    def name(self) -> str:
        return " + ".join(path_of(source, "edges").name for source in self.edge_sources)

    @functools.cached_property
    def maps_features(self) -> bool:
        return self.mmap and is_path(self.features) and arrays.is_npy(Path(self.features))

    def columns(self, argument: str) -> list[str | int]:
        chosen = getattr(self, argument)
        return [] if chosen is None else [chosen] if isinstance(chosen, str | int) else list(chosen)


class Carried(NamedTuple):
    """What a graph's own file says of its nodes: a table, or arrays with a row for each."""

    table: Table | None = None
    features: Any = None
    labels: Any = None
    is_matrix: bool = False


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def path_of(source: Any, role: str) -> Path:
    return Path(source if is_path(source) else role)


def read_graph(sources: Sources, likely_ids: pd.Index | None) -> tuple[Edges, Carried]:
    """Read every source of edges, and return them as one, with any node data that came along."""
    found = [_read_one(source, sources, likely_ids) for source in sources.edge_sources]
    if len(found) == 1:
        return found[0]
    paths = [path_of(source, "edges") for source in sources.edge_sources]
    for path, (_, own) in zip(paths, found, strict=True):
        if any(part is not None for part in (own.table, own.features, own.labels)):
            raise InputError(
                f"{path} has data on its nodes too, so it can't be joined with other graphs; "
                "pass it alone, or save its edges as a list"
            )
    return concatenate(paths, [edges for edges, _ in found]), Carried()


def _read_one(source: Any, sources: Sources, likely_ids: pd.Index | None) -> tuple[Edges, Carried]:
    path, header, own = path_of(source, "edges"), sources.header, Carried()
    chosen = sources.source_column, sources.target_column, sources.weight_column
    found: Any = formats.read(source, "edges", sources.encoding, header)
    found = json_lists.read_edges(found) if isinstance(found, File) else found
    if is_network := isinstance(found, Network):
        if chosen[:2] != (None, None):
            raise InputError(f"{path} names its own sources and targets")
        own = Carried(found.nodes if len(found.nodes.columns) > 1 else None)
        found, chosen = found.edges, (1, 2, chosen[2])
    if isinstance(found, Table):
        edges = edges_of_table(found, header, likely_ids, chosen, sources.time_column)
    else:
        if {*chosen[:2], sources.time_column} != {None} or chosen[2] not in (None, "none"):
            raise InputError(f"{path} is not a table, so it has no columns to choose")
        if isinstance(found, MatrixGraph):
            found, own = found.edges, Carried(None, found.features, found.labels, is_matrix=True)
        with reading(path, "an edge list or an adjacency matrix"):
            edges = found if isinstance(found, Edges) else edges_of_array(path, found)
    if chosen[2] == "none":
        edges = dataclasses.replace(edges, weight=None)
    if edges.weight is not None and not (edges.weight >= 0).all():
        cure = f"ignore the weights with {arg('weight_column', 'none')}"
        raise InputError(
            f"{path} has the weight {edges.weight.min()}, but none may be negative; {cure}"
        )
    if sources.kinds and (is_network or own.features is not None or own.labels is not None):
        raise InputError(f"{path} gives each node an id of its own, so it takes no {arg('kinds')}")
    return with_kinds(edges, path, sources.kinds and tuple(sources.kinds)), own
