"""A command replaces or deletes only what it can show that it wrote, and never one of its inputs.

The proof is a file's SHA-256 in a record beside it, or the header of a safetensors file.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sgrl_dgl import storage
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
