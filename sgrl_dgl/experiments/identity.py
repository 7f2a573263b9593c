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


def fingerprints(data: GraphData, inputs: Inputs, protocol: Protocol | None) -> dict[str, str]:
    found = {
        "graph": fingerprint(inputs.matrix),
        "features": "none" if inputs.features is None else fingerprint(inputs.features),
        "node ids": storage.digest({}, json.dumps(data.node_ids)),
        "labels": fingerprint(data.labels) if protocol else "unused",
    }
    if protocol and data.splits and protocol.takes_own(data):
        parts = (part for split in data.splits for part in split if part is not None)
        found["splits"] = storage.digest({str(i): part for i, part in enumerate(parts)})
    return found


def same_run(path: Path, identity: dict[str, Any]) -> dict[str, Any]:
    """The record at `path`, if it was written under this identity."""
    stored = storage.read_record(path)
    before, now = _comparable(stored), _comparable(identity)
    inputs = [k for k, v in identity["inputs"].items() if stored["inputs"].get(k, v) != v]
    if set(inputs) - {"labels"} or (inputs and before["scoring"] == now["scoring"]):
        raise InputError(
            f"can't resume {path}: it was started on {stored['dataset']}, and "
            f"{identity['dataset']} differs from that in its {', '.join(inputs)}"
        )
    require_same_settings(path, before, now)
    return stored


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
