"""The result files. See docs/formats.md."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl import storage
from sgrl_dgl.io.formats import require
from sgrl_dgl.runs import EMBEDDINGS, GRAPH, LOSSES, NODE_IDS, PREDICTIONS, SPLITS, STAMP

if TYPE_CHECKING:  # `similar` writes CSV too, and needs none of these.
    from sgrl_dgl.data import GraphData, Split
    from sgrl_dgl.inference.classifier import Classifier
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
        links = sp.csr_array((np.ones(a.nnz, bool), a.indices, a.indptr), a.shape)
        sp.save_npz(temporary, links, compressed=False)
    files = {name: storage.file_digest(folder / name) for name in (path.name, NODE_IDS, GRAPH)}
    storage.write_record(folder / STAMP, {"model_id": model.id, "sha256": files})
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


def write_predictions(folder: Path, fitted: "Classifier", z: np.ndarray, data: "GraphData") -> None:
    table = fitted.predict([z]).round({"probability": 4})
    table.insert(0, "id", data.node_ids)
    names = [] if data.labels is None else data.class_names or range(data.labels.max() + 1)
    if data.labels is not None:
        table["given"] = np.array([*names, ""], object)[data.labels]
    is_ascii = all(str(text).isascii() for text in (*data.node_ids, *fitted.names, *names))
    write_csv(folder / PREDICTIONS, [table.assign(model_id=fitted.model_id)], is_ascii)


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
