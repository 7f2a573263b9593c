"""The result files in results/, which are filled a key at a time."""

import json
from pathlib import Path

from filelock import FileLock

from sgrl_dgl import storage

RESULTS = Path(__file__).with_name("results")


def load(name):
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def complete(name, work):
    """Makes the calls whose keys the file lacks, and writes it after each, a line a key."""
    for key, call in work.items():
        if key not in load(name):
            value = call()
            print(f"{key}: {value}", flush=True)
            with FileLock(RESULTS / ".lock"):  # Processes may share the work.
                results = sorted((load(name) | {key: value}).items())
                lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in results)
                storage.write_bytes(RESULTS / f"{name}.json", f"{{\n{lines}\n}}\n".encode())
