"""A study's result file. See docs/formats.md."""

import json
from pathlib import Path
from typing import Any

from sgrl_dgl import storage
from sgrl_dgl.errors import InputError
from sgrl_dgl.runs.resuming import require_same_settings

Result = dict[str, Any]  # A cell's KEY, and what it measured.
KEY = {"dataset": str, "variant": str, "seed": int}


def key(result: Result) -> tuple:
    return tuple(result[name] for name in KEY)


def read_results(path: Path, options: dict[str, Any], variants: tuple[str, ...]) -> list[Result]:
    """The cells at `path`, if they are of these variants and were measured with these options."""
    stored = storage.read_record(path)
    before, results = stored.get("options"), stored.get("results")
    if not (
        isinstance(before, dict) and before.keys() == options.keys() and isinstance(results, list)
    ):
        raise InputError(f"{path} is not the result file of a study; change --out")
    require_same_settings(path, before, options)
    seen = set()
    for number, result in enumerate(results, 1):
        if not isinstance(result, dict) or any(type(result.get(k)) is not KEY[k] for k in KEY):
            fault = "needs a dataset and a variant as text, and a seed as an integer"
        elif result["variant"] not in variants:
            fault = f"is of {result['variant']!r}, which this study doesn't have"
        elif key(result) in seen:
            fault = "repeats an earlier one, and would count twice"
        else:
            seen.add(key(result))
            continue
        raise InputError(f"{path}: result {number} {fault}; remove it, or change --out")
    return results


def write_results(
    path: Path, options: dict[str, Any], results: list[Result], digests: dict[str, str]
) -> None:
    """One line a cell. `digests` are those of the table and the plot beside it."""
    record = {"format_version": 1, "options": options, "sha256": digests}
    head = json.dumps(record)
    lines = ",\n".join(json.dumps(result, allow_nan=False) for result in results)
    storage.write_bytes(path, f'{head[:-1]}, "results": [\n{lines}\n]}}\n'.encode())


def rounded(result: Result) -> Result:
    """To the digits worth storing."""
    return json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.6g}"))
