"""The SHA-256 of arrays and files. Stored checksums and model ids depend on every byte here."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from sgrl_dgl.storage.chunks import RowArray, iter_bytes

_READ_BYTES = 2**20


def digest(arrays: Mapping[str, RowArray], text: str = "") -> str:
    """Return the digest of a text, and of the arrays' names, types, shapes and values."""
    sha256 = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        sha256.update(f"{name} {array.dtype.str} {array.shape}".encode())
        for block in iter_bytes(array):
            sha256.update(block)
    return sha256.hexdigest()


def blocks_digest(blocks: Iterable[bytes]) -> str:
    """Return the digest of the blocks, joined."""
    sha256 = hashlib.sha256()
    for block in blocks:
        sha256.update(block)
    return sha256.hexdigest()


def file_digest(path: Path) -> str:
    """Return the digest of a file's content."""
    with path.open("rb") as file:
        return blocks_digest(iter(lambda: file.read(_READ_BYTES), b""))
