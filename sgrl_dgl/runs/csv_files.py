"""Writes CSV that a spreadsheet opens correctly, and in which it runs no cell as a formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TypeAlias

import pandas as pd

from sgrl_dgl import storage

Rows: TypeAlias = pd.DataFrame | Mapping[str, object]  # Some rows of a table, by column.

# Text that a spreadsheet would run as a formula, or that starts with the mark which stops that.
_NEEDS_MARK = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r]")


def write_csv(path: Path, chunks: Iterable[Rows], is_ascii: bool) -> None:
    """Write the chunks of one table to a file."""
    write_encoded(path, encode_csv(chunks), is_ascii)


def write_encoded(path: Path, blocks: Iterable[bytes | memoryview], is_ascii: bool) -> None:
    """Write the blocks of `encode_csv` to a file."""
    with storage.atomic_write(path) as temporary, temporary.open("wb") as file:
        if not is_ascii:
            file.write(codecs.BOM_UTF8)  # Without it, Excel garbles other scripts.
        file.writelines(blocks)


def encode_csv(chunks: Iterable[Rows], header: bool = True) -> Iterator[bytes]:
    """Yield each chunk as CSV in UTF-8."""
    for i, chunk in enumerate(chunks):
        text = io.StringIO(newline="")
        print_csv(text, [chunk], header and i == 0)
        yield text.getvalue().encode()


def print_csv(file: IO[str], chunks: Iterable[Rows], header: bool = True) -> None:
    """Print the chunks of one table, one below the other."""
    for i, chunk in enumerate(chunks):
        table = pd.DataFrame(chunk)
        texts = {name: _mark_texts(table[name]) for name in table if table[name].dtype.kind == "O"}
        table.assign(**texts).to_csv(
            file, header=header and i == 0, index=False, quoting=csv.QUOTE_NONNUMERIC
        )


def _mark_texts(column: pd.Series) -> pd.Series:
    """Put a ' before each cell that needs it. First letters show quickly if none does."""
    cells = column.to_numpy(object).tolist()
    first_letters = {cell[0] for cell in cells if isinstance(cell, str) and cell}
    if not any(_NEEDS_MARK.match(f"{letter}=") for letter in first_letters):
        return column
    return column.map(_mark_text)


def _mark_text(cell: object) -> object:
    if isinstance(cell, str) and _NEEDS_MARK.match(cell):
        return f"'{cell}"
    return cell
