"""A file's bytes and its text, whatever its compression and encoding."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from sgrl_dgl import memory
from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import arg, note_and_warn

PARSED_BYTES_PER_BYTE = 8  # Cells as Python strings take at least this much more than their text.
MOST_RATIO, ANY_RATIO_BELOW = 400, 2**29  # Of the unpacked to the packed size; in bytes.
ZIP = b"PK\x03\x04"
ENCODINGS = ["utf_8", "utf_32", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]  # Likeliest first.
_PACKED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


@dataclass
class File:
    path: Path
    content: bytes  # Unpacked.
    suffix: str  # In lower case, and without the compression's.
    encoding: str | None = None

    @functools.cached_property
    def text(self) -> str:
        """With "\\n" for every line ending."""
        size = PARSED_BYTES_PER_BYTE * len(self.content)
        memory.require(size, f"parsing {self.path}", "use Parquet or .npy")
        text = self._as_given(self.encoding) if self.encoding else self._as_detected()
        if "\r" in text:
            text = re.sub(r"\r+\n", "\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n")
            text = text.replace("\r", "\n")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise InputError(f"{self.path}, line {line}: this is not text; save it as CSV in UTF-8")
        return text.replace("\ufeff", "").removesuffix("\x1a")  # Left by joining files, and by DOS.

    def _as_given(self, encoding: str) -> str:
        try:
            return self.content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{self.path} does not fit {arg('encoding', encoding)}: {error}"
            ) from error

    def _as_detected(self) -> str:
        # The library's own ranking is for prose, which ids are not. A table has lines, and no NUL.
        found = charset_normalizer.from_bytes(self.content, cp_isolation=ENCODINGS, threshold=99)
        best = min(
            found,
            key=lambda m: (
                "\0" in str(m),
                not re.search("[\r\n]", str(m)),
                ENCODINGS.index(m.encoding),
            ),
            default=None,
        )
        if best is None:
            raise InputError(f"{self.path} is not text in UTF-8; set {arg('encoding')}")
        if best.encoding == "cp1252" and not self.content.isascii():
            note_and_warn(
                f"{self.path.name}: not UTF-8, so read as Windows-1252; {arg('encoding')} overrides"
            )
        return str(best)


@contextlib.contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Names the file in whatever a malformed one makes a library raise, which may be anything."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:300]
        raise InputError(f"{path} is damaged, or is not {expected} ({cause})") from error


def read_file(path: Path, encoding: str | None = None) -> File:
    try:
        if path.is_file():
            memory.require(path.stat().st_size, f"reading {path}", "use a smaller file")
        content, name = path.read_bytes(), path.name.lower()
    except OSError as error:
        raise InputError(f"{path} can't be read ({error.strerror}); check the path") from error
    packed = io.BytesIO(content)
    with reading(path, "a whole compressed file"):
        if unpack := next((f for mark, f in _PACKED.items() if re.match(mark, content)), None):
            content = _unpacked(path, packed, unpack(packed))
            name = re.sub(r"\.(gz|gzip|bz2|xz)$", "", name)
        elif content.startswith(ZIP):
            archive = zipfile.ZipFile(packed)
            members = [n for n in archive.namelist() if not re.match(r"__MACOSX/|.*/$", n)]
            if len(members) == 1:
                content, name = (
                    _unpacked(path, packed, archive.open(members[0])),
                    members[0].lower(),
                )
    if not content or content.isspace():
        raise InputError(f"{path} is empty; export it again")
    return File(path, content, Path(name).suffix, encoding)


def _unpacked(path: Path, packed: io.BytesIO, file: io.BufferedIOBase | IO[bytes]) -> bytes:
    out = io.BytesIO()
    while block := file.read(2**25):
        out.write(block)
        check_unpacked(path, packed.tell(), out.tell())
    return out.getvalue()


def check_unpacked(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(ANY_RATIO_BELOW, MOST_RATIO * packed):
        raise InputError(
            f"{path} unpacks to over {MOST_RATIO} times its size, and to over "
            f"{ANY_RATIO_BELOW >> 20} MiB, which is the limit; if that is right, unpack it first"
        )
    memory.require(unpacked, f"unpacking more of {path}", "use a smaller file")
