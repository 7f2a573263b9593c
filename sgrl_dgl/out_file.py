"""The .npy file that `SGRL.transform(out=...)` streams the embeddings into."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sgrl_dgl import storage
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.raw import FeatureArray


def check_out(out: str | os.PathLike[str] | None, data: GraphData) -> None:
    """Raise now, rather than after training, if the embeddings can't be written there."""
    if out is None:
        return
    path = Path(out)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"out must be a file in a folder that can be written, got {out}")
    array = data.feature_data.matrix if isinstance(data.feature_data, FeatureArray) else None
    while array is not None:  # A view of a mapped file names it only through its bases.
        mapped_file = getattr(array, "filename", None)
        if mapped_file is not None and Path(mapped_file).resolve() == path.resolve():
            raise InputError(f"out is {out}, the file of the features; name another")
        array = getattr(array, "base", None)


def write_out(path: Path, chunks: Iterable[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """Stream the rows into the file, and return it memory-mapped."""
    return storage.write_rows(path, chunks, shape)
