"""From a file to a `Table`. Whether a text table's first row is a header is decided later."""

import csv
import io
import itertools
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

from sgrl_dgl import memory
from sgrl_dgl.errors import InputError
from sgrl_dgl.io.tables import names
from sgrl_dgl.io.tables.files import decode
from sgrl_dgl.io.tables.table import Column, Table, is_name
from sgrl_dgl.messages import note

SEPARATORS = "\t;,|"  # Of two that fit equally the first wins: commas may be decimal ones.
SPACES = " "
SAMPLE_LINES, MOST_TITLE_LINES = 200, 8
_FILLED_LINE = re.compile(r"^[^\S\n]*\S.*", re.MULTILINE)
# "#tag" may be an id, so a comment among the rows needs a space or a second mark.
_COMMENT = re.compile(r"^ *(?:#(?:[ #].*)?|%(?:[ %].*)?)$", re.MULTILINE)


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1") and b"\0" in content


def parse_table(path: Path, content: bytes) -> Table:
    if is_parquet(content):
        return parse_parquet(path, content)
    return parse_text(path, decode(path, content))


def _without_blank_rows(table: Table) -> Table:
    blank = np.logical_and.reduce([column.is_empty() for column in table.columns])
    if blank.all():
        raise InputError(f"{table.path} has no rows; export it again")
    return table.take(~blank) if blank.any() else table


def import_parquet() -> ModuleType:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise InputError("Parquet files need pyarrow; run `pip install pyarrow`") from error
    return pyarrow.parquet


def parse_parquet(path: Path, content: bytes) -> Table:
    parquet = import_parquet()
    from pyarrow import ArrowException

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        cells = file.metadata.num_rows * file.metadata.num_columns
        memory.require(40 * cells, f"{path}, with {cells:,} cells,", "check the file")
        # Arrow's own types keep a 19-digit id whole in a column with gaps.
        frame = file.read().replace_schema_metadata().to_pandas(types_mapper=pd.ArrowDtype)
        names = ["" if name.startswith("__index_level_") else name for name in frame.columns]
        columns = [column_of(frame.iloc[:, i], name) for i, name in enumerate(names)]
        columns.sort(key=lambda column: column.name != "")  # pandas stores its index last.
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, ArrowException) as error:
        raise InputError(f"{path} is not a Parquet table of plain columns: {error}") from error
    return _without_blank_rows(Table(path, columns, np.arange(len(frame)) + 1, separator=None))


def column_of(series: pd.Series, name: str) -> Column:
    codes, values = pd.factorize(series)
    if pd.api.types.is_float_dtype(series.dtype):
        numbers = np.append(values.to_numpy(np.float64), np.nan)  # Code -1 names the last.
        text = ["" if n != n else repr(n).removesuffix(".0") for n in numbers.tolist()]
        return Column(codes % len(numbers), np.array(text, object), name, numbers).take(slice(None))
    distinct = Column.of_text(np.array([*map(str, values.tolist()), ""], object))
    return Column(distinct.codes[codes], distinct.values, name).take(slice(None))


