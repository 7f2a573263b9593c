"""A file's bytes and its text, whatever its compression and encoding."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from pathlib import Path

from sgrl_dgl import memory
from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import note

PARSED_BYTES_PER_BYTE = 8  # Cells as Python strings take at least this much more than their text.

_BOMS = {  # UTF-32's begin like UTF-16's, so they come first.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_bytes(path: Path) -> bytes:
    """The content, unpacked if it is gzipped."""
    try:
        if path.is_file():
            memory.require(path.stat().st_size, f"reading {path}", "use a smaller file")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} can't be read ({error.strerror}); check the path") from error
    if content.startswith(b"\x1f\x8b"):
        content = _unpacked(path, content)
    if not content or content.isspace():
        raise InputError(f"{path} is empty; export it again")
    return content


def _unpacked(path: Path, packed: bytes) -> bytes:
    out = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(packed)) as file:
            while block := file.read(2**26):
                out.write(block)
                memory.require(out.tell(), f"unpacking more of {path}", "use a smaller file")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}); copy it again") from error
    return out.getvalue()


def decode(path: Path, content: bytes) -> str:
    """The text, with "\\n" for every line ending."""
    memory.require(PARSED_BYTES_PER_BYTE * len(content), f"parsing {path}", "use Parquet or .npy")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a zip archive or a workbook; unpack it, or save it as CSV")
    encoding = next((name for bom, name in _BOMS.items() if content.startswith(bom)), None)
    if encoding is None:
        even, odd = content[0:2000:2].count(0), content[1:2000:2].count(0)
        is_utf16 = abs(even - odd) > min(len(content), 2000) / 8
        encoding = ("utf-16-le" if odd > even else "utf-16-be") if is_utf16 else "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        text = _windows_text(path, content, error)
    if "\r" in text:
        text = re.sub(r"\r+\n", "\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n")
        text = text.replace("\r", "\n")
    text = text.replace("\ufeff", "").removesuffix("\x1a")  # Left by joining files, and by DOS.
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: this is not text; save it as CSV in UTF-8")
    return text


def _windows_text(path: Path, content: bytes, error: UnicodeDecodeError) -> str:
    """Excel's plain "CSV" is Windows-1252 in the West. A file that is partly UTF-8 is
    just broken."""
    if error.encoding == "utf-8" and content.decode("utf-8", "ignore").isascii():
        with contextlib.suppress(UnicodeDecodeError):
            text = content.decode("cp1252")
            note(f"{path.name}: not UTF-8, so read as Windows-1252")
            return text
    line = content.count(b"\n", 0, error.start) + 1
    raise InputError(f"{path}, line {line}: not valid {error.encoding}; save the file as UTF-8")
