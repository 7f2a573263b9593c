"""A graph with what is known of its nodes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import _dgl, graphs
from sgrl_dgl.data.targets import CLASSES, task_of
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.assembly import Provenance
from sgrl_dgl.io.ids import numbered
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.messages import arg, note, note_and_warn
from sgrl_dgl.sides import Sides


class Split(NamedTuple):
    """Node numbers. Without validation nodes, the probe cross-validates on the training ones."""

    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None


class Timeline(NamedTuple):
    """The edges as they were given, with their times."""

    source: np.ndarray
    target: np.ndarray
    time: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, init=False)
class GraphData:
    """`graph` is a DGL graph or a SciPy sparse matrix. The loaders pass A itself, as `links`."""

    name: str
    links: Any  # A; or a DGL graph, once there is one, since its owner may change it.
    features: FeatureMatrix | None  # Raw, [N, F].
    labels: np.ndarray | None  # In a form of targets.py.
    node_ids: list[str]
    splits: list[Split] | None  # Those it was published with.
    feature_names: list[str] | None
    class_names: list[str] | None
    notes: list[str]  # What was read, and every repair.
    provenance: Provenance | None
    flow: np.ndarray | None  # As `graphs.flow` gives it, for the edges as they were given.
    task: str | None  # If the caller named it.
    sides: Sides | None  # Where the edges were given from one side to another.
    timeline: Timeline | None

    def __init__(
        self,
        name: str,
        graph: Any = None,
        features: FeatureMatrix | None = None,
        labels: np.ndarray | None = None,
        node_ids: list[str] | None = None,
        *,
        links: Any = None,
        splits: list[Split] | None = None,
        feature_names: list[str] | None = None,
        class_names: list[str] | None = None,
        notes: list[str] | None = None,
        provenance: Provenance | None = None,
        flow: np.ndarray | None = None,
        task: str | None = None,
        sides: Sides | None = None,
        timeline: Timeline | None = None,
    ) -> None:
        if graph is not None:
            links = graphs.to_matrix(graph) if sp.issparse(graph) else graph
            flow = graphs.flow_of(graph) if sp.issparse(graph) else None
        if node_ids is None:
            node_ids = numbered(links.shape[0] if sp.issparse(links) else links.num_nodes())
        notes = [] if notes is None else notes
        given = locals()
        vars(self).update({name: given[name] for name in GraphData.__annotations__})

    @property
    def adjacency(self) -> sp.csr_array:
        """A: symmetric, without loops."""
        return graphs.to_matrix(self.links) if _dgl.is_graph(self.links) else self.links

    @property
    def graph(self) -> Any:
        """A as a DGL graph, made when it is first asked for."""
        if sp.issparse(self.links):
            vars(self)["links"] = graphs.to_graph(self.links)
        return self.links

    def task_for(self, asked: str | None) -> str | None:
        """Class numbers don't keep the labels' values, so they serve no other task."""
        if asked is not None and self.class_names and asked != (read := self.task or CLASSES):
            raise InputError(f"the labels were read for {read}; give load_graph task={asked!r}")
        return asked or self.task

    def describe(self) -> str:
        text = f"{self.name}: {len(self.node_ids):,} nodes, "
        text += f"{self.adjacency.nnz // 2:,} undirected edges, "
        if self.features is not None:
            text += f"{self.features.shape[1]:,} features"
        else:
            is_due = self.provenance is not None and self.provenance.encoders is None
            text += "features as the model makes them" if is_due else "no features"
        if (y := self.labels) is not None and task_of(y) == CLASSES:
            text += f", {len(np.unique(y[y >= 0]))} classes"
        elif y is not None:
            text += f", {y.shape[1]:,} labels" if y.ndim == 2 else ", numbers as labels"
        return text

    def __repr__(self) -> str:
        return f"GraphData({self.describe()})"


def merged(
    n: int, source: np.ndarray, target: np.ndarray, weight: np.ndarray | None
) -> sp.csr_array:
    """The undirected graph of these edges, with a note of each repair."""
    matrix = graphs.undirected(n, source, target, weight)
    loops = np.sum(source == target)
    weightless = 0 if weight is None else np.sum((weight == 0) & (source != target))
    note_repairs(matrix, len(source), loops, weightless, weight is not None)
    return matrix


def note_repairs(
    matrix: sp.csr_array, given: int, loops: Any, weightless: Any, is_weighted: bool
) -> None:
    how = " (repeats add up, and the larger direction counts)" * is_weighted
    repeats = given - loops - weightless - matrix.nnz // 2
    counts = {
        "self edge(s) dropped, since every node gets one anyway": loops,
        "edge(s) of weight 0 dropped": weightless,
        f"repeated or reversed edge(s) merged{how}": repeats,
        "isolated node(s) kept": np.sum(np.diff(matrix.indptr) == 0),
    }
    for what, count in counts.items():
        if count:
            note(f"{count:,} {what}")
    if matrix.nnz == 0:
        cure = f"; {arg('weight_column', 'none')} ignores them"
        note_and_warn(
            "no edge is left: "
            + (f"the weights are 0{cure}" if weightless else "none joins two nodes")
        )
