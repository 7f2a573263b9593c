"""Tells a file's format by its signature or its extension, and hands it to that format's reader."""

import dataclasses
import importlib
import io
import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl import memory
from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays, matrix_graphs, networks
from sgrl_dgl.io.delimited import parse_text
from sgrl_dgl.io.files import ZIP, File, check_unpacked, read_file, reading
from sgrl_dgl.io.matrix_graphs import MatrixGraph
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note, note_and_warn

# What a file holds. JSON that is neither a graph nor a table comes as its `File`.
Contents: TypeAlias = Table | np.ndarray | sp.sparray | MatrixGraph | networks.Network | File

_PICKLE = "a pickle, which is never loaded, since it could run code; pass its object in Python"
_UNREAD_BYTES = {
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook; save it as .xlsx or CSV",
    rb"\x89HDF|MATLAB 7\.3": "an HDF5 file; save it as .npz, or in MATLAB with -v7",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar": "zstd, 7z, RAR or tar; unpack it",
    rb"ARROW1|SQLite format|Obj\x01|ORC\x0a": "an Arrow, SQLite, Avro or ORC file; use Parquet",
    rb"RD[XA]\d\n|X\n\0\0": "an R data file; save it with write.csv",
}
_UNREAD_TEXT = {
    r"((//|#).*\n)*\s*(strict )?(di)?graph(\s+\S+)?\s*\{": "Graphviz's DOT",
    r"dl\s+n\s*=|dl\s*\n\s*n\s*=": "UCINET's DL",
    r"nodedef>": "GUESS's GDF",
    r"(#.*\n)*LEDA\.GRAPH": "LEDA",
    r"(c( .*)?\n)*p (edge|col|sp|tw) +\d+ +\d+": "DIMACS",
}
_UNREAD_SUFFIXES = {".graph": "METIS", ".metis": "METIS", ".tgf": "TGF"}


def read(source: Any, role: str, encoding: str | None, header: bool | None) -> Contents:
    """From a path, or from an object in Python that stands for a file's contents."""
    if isinstance(source, pd.Series | pd.DataFrame):
        frame = source.to_frame() if source.ndim == 1 else source
        has_ids = role != "edges" or any(frame.index.names)
        return (_with_index if has_ids else Table.of_frame)(Path(role), frame)
    if networks.is_networkx(source):
        return networks.Network.of(Path(role), source)
    if isinstance(source, np.ndarray) or sp.issparse(source):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{role} must be a path or a pandas object, got {type(source).__name__}")
    if (path := Path(source)).is_dir():
        return _parquet(path, path, role)
    file = read_file(path, encoding)
    return _binary(file, role, header) if _is_binary(file) else _textual(file, header)


def _is_binary(file: File) -> bool:
    marks = (arrays.NPY, ZIP, matrix_graphs.DGL, b"MATLAB 5")
    is_parquet = file.content.startswith(b"PAR1") and b"\0" in file.content
    for mark, what in _UNREAD_BYTES.items():
        if re.match(mark, file.content, re.DOTALL) and (
            mark[:2] == b"\\x" or b"\0" in file.content
        ):
            raise InputError(f"{file.path} is {what}")
    return is_parquet or file.content.startswith(marks)


def _binary(file: File, role: str, header: bool | None) -> Contents:
    path, content = file.path, file.content
    if content.startswith(b"PAR1"):
        return _parquet(path, io.BytesIO(content), role)
    if content.startswith(matrix_graphs.DGL):
        return matrix_graphs.read_dgl(path)
    if content.startswith(b"MATLAB"):
        return matrix_graphs.read_mat(file)
    with reading(path, "a file of NumPy's, of SciPy's or of Excel's"):
        if content.startswith(arrays.NPY):
            return arrays.read_npy(path, io.BytesIO(content), len(content))
        archive = arrays.Archive(path, content)
        if "xl/workbook.xml" in archive:
            return _workbook(file, archive.zip, role, header)
        if any(name.endswith("/data.pkl") for name in archive.members):
            raise InputError(f"{path} is {_PICKLE}")
        return archive.sparse_matrix() if "format" in archive else matrix_graphs.read_npz(archive)


def _textual(file: File, header: bool | None) -> Contents:
    path = file.path
    if re.match(
        rb"\s*<(\?xml|graphml|gexf|!)",
        file.content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b""),
    ):
        return networks.read_xml(file)
    head = file.text[:4000].lstrip()
    unread = [name for mark, name in _UNREAD_TEXT.items() if re.match(mark, head, re.IGNORECASE)]
    is_ragged = len({len(line.split()) for line in head.split("\n")[:-1] if line[:1].isalnum()}) > 1
    if file.suffix in _UNREAD_SUFFIXES and is_ragged:
        unread.append(_UNREAD_SUFFIXES[file.suffix])
    if unread:
        raise InputError(f"{path} is in the format {unread[0]}; save it as GraphML or an edge list")
    if re.match(r"%+ ?MatrixMarket", head, re.IGNORECASE):
        return matrix_graphs.read_matrix_market(file)
    if re.match(r"(%.*\n|\s)*\*(vertices|network)\b", head, re.IGNORECASE):
        return networks.read_pajek(file)
    if re.match(r"((#|creator |version ).*\n|\s)*graph\s*\[", head, re.IGNORECASE):
        return networks.read_gml(file)
    if file.suffix in (".json", ".jsonl", ".ndjson") or re.match(
        r'\{\s*"|\[\s*[\["{]|\[[^\n]*\]\s*$', head
    ):
        return _json(file)
    if file.suffix == ".adjlist" or (is_ragged and re.match(r"#.*\n# GMT ", head)):
        return networks.read_adjacency_list(file)
    if re.match(r"(#.*\n)*\S+\s\S+\s\{('.*)?\}\s*(\n|$)|(#.*\n)*[^{\n]+,\{('.*)?\}\s*(\n|$)", head):
        return networks.read_edge_list(file)
    return parse_text(path, file.text, header)


