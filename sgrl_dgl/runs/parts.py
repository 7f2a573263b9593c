"""Where the ranks put their rows of the embeddings: in one file if they share the folder, or else
each in a part on its own host."""

import contextlib
import logging
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from sgrl_dgl import storage
from sgrl_dgl.disk import OnDisk
from sgrl_dgl.model import Model
from sgrl_dgl.runs import EMBEDDINGS, PARTS, STAMP, ownership
from sgrl_dgl.runs.folder import RunFolder, remove_if_empty
from sgrl_dgl.shares import Ranks
from sgrl_dgl.training.devices import DeviceGraph

log = logging.getLogger(__name__)
Manifest = list[dict[str, Any]]
_PART = re.compile(r"\d{4,}-([0-9a-f]{16})\.npy")  # The rank, and the start of the file's digest.


def _own(ranks: Ranks, out: Path) -> Path:
    """A rank's own --out, or without one rank 0's."""
    return ranks.flags.get("out") or out


def settle(graph: DeviceGraph, folder: RunFolder) -> None:
    """Gives each rank a folder for its temporary files."""
    graph.ranks.together(_settle, graph, folder.path)


def _settle(graph: DeviceGraph, out: Path) -> None:
    own = RunFolder(_own(graph.ranks, out))
    with contextlib.suppress(OSError):  # Only rank 0 must be able to write there.
        own.path.mkdir(parents=True, exist_ok=True)
        scratch = own.work if own.work.is_dir() else own.path
        (probe := scratch / _temporary_name()).touch()
        probe.unlink()
        graph.scratch = scratch


def _temporary_name() -> str:
    return f".{uuid.uuid4().hex[:8]}.part"


def write_vectors(
    folder: RunFolder, model: Model, graph: DeviceGraph, join: bool
) -> tuple[Any, Manifest]:
    """The written rows, and any parts. With `join`, rank 0 gets the whole file too, if it fits."""
    ranks, path = graph.ranks, folder.staged / EMBEDDINGS["npy"]
    shape = graph.inputs.sizes[0], model.settings.hidden_dim
    if _is_shared(folder, ranks):
        with storage.atomic_write(path) as temporary:
            with temporary.open("wb") as file:
                storage.write_npy_header(file, shape)
                header = file.tell()
            name = temporary.relative_to(folder.path)
            ranks.together(_write_in_place, model, graph, folder.path, name, header)
        name = path.relative_to(folder.path)
        return ranks.together(_opened, graph, folder.path, name, header, shape[1]), []
    z, parts = ranks.together(_write_part, model, graph, folder.path)
    if parts:
        log.info("the hosts share no folder, so each rank's rows are in its own %s/", PARTS)
    if not parts or (join and shutil.disk_usage(folder.work).free > 2 * 4 * z.size):
        storage.write_rows(path, storage.iter_chunks(z), shape)
    elif join:
        log.info("rank 0 has too little room to join them into %s", path.name)
    return z, parts


def _is_shared(folder: RunFolder, ranks: Ranks) -> bool:
    (mark := folder.work / _temporary_name()).touch()
    try:
        return ranks.together(_all_see, ranks, folder.path, mark.relative_to(folder.path))
    finally:
        mark.unlink()


def _all_see(ranks: Ranks, out: Path, name: Path) -> bool:
    return all(ranks.each(os.access(_own(ranks, out) / name, os.W_OK)))


def _write_in_place(model: Model, graph: DeviceGraph, out: Path, name: Path, header: int) -> None:
    with (_own(graph.ranks, out) / name).open("r+b") as file:
        file.seek(header + 4 * graph.share.first * model.settings.hidden_dim)
        storage.append_rows(file, model.embed(graph))
        file.flush()
        os.fsync(file.fileno())
    graph.ranks.each("done")


def _opened(graph: DeviceGraph, out: Path, name: Path, header: int, width: int) -> Any:
    share, path = graph.share, _own(graph.ranks, out) / name
    offset = header + 4 * share.first * width
    return share.spread(OnDisk(path, offset, (share.size, width), np.dtype("<f4")))


def _write_part(model: Model, graph: DeviceGraph, out: Path) -> tuple[Any, Manifest]:
    ranks, share = graph.ranks, graph.share
    for file in (folder := _own(ranks, out) / PARTS).glob(".*.part"):  # What a kill left.
        if re.fullmatch(storage.TEMPORARY, file.name):
            file.unlink(missing_ok=True)
    if not all(ranks.each(graph.scratch is not None)):
        return model.spilled(graph), []
    folder.mkdir(exist_ok=True)
    path = folder / _temporary_name()
    storage.write_rows(path, model.embed(graph), (share.size, model.settings.hidden_dim))
    digest = storage.file_digest(path)
    path = path.replace(folder / f"{ranks.rank:04d}-{digest[:16]}.npy")
    part = {"file": f"{PARTS}/{path.name}", "first": share.first, "rows": share.size}
    return share.spread(OnDisk.of_npy(path)), ranks.each(part | {"sha256": digest})


def listed(folder: Path) -> Manifest:
    return ownership.record_in(folder / STAMP).get("parts", [])


def remove_outdated(folder: RunFolder, ranks: Ranks) -> None:
    """Of the parts on every host, those that are ours and that the results don't list."""
    ranks.together(_remove, ranks, folder, listed(folder.path))


def _remove(ranks: Ranks, folder: RunFolder, manifest: Manifest) -> None:
    kept = {Path(part["file"]).name for part in manifest + listed(_own(ranks, folder.path))}
    for file in (parts := _own(ranks, folder.path) / PARTS).glob("*.npy"):
        with contextlib.suppress(FileNotFoundError):  # Another rank of this host was quicker.
            if (
                (named := _PART.fullmatch(file.name))
                and file.name not in kept
                and not ownership.is_input(file, folder.inputs)
                and storage.file_digest(file).startswith(named[1])
            ):
                file.unlink()
                remove_if_empty(parts)