def parse_text(path: Path, text: str) -> Table:
    if "#" in text or "%" in text:
        text = _COMMENT.sub("", text)
    sample = list(itertools.islice(_FILLED_LINE.finditer(text), SAMPLE_LINES))
    if not sample:
        raise InputError(f"{path} has no rows, only comments; export it again")
    separator, rows = _sniff(path, [line[0] for line in sample])
    width = _usual_width(rows)
    start = _first_row(rows, width, [line[0] for line in sample])
    for cells, line in zip(rows[:start], sample, strict=False):
        if any(cells) and all(map(_is_number, cells)):  # That is no title.
            number = text.count("\n", 0, line.start()) + 1
            raise InputError(
                f"{path}, line {number}: expected {width} fields, found {len(cells)}; correct "
                f"the row, or delete it"
            )
    if start:
        note(f"{path.name}: skipped {start} line(s) above the table: {sample[0][0][:40]!r}")
    above, text = text.count("\n", 0, sample[start].start()), text[sample[start].start() :]
    if (
        len(rows[start]) == width - 1
        and text.startswith('"')
        and any(row[-1] for row in rows[start + 1 :])
    ):
        text = '""' + separator + text  # R leaves the column of row names out of its header.

    # A first row of words makes every column text. `dtype=str` would too, but it keeps pandas from
    # building Arrow strings directly, which is ten times as fast.
    words = separator.join("x" * width) + "\n"
    try:
        frame = pd.read_csv(
            io.BytesIO((words + text).encode()),
            sep=r"\s+" if separator == SPACES else separator,
            header=None,
            names=range(width),
            low_memory=False,  # One type for a whole column.
            na_filter=False,
            skip_blank_lines=False,  # So that rows keep their line numbers.
            skipinitialspace=True,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        raise _explained(path, str(error), above - 1, width) from error
    with ThreadPoolExecutor(4) as pool:
        columns = list(pool.map(Column.of_text, [frame[i].array for i in range(width)]))
    breaks = np.zeros(len(frame), int)  # Line breaks within quoted cells.
    for column in columns if '"' in text else []:
        breaks += np.array([value.count("\n") for value in column.values])[column.codes]
    lines = np.arange(len(frame)) + breaks.cumsum() - breaks
    while len(columns) > 2 and columns[-1].is_empty().all():  # Left by separators at line ends.
        columns.pop()
    table = Table(path, columns, lines + above + 1, separator)

    # pandas pads a short row, which would pass off a file that was cut short as empty cells.
    suspects = np.flatnonzero(columns[-1].is_empty() & ~columns[0].is_empty() & (breaks == 0))
    raw = text.split("\n") if len(suspects) else []
    for row in suspects.tolist():
        if (found := len(_fields(raw[lines[row]], separator))) < len(columns):
            raise table.error(row, f"expected {len(columns)} fields, found {found}; complete it")
    return _without_blank_rows(table)


def _fields(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    except csv.Error:  # An enormous field, so not this separator.
        return [line]


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of fields above 1. Titles come first, so a tie goes to later rows."""
    counts = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    return counts.most_common(1)[0][0] if counts else 1


def _sniff(path: Path, lines: list[str]) -> tuple[str, list[list[str]]]:
    """The separator that splits the most lines alike, and the lines split by it."""

    def share(separator: str) -> float:
        width = _usual_width(split[separator])
        return (width > 1) * sum(len(row) == width for row in split[separator]) / len(lines)

    split = {sep: [_fields(line, sep) for line in lines] for sep in SEPARATORS + SPACES}
    best = max(SEPARATORS, key=share)
    if share(best) < 0.5 and share(SPACES) > share(best) and best not in lines[-1]:
        best = SPACES
    if share(best) == 0:
        raise InputError(
            f"{path} has a single column, starting with {lines[0][:40]!r}; "
            "separate the columns with commas, semicolons, tabs or spaces"
        )
    return best, split[best]


def _first_row(rows: list[list[str]], width: int, lines: list[str]) -> int:
    """Where the table starts, below any title."""
    if len(rows) > 2 and _is_title_with_width(rows[0], rows[1], rows[2], lines[0]):
        return 1
    for i, row in enumerate(rows[:MOST_TITLE_LINES]):  # A title may have just as many commas.
        if len(row) == width:
            if (
                all(row[:2])
                and is_name(row[0], f"{names.ID}|{names.SOURCE}")
                and all(row[0] not in later for later in rows[i + 1 :])
            ):
                return i
            has_numbers = any(map(_is_number, row[1:]))
            is_prose = " " in (row[0] if has_numbers else lines[i])
            if not is_prose and (has_numbers or all(row)):  # Not a row of grouped headings either.
                break
    for i, row in enumerate(rows):
        if len(row) == width and any(row[1:]):
            return i
        headed = lines[i].startswith('"') or not any(later[-1] for later in rows[i + 1 :])
        if len(row) == width - 1 > 1 and headed:
            return i
    return next(i for i, row in enumerate(rows) if len(row) == width)


def _is_title_with_width(first: list[str], second: list[str], third: list[str], line: str) -> bool:
    """Whether a sentence stands above a header, which stands above numbers."""
    is_header = len(second) == len(third) and all(second) and not any(map(_is_number, second))
    return " " in line and not _is_number(first[0]) and is_header and all(map(_is_number, third))


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+\d.,e]+", cell) is not None


def _explained(path: Path, message: str, above: int, width: int) -> InputError:
    if found := re.search(r"in line (\d+), saw (\d+)", message):
        return InputError(
            f"{path}, line {int(found[1]) + above}: expected {width} fields, found {found[2]}; "
            "put quotes round any cell that holds the separator"
        )
    if found := re.search(r"inside string starting at row (\d+)", message):
        return InputError(f"{path}, line {int(found[1]) + above + 1}: a quote is never closed")
    return InputError(f"{path} can't be read as a table ({message.strip()}); save it as CSV")
