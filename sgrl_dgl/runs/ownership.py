"""A command replaces or deletes only what it can show that it wrote, and never one of its inputs.

The proof is a file's SHA-256 in a record beside it, or the header of a safetensors file.
"""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sgrl_dgl import runs, storage
from sgrl_dgl.errors import InputError


def is_input(file: Path, inputs: Iterable[Path]) -> bool:
    return file.exists() and any(path.exists() and path.samefile(file) for path in inputs)


def check_replaceable(file: Path, is_ours: bool, inputs: Iterable[Path] = ()) -> None:
    if is_input(file, inputs):
        raise InputError(f"{file} is an input of this command, and would be replaced; change --out")
    if os.path.lexists(file) and not is_ours:
        raise InputError(
            f"{file} would be replaced, but it is damaged, was changed or is not from sgrl_dgl; "
            "move it, or change --out"
        )


def record_in(file: Path, *keys: str) -> dict[str, Any]:
    """The file's record if it is one of ours with these keys, or else an empty one."""
    with contextlib.suppress(InputError):
        if (record := storage.read_record(file)).keys() >= set(keys):
            return record
    return {}


def digests_in(record: dict[str, Any]) -> dict[str, str]:
    return record["sha256"] if isinstance(record.get("sha256"), dict) else {}


def shows_its_run(file: Path, model_id: str | None) -> bool:
    """The proof, by content, for a file whose run recorded no digest of it."""
    import pandas as pd

    try:
        if file.name == runs.REPORT:
            return f"Model {model_id}.".encode() in file.read_bytes()
        if file.name == runs.SPLITS:
            row = r'"[^\n]*"(,"(train|test|validation|)")+\s+'
            whole = rf'"id"(,"split_\d+")+\s+({row})+'
            return re.fullmatch(whole, file.read_text("utf-8-sig")) is not None
        table = pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file, dtype=str)
        if file.name == runs.PREDICTIONS:
            return table.columns[-1] == "model_id" and set(table["model_id"]) == {model_id}
        if file.name == runs.LOSSES:
            stored = pd.DataFrame(storage.read_header(file.parent / storage.MODEL)["history"])
        else:
            stored = np.load(file.parent / runs.EMBEDDINGS["npy"], mmap_mode="r")
        values = table.iloc[:, 1:].to_numpy(np.float32)
        return np.array_equal(values, np.asarray(stored, np.float32))
    except (OSError, ValueError, LookupError, ImportError):
        return False
