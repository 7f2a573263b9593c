"""Feature files that are not tables: bare matrices, and JSON lists of feature ids."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays
from sgrl_dgl.io.named import NamedFeatures, numbered
from sgrl_dgl.io.tables.files import decode, read_bytes
from sgrl_dgl.matrices import as_features
from sgrl_dgl.messages import note


def read_bare(path: Path, content: bytes | None, ids_path: Path | None) -> NamedFeatures:
    """Without its content, the file is memory-mapped."""
    with arrays.reading(path, "a matrix in .npy or SciPy's .npz"):
        matrix = arrays.map_npy(path) if content is None else arrays.read_matrix(path, content)
        matrix = as_features(matrix)
    ids = numbered(matrix.shape[0]) if ids_path is None else _read_ids(ids_path)
    if len(ids) != matrix.shape[0]:
        raise InputError(
            f"{ids_path} has {len(ids):,} ids, but {path} has {matrix.shape[0]:,} rows; "
            "give one id a row, with no header"
        )
    whose = f"named by {ids_path.name}" if ids_path else f"for the nodes 0 to {len(ids) - 1:,}"
    whose += ", memory-mapped" * (content is None)
    note(f"{path.name}: {len(ids):,} rows of {matrix.shape[1]:,} feature(s), {whose}")
    return NamedFeatures.of_matrix(np.array(ids, object), matrix, numbered=ids_path is None)


def _read_ids(path: Path) -> list[str]:
    """One id a line, or a JSON list such as a run's node_ids.json."""
    text = decode(path, read_bytes(path))
    if is_json(path, text):
        ids = _id_list(path, _json(path, text), "the file")
    else:
        ids = [line.strip() for line in text.split("\n") if line.strip()]
    if (repeats := pd.Index(ids).duplicated()).any():
        at = repeats.argmax()
        raise InputError(f"{path}, id number {at + 1}: {ids[at]!r} occurs twice; keep one")
    return ids


def is_json(path: Path, text: str) -> bool:
    starts_so = re.match(r'\s*(\{\s*"|\[\s*[\["])', text[:200]) is not None
    return starts_so or ".json" in map(str.lower, path.suffixes)


def read_json_lists(path: Path, text: str) -> NamedFeatures:
    """{node: [feature, …]}, or a list of such lists for the nodes 0 to N-1."""
    content = _json(path, text)
    if not content or not isinstance(content, list | tuple):
        raise InputError(f'{path} lists no nodes; expected {{"node": [feature id, …], …}}')
    nodes: dict[str, set[str]] = {}
    listed = 0
    for key, value in content if isinstance(content, tuple) else enumerate(content):
        node, features = str(key).strip(), _id_list(path, value, f"node {key!r}")
        if not node:
            raise InputError(f"{path}: a node's id is empty; fill it in")
        if nodes.setdefault(node, set(features)) != set(features):
            raise InputError(f"{path}: node {node!r} has two conflicting lists; keep one of them")
        listed += len(features)

    counts = [len(features) for features in nodes.values()]
    codes, names = pd.factorize(np.array([f for own in nodes.values() for f in own], object))
    if (
        not len(names)
        or (2 * sum(counts) <= listed and len(content) == len(nodes))
        or (set(names) == {"0", "1"} and listed > 2 * len(content))
    ):
        raise InputError(
            f"{path}: the lists are empty or look like vectors, not feature ids; save vectors "
            f"as a table or .npy"
        )
    note(f"{path.name}: lists of features for {len(nodes):,} nodes")
    if listed > sum(counts):
        note(f"{path.name}: {listed - sum(counts):,} repeated feature id(s) count once")
    matrix = sp.csr_array((np.ones(len(codes)), codes, np.cumsum([0, *counts])))
    return NamedFeatures.of_counts(np.array(list(nodes), object), list(names), matrix)


def _json(path: Path, text: str) -> Any:
    """Objects come as tuples of pairs, so that a repeated key is seen."""
    try:
        return json.loads(text, object_pairs_hook=tuple, parse_int=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply; expected lists of ids") from error


def _id_list(path: Path, value: Any, whose: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{path}: {whose} must have a list of ids; got {str(value)[:60]}")
    return [item.strip() for item in value]
