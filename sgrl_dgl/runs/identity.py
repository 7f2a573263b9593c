"""What makes a run the same run, so that `--resume` never mixes two."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl import storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.evaluation import scores
from sgrl_dgl.evaluation.splits import SplitProtocol
from sgrl_dgl.io.ids import as_json
from sgrl_dgl.matrices import fingerprint
from sgrl_dgl.messages import arg
from sgrl_dgl.runs import PREDICTIONS
from sgrl_dgl.training import recipes

UNUSED = "unused"


def fingerprints(
    data: GraphData, inputs: Inputs, protocol: SplitProtocol | None, predictions: bool
) -> dict[str, str]:
    labelled = protocol or predictions
    found = {
        "graph": fingerprint(inputs.matrix),
        "features": "none" if inputs.features is None else fingerprint(inputs.features),
        "node ids": storage.digest_of(as_json(data.node_ids)),
        "labels": fingerprint(data.labels) if labelled else UNUSED,
        "column names": storage.digest({}, json.dumps(data.feature_names)),
        "class names": storage.digest({}, json.dumps(data.class_names)) if labelled else UNUSED,
    }
    if inputs.flow is not None:
        found["edge directions"] = fingerprint(inputs.flow)
    if inputs.timeline is not None:
        found["edge times"] = storage.digest(inputs.timeline._asdict())
    if protocol and data.splits and protocol.takes_own(data):
        parts = (part for split in data.splits for part in split if part is not None)
        found["splits"] = storage.digest({str(i): part for i, part in enumerate(parts)})
    return found


def described(protocol: SplitProtocol, data: GraphData) -> dict[str, Any]:
    """Raises if the labels can't be scored, which is better learned before training."""
    try:
        labels = protocol.split(data, seed=0)
    except InputError as error:
        raise InputError(f"{error}. To train without scoring, pass --no-eval") from error
    by_fraction = not protocol.takes_own(data) and protocol.labels_per_class is None
    return {
        "train_fraction": (protocol.train_fraction or 0.1) if by_fraction else None,
        "labels_per_class": protocol.labels_per_class,
        "splits": len(labels.splits),
        "description": scores.describe(labels),
    }


def same_run(path: Path, identity: dict[str, Any]) -> dict[str, Any]:
    """The record at `path`, if it was written under this identity."""
    stored = storage.read_record(path)
    with storage.corrupt_file_errors(path):
        used = {k: v for k, v in identity["inputs"].items() if v != UNUSED}
        if other := [k for k, v in used.items() if stored["inputs"].get(k, v) not in (v, UNUSED)]:
            raise InputError(
                f"can't resume {path}: it was started on {stored['dataset']}, and "
                f"{identity['dataset']} differs from that in its {', '.join(other)}"
            )
        require_same_settings(path, _comparable(stored), _comparable(identity))
    return stored | {"inputs": stored["inputs"] | used}


def check_against_files(folder: Path, data: GraphData) -> None:
    """For a finished run whose record has no digest of its column names or its labels."""
    with storage.corrupt_file_errors(folder):
        source = storage.read_header(folder / storage.MODEL)["source"]
        same = source.get("names") == data.feature_names
        if data.class_names and data.labels is not None and (file := folder / PREDICTIONS).exists():
            given = pd.read_csv(file, dtype=str, keep_default_na=False)["given"]
            now = np.array([*data.class_names, ""], object)[data.labels]
            same &= np.array_equal(given.str.removeprefix("'"), now)
    if not same:
        raise InputError(f"can't resume {folder}: it has other labels, class names or column names")


def require_same_settings(path: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    changed = (name for name, value in now.items() if before.get(name, value) != value)
    if changes := [f"{arg(name)} was {before[name]}, is {now[name]}" for name in changed]:
        raise InputError(
            f"can't resume {path} with other settings: {'; '.join(changes)}. "
            "Repeat the earlier ones, or start again with --overwrite"
        )


def _comparable(record: dict[str, Any]) -> dict[str, Any]:
    return {
        **vars(recipes.restored(record["settings"])),
        "runs": record["runs"],
        "format": record["format"],
        "scoring": "on" if record["protocol"] else "off",
        "scoring links": "on" if record.get("link_protocol") else "off",
        "holding out by time": "latest" in (record.get("link_protocol") or ""),
        **{k: v for k, v in (record["protocol"] or {}).items() if k != "description"},
    }
