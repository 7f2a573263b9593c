"""What makes a run the same run, so that `--resume` never mixes two."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from sgrl_dgl import storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.data.features import fingerprint
from sgrl_dgl.errors import InputError
from sgrl_dgl.experiments.scoring import Protocol
from sgrl_dgl.training.settings import Settings

UNUSED = "unused"


def fingerprints(
    data: GraphData, inputs: Inputs, protocol: Protocol | None, predictions: bool
) -> dict[str, str]:
    labelled = protocol or predictions
    found = {
        "graph": fingerprint(inputs.matrix),
        "features": "none" if inputs.features is None else fingerprint(inputs.features),
        "node ids": storage.digest({}, json.dumps(data.node_ids)),
        "labels": fingerprint(data.labels) if labelled else UNUSED,
        "column names": storage.digest({}, json.dumps(data.feature_names)),
        "class names": storage.digest({}, json.dumps(data.class_names)) if labelled else UNUSED,
    }
    if protocol and data.splits and protocol.takes_own(data):
        parts = (part for split in data.splits for part in split if part is not None)
        found["splits"] = storage.digest({str(i): part for i, part in enumerate(parts)})
    return found


def same_run(path: Path, identity: dict[str, Any]) -> dict[str, Any]:
    """The record at `path`, if it was written under this identity."""
    stored = storage.read_record(path)
    with storage.understanding(path):
        used = {k: v for k, v in identity["inputs"].items() if v != UNUSED}
        if other := [k for k, v in used.items() if stored["inputs"].get(k, v) not in (v, UNUSED)]:
            raise InputError(
                f"can't resume {path}: it was started on {stored['dataset']}, and "
                f"{identity['dataset']} differs from that in its {', '.join(other)}"
            )
        require_same_settings(path, _comparable(stored), _comparable(identity))
    return stored | {"inputs": stored["inputs"] | used}


def require_same_settings(path: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [f"{k} was {before[k]}, is {now[k]}" for k in now if before.get(k, now[k]) != now[k]]
    if changes:
        raise InputError(
            f"can't resume {path} with other settings: {'; '.join(changes)}. "
            "Repeat the earlier ones, or start again with --overwrite"
        )


def _comparable(record: dict[str, Any]) -> dict[str, Any]:
    return {
        **dataclasses.asdict(Settings.from_dict(record["settings"])),
        "runs": record["runs"],
        "format": record["format"],
        "scoring": "on" if record["protocol"] else "off",
        "scoring links": "on" if record.get("link_protocol") else "off",
        **{k: v for k, v in (record["protocol"] or {}).items() if k != "description"},
    }
