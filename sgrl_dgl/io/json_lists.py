"""JSON with a list for each node, of its features or of its neighbours; and lists of ids."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.io.edges import Edges
from sgrl_dgl.io.files import File
from sgrl_dgl.io.formats import parse_json
from sgrl_dgl.io.node_features import NodeMatrix
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note


def _lists(file: File) -> tuple[bool, list[tuple[str, Any]]]:
    """Whether the file is a list, and its items. As pairs, a repeated key is seen."""
    content = parse_json(file, file.text, object_pairs_hook=tuple, parse_int=str)
    if not content or not isinstance(content, list | tuple):
        raise InputError(f'{file.path} lists no nodes; expected {{"node": [id, …], …}}')
    items = content if isinstance(content, tuple) else enumerate(content)
    return isinstance(content, list), [(str(key).strip(), value) for key, value in items]


def _ids(file: File, value: Any, whose: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{file.path}: {whose} must have a list of ids; got {str(value)[:60]}")
    return [item.strip() for item in value]


def read_ids(file: File) -> list[str]:
    """One id a line, or a JSON list such as a run's node_ids.json."""
    if file.suffix == ".json" or file.text.lstrip().startswith('["') or file.text.startswith("[\n"):
        ids = _ids(file, parse_json(file, file.text, parse_int=str), "the file")
    else:
        ids = [line.strip() for line in file.text.split("\n") if line.strip()]
    if (repeats := pd.Index(ids).duplicated()).any():
        at = repeats.argmax()
        raise InputError(f"{file.path}, id number {at + 1}: {ids[at]!r} occurs twice; keep one")
    return ids


def read_edges(file: File) -> Table | Edges:
    """A list of pairs, with any weights; or {node: [neighbour, …]}."""
    is_list, items = _lists(file)
    if is_list:
        rows = [row for _, row in items]
        if not all(isinstance(row, list) for row in rows) or {*map(len, rows)} not in ({2}, {3}):
            raise InputError(f"{file.path} is a JSON list, but not of pairs of ids")
        return Table.of_frame(file.path, pd.DataFrame(rows, dtype=object)).with_names(
            ["source", "target", "weight"][: len(rows[0])]
        )
    neighbours = [_ids(file, value, f"node {node!r}") for node, value in items]
    nodes = Column.of_text(np.array([node for node, _ in items], object))
    target = Column.of_text(np.array([id_ for ids in neighbours for id_ in ids], object))
    note(f"{file.path.name}: lists of neighbours for {len(items):,} nodes")
    return Edges(Column(np.repeat(nodes.codes, list(map(len, neighbours))), nodes.values), target)


def read_features(file: File) -> NodeMatrix:
    """{node: [feature, …]}, or a list of such lists for the nodes 0 to N-1."""
    path, items, listed = file.path, _lists(file)[1], 0
    nodes: dict[str, set[str]] = {}
    for node, value in items:
        features = _ids(file, value, f"node {node!r}")
        if not node:
            raise InputError(f"{path}: a node's id is empty; fill it in")
        if nodes.setdefault(node, set(features)) != set(features):
            raise InputError(f"{path}: node {node!r} has two conflicting lists; keep one of them")
        listed += len(features)

    counts = [len(features) for features in nodes.values()]
    codes, names = pd.factorize(np.array([f for own in nodes.values() for f in own], object))
    if (
        not len(names)
        or (2 * sum(counts) <= listed and len(items) == len(nodes))
        or (set(names) == {"0", "1"} and listed > 2 * len(items))
    ):
        raise InputError(
            f"{path}: the lists are empty or look like vectors, not feature ids; save vectors "
            f"as a table or .npy"
        )
    note(f"{path.name}: lists of features for {len(nodes):,} nodes")
    if listed > sum(counts):
        note(f"{path.name}: {listed - sum(counts):,} repeated feature id(s) count once")
    matrix = sp.csr_array((np.ones(len(codes)), codes, np.cumsum([0, *counts])))
    return NodeMatrix(np.array(list(nodes), object), list(names), matrix)
