"""The result files. See docs/formats.md."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sgrl_dgl import storage
from sgrl_dgl.io.formats import require
from sgrl_dgl.io.ids import are_ascii, as_json
from sgrl_dgl.runs import CLUSTERS, EMBEDDINGS, GRAPH, LOSSES, NODE_IDS, PREDICTIONS, SPLITS, STAMP
from sgrl_dgl.shares import Share, Spread, own, share_of

if TYPE_CHECKING:  # `similar` writes CSV too, and needs none of these.
    from sgrl_dgl.data import GraphData, Split
    from sgrl_dgl.model import Model
    from sgrl_dgl.runs.parts import Manifest
    from sgrl_dgl.tasks.communities import Communities
    from sgrl_dgl.tasks.predict import Classifier

TABLE_VALUES = 2**22  # Of the embeddings, for one piece of a table.
Columns = Callable[[np.ndarray, slice], pd.DataFrame]  # From some embeddings, and their rows.
# What a spreadsheet would run as a formula, and the mark that stops it.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r]")


def check_format(form: str) -> None:
    """Fails now rather than after training."""
    if form == "parquet":
        require("pyarrow.parquet", "Parquet files")


def write_beside(
    folder: Path, z: Any, parts: "Manifest", model_id: str, data: "GraphData", form: str
) -> None:
    """What goes with the embeddings `z`: their ids, their graph, their stamp and any table."""
    a, sides, ids = data.adjacency, data.sides, data.node_ids
    with storage.atomic_write(folder / NODE_IDS) as temporary, temporary.open("wb") as file:
        file.writelines(itertools.chain(as_json(ids), [b"\n"]))
    graph = {"data": np.broadcast_to(True, a.nnz), "indices": a.indices, "indptr": a.indptr}
    marks = {"shape": a.shape, "format": b"csr", "_is_array": True}  # As SciPy's.
    graph |= {name: np.array(value) for name, value in marks.items()}
    storage.write_npz(folder / GRAPH, graph | ({"sides": sides.of} if sides else {}))
    names = [name for name in (EMBEDDINGS["npy"], NODE_IDS, GRAPH) if (folder / name).exists()]
    stamp: dict[str, Any] = {"model_id": model_id}
    stamp["sha256"] = {name: storage.file_digest(folder / name) for name in names}
    stamp |= {"kinds": sides.kinds} if sides and sides.kinds else {}
    stamp |= {"parts": parts} if parts else {}
    stamp |= {} if EMBEDDINGS["npy"] in names else {"format_version": 2}
    storage.write_record(folder / STAMP, stamp)
    if form == "csv":
        _write_by_node(folder / EMBEDDINGS[form], z, ids, _vectors, are_ascii(ids))
    elif form == "parquet":
        _write_parquet(folder / EMBEDDINGS[form], _tables(z, ids, _vectors))


def _vectors(z: np.ndarray, rows: slice) -> pd.DataFrame:
    return pd.DataFrame(z, columns=[f"z{i}" for i in range(z.shape[1])], copy=False)


def _write_parquet(path: Path, tables: Iterator[pd.DataFrame]) -> None:
    arrow, parquet = (require(name, "Parquet files") for name in ("pyarrow", "pyarrow.parquet"))
    with storage.atomic_write(path) as temporary, contextlib.ExitStack() as stack:
        for i, table in enumerate(arrow.Table.from_pandas(t, preserve_index=False) for t in tables):
            if i == 0:
                writer = stack.enter_context(parquet.ParquetWriter(temporary, table.schema))
            writer.write_table(table)


def _tables(z: Any, ids: Sequence[str], columns: Columns) -> Iterator[pd.DataFrame]:
    step = max(1, TABLE_VALUES // z.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(z), step)):
        table = columns(z[rows], rows)
        table.insert(0, "id", ids[rows])
        yield table


def _write_by_node(
    path: Path, z: Any, ids: Sequence[str], columns: Columns, is_ascii: bool
) -> None:
    """Making the text is the slow part, so each rank makes that of its own rows."""
    if not isinstance(z, Spread):
        return write_csv(path, _tables(z, ids, columns), is_ascii)
    text = z.share.ranks.together(_text_of_share, z, ids, columns)
    with storage.atomic_write(path) as temporary, temporary.open("wb") as file:
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        file.writelines(piece.data for piece in storage.iter_chunks(text))


def _text_of_share(z: Spread, ids: Sequence[str], columns: Columns) -> Spread:
    ranks, file = z.share.ranks, io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    print_csv(file, _tables(z.local, ids[z.share.mine], columns), header=ranks.rank == 0)
    text = np.frombuffer(file.detach().getbuffer(), np.uint8)
    return Spread(Share(ranks, np.cumsum([0, *ranks.each(len(text))])), text)


def losses(model: "Model") -> pd.DataFrame:
    return pd.DataFrame(model.history, index=range(1, len(model.history) + 1))


def write_losses(folder: Path, model: "Model") -> None:
    with storage.atomic_write(folder / LOSSES) as temporary:
        losses(model).to_csv(temporary, index_label="epoch")


def write_predictions(folder: Path, fitted: "Classifier", z: Any, data: "GraphData") -> None:
    labels = share_of(z).scattered(data.labels)
    columns = functools.partial(_predictions, fitted, labels, data.class_names)
    is_ascii = "".join(map(str, [*fitted.names, *(data.class_names or ())])).isascii()
    is_ascii &= are_ascii(data.node_ids)
    _write_by_node(folder / PREDICTIONS, z, data.node_ids, columns, is_ascii)


def _predictions(
    fitted: "Classifier", labels: Any, names: list[str] | None, z: np.ndarray, rows: slice
) -> pd.DataFrame:
    table = fitted.predict([z])
    if fitted.task == "multilabel":
        table["predicted"] = ["|".join(map(str, tags)) for tags in table["predicted"]]
        table["probability"] = ["|".join(map("{:.4f}".format, p)) for p in table["probability"]]
    table = table.round({"probability": 4})
    if labels is not None:
        table["given"] = _spelled(own(labels)[rows], names)
    return table.assign(model_id=fitted.model_id)


def _spelled(y: np.ndarray, names: list[str] | None) -> Any:
    if y.dtype.kind == "f":
        return y
    if y.ndim == 1:
        return np.array([*(names or range(y.max() + 1)), ""], object)[y]
    distinct, places = np.unique(y, axis=0, return_inverse=True)
    tags = np.array(names or list(map(str, range(y.shape[1]))), object)
    return np.array(["|".join(tags[row > 0]) for row in distinct], object)[places.ravel()]


def write_clusters(folder: Path, fitted: "Communities", z: Any, ids: Sequence[str]) -> None:
    _write_by_node(folder / CLUSTERS, z, ids, functools.partial(_clusters, fitted), are_ascii(ids))


def _clusters(fitted: "Communities", z: np.ndarray, rows: slice) -> pd.DataFrame:
    return pd.DataFrame({"cluster": fitted.assign([z])})


def write_splits(folder: Path, splits: list["Split"], ids: Sequence[str]) -> None:
    used = np.unique(np.concatenate([p for split in splits for p in split if p is not None]))
    parts = np.full((len(used), len(splits)), "", object)
    for column, split in zip(parts.T, splits, strict=True):
        for name, nodes in split._asdict().items():
            column[[] if nodes is None else used.searchsorted(nodes)] = name
    table = pd.DataFrame(parts, columns=[f"split_{i + 1}" for i in range(len(splits))])
    table.insert(0, "id", [ids[node] for node in used])
    write_csv(folder / SPLITS, [table], are_ascii(ids))


def write_csv(path: Path, tables: Iterable[pd.DataFrame | dict], is_ascii: bool) -> None:
    encoding = "utf-8" if is_ascii else "utf-8-sig"  # Without a BOM, Excel garbles other scripts.
    with (
        storage.atomic_write(path) as temporary,
        temporary.open("w", encoding=encoding, newline="") as file,
    ):
        print_csv(file, tables)


def print_csv(file: IO[str], tables: Iterable[pd.DataFrame | dict], header: bool = True) -> None:
    """The tables one below the other, with their text kept from running in a spreadsheet."""
    for i, table in enumerate(map(pd.DataFrame, tables)):
        texts = {name: _as_texts(table[name]) for name in table if table[name].dtype.kind == "O"}
        table.assign(**texts).to_csv(
            file, header=header and i == 0, index=False, quoting=csv.QUOTE_NONNUMERIC
        )


def _as_texts(column: pd.Series) -> pd.Series:
    """Most columns need no change, and finding that out is cheap."""
    starts = {cell[:1] for cell in column.to_numpy(object).tolist() if isinstance(cell, str)}
    return column.map(_as_text) if any(_FORMULA.match(f"{s}=") for s in starts if s) else column


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
