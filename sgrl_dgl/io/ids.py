"""Node ids: their order, their likely slips, and the joining of pandas' indexes to them."""

import itertools
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io.table import as_text
from sgrl_dgl.messages import note, note_and_warn

_INTEGER = re.compile(r"0|[1-9][0-9]{0,30}")


def numbered(n: int) -> list[str]:
    return [str(i) for i in range(n)]


class IntegerIds(Sequence[str]):
    """A list of ids that are whole numbers, in an eighth of the memory."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: Any) -> Any:
        found = self.numbers[at].tolist()
        return list(map(str, found)) if isinstance(at, slice) else str(found)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(_in_pieces(self))


def _in_pieces(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + 2**16] for start in range(0, len(ids), 2**16))


def are_ascii(ids: Sequence[str]) -> bool:
    return isinstance(ids, IntegerIds) or all(map(str.isascii, ids))


def as_json(ids: Sequence[str]) -> Iterator[bytes]:
    """The text of `json.dumps`, a piece at a time."""
    for i, some in enumerate(_in_pieces(ids)):
        yield ((", " if i else "[") + json.dumps(some)[1:-1]).encode()
    yield b"]"


def union(parts: Iterable[np.ndarray | pd.Index]) -> pd.Index:
    """In the order of their first appearance."""
    first, *rest = map(np.asarray, parts)
    rest = [part for part in rest if not np.array_equal(part, first)]
    return pd.Index(pd.unique(np.concatenate([first, *rest])), dtype=object)


def find(known: pd.Index, ids: Any) -> np.ndarray:
    """The place of each id, or -1. Files often list theirs in one order, which needs no hashing."""
    ids = pd.Index(ids, dtype=object, copy=False)
    if len(ids) == len(known) and (ids.to_numpy() == known.to_numpy()).all():
        return np.arange(len(ids))
    return known.get_indexer(ids)


def sorted_ids(ids: np.ndarray) -> list[str]:
    """By value if all are plain whole numbers, so that node i is row i; else as text."""
    return sorted(ids, key=int if all(map(_INTEGER.fullmatch, ids)) else None)


def places(index: pd.Index, ids: pd.Index | None, nodes: int, what: str) -> np.ndarray:
    """The node of each row of a Series or a frame. Nodes without `ids` go by their numbers.

    Only where one side has nothing but its order are the rows taken in order, with a warning.
    """
    is_plain = index.equals(pd.RangeIndex(len(index)))
    if ids is None and is_plain and len(index) == nodes:
        return np.arange(nodes)
    texts, known = as_text(index), pd.Index(numbered(nodes)) if ids is None else as_text(ids)
    if known.has_duplicates:
        raise InputError(f"two nodes have the id {known[known.duplicated()][0]!r}, as text")
    found = known.get_indexer(texts)
    if (found >= 0).all() and texts.is_unique:
        return found
    stranger = texts[(found < 0) | texts.duplicated()][0]
    fault = f"the index of the {what} has {stranger!r}"
    fault += " twice" if stranger in known else ", which is not a node"
    if len(index) != nodes or not (ids is None or is_plain):
        raise InputError(f"{fault}; index them by the nodes' ids, such as {known[0]!r}")
    warnings.warn(
        f"{fault}, so its rows are taken in order; pass an array to mean that", stacklevel=4
    )
    return np.arange(nodes)


def note_lookalikes(values: Sequence[str], what: str) -> None:
    """Ids and categories are compared exactly, so likely slips of spelling are pointed out."""
    # Most values are already in their loosest form, and two of those can't be alike.
    lines = "\n".join(values)
    suspects = values if "." in lines or _loosely(lines) != lines else []
    changed = [(loose, value) for value in suspects if (loose := _loosely(value)) != value]
    seen = dict(zip(values, values, strict=True)) if changed else {}
    pairs = [(first, v) for loose, v in changed if (first := seen.setdefault(loose, v)) != v]
    if pairs:
        (note_and_warn if any(v.endswith(".0") for _, v in pairs) else note)(
            f"{len(pairs):,} {what} differ from another only in case, accents' encoding or a final "
            f"point, and are kept apart: {pairs[0][0]!a} and {pairs[0][1]!a}"
        )
    if re.search(r"(?m)^[0-9]+$", lines):
        odd = re.findall(r"(?m)^(?![0-9]+$).+", lines)
        if 0 < len(odd) <= len(values) / 5:
            note(f"{len(odd):,} {what} are not whole numbers as the rest are: {odd[0]!r}")


def _loosely(text: str) -> str:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return text.casefold().removesuffix(".0").removesuffix(".")
