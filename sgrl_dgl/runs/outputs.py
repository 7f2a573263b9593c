"""The result files. See docs/formats.md."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sgrl_dgl import storage
from sgrl_dgl.io.formats import require
from sgrl_dgl.runs import CLUSTERS, EMBEDDINGS, GRAPH, LOSSES, NODE_IDS, PREDICTIONS, SPLITS, STAMP

if TYPE_CHECKING:  # `similar` writes CSV too, and needs none of these.
    from sgrl_dgl.data import GraphData, Split
    from sgrl_dgl.inference.predictor import Predictor
    from sgrl_dgl.model import Model
    from sgrl_dgl.training.devices import DeviceGraph

# What a spreadsheet would run as a formula, and the mark that stops it.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r]")


def check_format(form: str) -> None:
    """Fails now rather than after training."""
    if form == "parquet":
        require("pyarrow.parquet", "Parquet files")


def write_embeddings(
    folder: Path, model: "Model", graph: "DeviceGraph", node_ids: list[str], form: str
) -> np.ndarray:
    """Writes them with their ids, their graph and their stamp, and gives them memory-mapped."""
    path, a = folder / EMBEDDINGS["npy"], graph.inputs.matrix
    shape = a.shape[0], model.settings.hidden_dim
    z = storage.write_rows(path, model.embed(graph), shape)
    storage.write_json(folder / NODE_IDS, node_ids)
    with storage.atomic(folder / GRAPH) as temporary:
        parts = {"data": np.ones(a.nnz, bool), "indices": a.indices, "indptr": a.indptr}
        parts |= {"sides": sides.of} if (sides := graph.inputs.sides) else {}
        np.savez(temporary, **parts, shape=a.shape, format=b"csr", _is_array=True)  # As SciPy's.
    files = {name: storage.file_digest(folder / name) for name in (path.name, NODE_IDS, GRAPH)}
    stamp: dict[str, Any] = {"model_id": model.id, "sha256": files}
    if sides and sides.kinds:
        stamp["kinds"] = sides.kinds
    storage.write_record(folder / STAMP, stamp)
    if form != "npy":
        table = pd.DataFrame(z, columns=[f"z{i}" for i in range(shape[1])], copy=False)
        table.insert(0, "id", node_ids)
        if form == "csv":
            write_csv(folder / EMBEDDINGS[form], [table], all(map(str.isascii, node_ids)))
        else:
            with storage.atomic(folder / EMBEDDINGS[form]) as temporary:
                table.to_parquet(temporary, index=False)
    return z


def losses(model: "Model") -> pd.DataFrame:
    return pd.DataFrame(model.history, index=range(1, len(model.history) + 1))


def write_losses(folder: Path, model: "Model") -> None:
    with storage.atomic(folder / LOSSES) as temporary:
        losses(model).to_csv(temporary, index_label="epoch")


def write_predictions(folder: Path, fitted: "Predictor", z: Any, data: "GraphData") -> None:
    table = fitted.predict([z])
    if fitted.task == "multilabel":
        table["predicted"] = ["|".join(map(str, tags)) for tags in table["predicted"]]
        table["probability"] = ["|".join(map("{:.4f}".format, p)) for p in table["probability"]]
    table = table.round({"probability": 4})
    table.insert(0, "id", data.node_ids)
    if data.labels is not None:
        table["given"] = _spelled(data.labels, data.class_names)
    texts = *data.node_ids, *fitted.names, *(data.class_names or ())
    is_ascii = "".join(map(str, texts)).isascii()
    write_csv(folder / PREDICTIONS, [table.assign(model_id=fitted.model_id)], is_ascii)


def _spelled(y: np.ndarray, names: list[str] | None) -> Any:
    if y.dtype.kind == "f":
        return y
    if y.ndim == 1:
        return np.array([*(names or range(y.max() + 1)), ""], object)[y]
    distinct, places = np.unique(y, axis=0, return_inverse=True)
    tags = np.array(names or list(map(str, range(y.shape[1]))), object)
    return np.array(["|".join(tags[row > 0]) for row in distinct], object)[places.ravel()]


def write_clusters(folder: Path, groups: np.ndarray, data: "GraphData") -> None:
    table = {"id": data.node_ids, "cluster": groups}
    write_csv(folder / CLUSTERS, [table], all(map(str.isascii, data.node_ids)))


def write_splits(folder: Path, splits: list["Split"], node_ids: list[str]) -> None:
    parts = np.full((len(node_ids), len(splits)), "", object)
    for column, split in zip(parts.T, splits, strict=True):
        for name, nodes in split._asdict().items():
            column[[] if nodes is None else nodes] = name
    table = pd.DataFrame(parts, columns=[f"split_{i + 1}" for i in range(len(splits))])
    table.insert(0, "id", node_ids)
    write_csv(folder / SPLITS, [table[(parts != "").any(axis=1)]], all(map(str.isascii, node_ids)))


def write_csv(path: Path, tables: Iterable[pd.DataFrame | dict], is_ascii: bool) -> None:
    encoding = "utf-8" if is_ascii else "utf-8-sig"  # Without a BOM, Excel garbles other scripts.
    with (
        storage.atomic(path) as temporary,
        temporary.open("w", encoding=encoding, newline="") as file,
    ):
        print_csv(file, tables)


def print_csv(file: IO[str], tables: Iterable[pd.DataFrame | dict]) -> None:
    """The tables one below the other, with their text kept from running in a spreadsheet."""
    for i, table in enumerate(map(pd.DataFrame, tables)):
        texts = {name: _as_texts(table[name]) for name in table if table[name].dtype.kind == "O"}
        table.assign(**texts).to_csv(file, header=i == 0, index=False, quoting=csv.QUOTE_NONNUMERIC)


def _as_texts(column: pd.Series) -> pd.Series:
    """Most columns need no change, and finding that out is cheap."""
    starts = {cell[:1] for cell in column.to_numpy(object).tolist() if isinstance(cell, str)}
    return column.map(_as_text) if any(_FORMULA.match(f"{s}=") for s in starts if s) else column


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