def _json(file: File) -> Contents:
    lines = file.text.strip().split("\n")
    is_lines = len(lines) > 1 and re.fullmatch(r"\s*(\{.*\}|\[.*\])\s*", lines[0]) is not None
    if is_lines:
        content = [parse_json(file, line, i) for i, line in enumerate(lines) if line.strip()]
    else:
        content = parse_json(file, file.text)
    if isinstance(content, dict) and {"nodes", "elements"} & content.keys():
        return networks.read_node_link(file, content)
    if file.suffix in (".jsonl", ".ndjson") and isinstance(content, dict):
        content = [content]
    if isinstance(content, list) and content and all(isinstance(row, dict) for row in content):
        return Table.of_frame(file.path, networks.frame_of(content))
    return dataclasses.replace(file, content=json.dumps(content).encode()) if is_lines else file


def parse_json(file: File, text: str, above: int = 0, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1) + above, getattr(error, "msg", error)
        raise InputError(f"{file.path}, line {line}: not valid JSON ({cause})") from error


def require(module: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(f"{what} need {package}; run `pip install {package}`") from error


def _parquet(path: Path, source: Path | io.BytesIO, role: str) -> Table:
    """One file, or a folder of parts."""
    parquet = require("pyarrow.parquet", "Parquet files and folders")
    with reading(path, "a Parquet table, or a folder of its parts"):
        parts = parquet.ParquetDataset(source)
        cells = sum(part.metadata.num_rows * part.metadata.num_columns for part in parts.fragments)
        memory.require(40 * cells, f"{path}, with {cells:,} cells,", "check the file")
        # Arrow's own types keep a 19-digit id whole in a column with gaps.
        frame = parts.read().replace_schema_metadata().to_pandas(types_mapper=_flat_type)
        # pandas stores its index last.
        frame = frame.rename(columns=lambda name: re.sub(r"^__index_level_.*", "", name))
        table = Table.of_frame(path, frame.iloc[:, np.argsort(frame.columns != "", kind="stable")])
    blank = np.logical_and.reduce([column.is_empty() for column in table.columns])
    index = _range_index(parts.fragments)
    if index is not None and (index.name or role != "edges") and index.name not in frame:
        columns = [Column.of(index, str(index.name or "")), *table.columns]
        table = dataclasses.replace(table, columns=columns, has_implicit_index=True)
    if blank.any():
        note(f"{path.name}: skipped {blank.sum():,} blank row(s)")
    return table.take(~blank) if blank.any() else table


def _range_index(parts: list[Any]) -> pd.Index | None:
    """Return the range index that pandas keeps only in the parts' metadata, if each has one."""
    ranges = []
    for part in parts:
        stored = (part.physical_schema.pandas_metadata or {}).get("index_columns", [])
        if len(stored) != 1 or not isinstance(stored[0], dict):
            return None
        start, stop, step, name = (stored[0][key] for key in ("start", "stop", "step", "name"))
        ranges.append(pd.RangeIndex(start, stop, step, name=name))
        if len(ranges[-1]) != part.metadata.num_rows:  # Another tool has dropped rows since.
            return None
    index = ranges[0].append(ranges[1:])
    return index if index.is_unique else None


def _flat_type(arrow_type: Any) -> pd.ArrowDtype | None:
    return (
        None
        if arrow_type.num_fields or hasattr(arrow_type, "index_type")
        else pd.ArrowDtype(arrow_type)
    )


def _with_index(path: Path, frame: pd.DataFrame) -> Table:
    """The index comes first, as in the frame's CSV."""
    table, index = Table.of_frame(path, frame), frame.index
    levels = (
        [index.get_level_values(i) for i in range(index.nlevels)]
        if any(index.names)
        else [index.to_flat_index()]
    )
    first = [
        Column.of(level, "" if level.name is None or level.name in frame else str(level.name))
        for level in levels
    ]
    return dataclasses.replace(table, columns=first + table.columns)


def _workbook(file: File, archive: zipfile.ZipFile, role: str, header: bool | None) -> Table:
    """The sheet that is named for the role, or else the first that holds anything."""
    require("openpyxl", "Excel workbooks")
    check_unpacked(file.path, len(file.content), sum(i.file_size for i in archive.infolist()))
    for name in archive.namelist():
        networks.refuse_entities(file.path, archive.read(name))
    options = {"header": None, "dtype": object, "na_filter": False, "engine": "openpyxl"}
    sheets = pd.read_excel(io.BytesIO(file.content), sheet_name=None, **options)
    filled = [name for name, sheet in sheets.items() if not sheet.empty] or [*sheets]
    pattern = "edge|link|relation" if role == "edges" else f"{role[:-1]}|node|vert"
    named = [name for name in filled if re.search(pattern, name, re.IGNORECASE)]
    chosen = [*sorted(named, key=lambda name: role[:-1] not in name.lower()), *filled][0]
    if len(filled) > 1:
        (note if named else note_and_warn)(
            f"{file.path.name}: {role} from the sheet {chosen!r} of {filled}"
        )
    sheet = sheets[chosen].loc[:, (sheets[chosen] != "").any()]
    return parse_text(file.path, sheet.to_csv(sep="\t", header=False, index=False), header)
