"""The data sets that are known by name, and their verified files."""

import dataclasses
import hashlib
import json
import logging
import os
from pathlib import Path

import numpy as np
import pooch

from sgrl_dgl import graphs, storage
from sgrl_dgl.data.demo import make_demo
from sgrl_dgl.data.graph_data import GraphData, Split
from sgrl_dgl.data.load import load_graph
from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import arg

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RemoteFile:
    url: str
    checksum: str  # "sha256:…", or "git:…" for the id of a git blob

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def matches(self, path: Path) -> bool:
        kind, _, expected = self.checksum.partition(":")
        if kind == "sha256":
            return storage.file_digest(path) == expected
        content = path.read_bytes()
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == expected


_NPZ = "https://github.com/shchur/gnn-benchmark/raw/1e72912a0810cdf27ae54fd589a3b43358a2b161/data"
_WIKI = "https://github.com/pmernyei/wiki-cs-dataset/raw/f5207315d649377f936edb66d7d93f5342f01d81"
_STEMS = {"physics": "ms_academic_phy", "cs": "ms_academic_cs"}
_STEMS |= {name: f"amazon_electronics_{name}" for name in ("photo", "computers")}
_SHA256 = {
    "physics": "e4d68468eba5fb8f6b280ffd406bd53e6e4295ba1dd2967d6fe99b978e4b3375",
    "cs": "933c745734e78908c7eb77172a673fee0503f30e26e5a99b36814d88534c42e3",
    "photo": "bdb1feb8e6ff42ee44024b04479145029c563fd42fc31bff80af20887ba0439a",
    "computers": "736ba1d9fd85eac2da83a5ad25c463f04b0031a6ca01563f90a7099d9e8ffb2c",
    "cora": "068e22d90c3849b4057dfb05851741428992af058efcd4e7ebb4186f3d581de2",
    "citeseer": "280278b21b434c047922e8389518861416fb3ad39389c27865ff0e6bbb0aaab7",
}
FILES = {
    name: RemoteFile(f"{_NPZ}/npz/{_STEMS.get(name, name)}.npz", f"sha256:{checksum}")
    for name, checksum in _SHA256.items()
}
_WIKI_BLOB = "git:f1b743119df1a7a3bca449039c54034ae623a756"
FILES["wikics"] = RemoteFile(f"{_WIKI}/dataset/data.json", _WIKI_BLOB)
NAMES = ("demo", *FILES)


def load_dataset(name: str, data_dir: str | os.PathLike[str] | None = None) -> GraphData:
    """A data set by name, in any letter case, with its nodes in file order and raw features.

    The file comes from `data_dir` or SGRL_DATA_DIR if either is given, and is otherwise downloaded
    into the user's cache. "demo" is synthetic, and needs no file.
    """
    key = str(name).lower()
    if key not in NAMES:
        raise InputError(f"there is no data set {name!r}; choose from {', '.join(NAMES)}")
    if key == "demo":
        return make_demo()
    path = fetch(FILES[key], data_dir)
    if key == "wikics":
        return read_wikics(path)
    return dataclasses.replace(load_graph(path, weight_column="none"), name=key, notes=[])


def fetch(remote: RemoteFile, data_dir: str | os.PathLike[str] | None = None) -> Path:
    """A given folder is only read: nothing is downloaded while there is one."""
    data_dir = data_dir or os.environ.get("SGRL_DATA_DIR")
    path = Path(data_dir or pooch.os_cache("sgrl_dgl")).expanduser() / remote.name
    by_hand = f"Download {remote.url} and save it as {path}"
    if path.is_file():
        if not remote.matches(path):
            raise InputError(f"{path} is truncated or altered: it fails its checksum. {by_hand}")
    elif data_dir:
        raise InputError(
            f"{remote.name} is not in {data_dir}. {by_hand}, "
            f"or leave out {arg('data_dir')} and SGRL_DATA_DIR to have it downloaded"
        )
    else:
        try:
            log.info("Downloading %s into %s", remote.url, path.parent)
            path.parent.mkdir(parents=True, exist_ok=True)
            with storage.atomic_write(path) as temporary:
                pooch.HTTPDownloader(timeout=60)(remote.url, str(temporary), None)
                if not remote.matches(temporary):
                    raise OSError("what arrived is truncated or altered")
        except OSError as error:  # The errors of `requests` are among these.
            cause = error.strerror or error
            raise InputError(f"{path.name} could not be downloaded: {cause}. {by_hand}") from error
    return path


def read_wikics(path: Path) -> GraphData:
    """Mernyei and Cangea, 2020."""
    content = json.loads(path.read_bytes())
    links = content["links"]  # Each node's out-neighbours.
    n = len(links)
    source = np.repeat(np.arange(n), [len(targets) for targets in links])
    target = np.array([node for targets in links for node in targets], dtype=np.int64)
    test = np.flatnonzero(content["test_mask"])
    masks = zip(content["train_masks"], content["val_masks"], strict=True)
    splits = [Split(np.flatnonzero(train), test, np.flatnonzero(held)) for train, held in masks]
    x, y = np.array(content["features"], np.float32), np.array(content["labels"], np.int64)
    a = graphs.undirected(n, source, target)
    return GraphData("wikics", features=x, labels=y, links=a, splits=splits)
