"""The data sets that are known by name, and their verified files."""

import dataclasses
import hashlib
import itertools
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
    """A file to download, and the checksum that it must have."""

    url: str
    checksum: str  # "sha256:…", or "git:…" for the id of a git blob

    @property
    def name(self) -> str:
        """The file's name, which is the last part of its address."""
        return self.url.rpartition("/")[2]

    def matches(self, path: Path) -> bool:
        """Return whether the local file has the checksum."""
        algorithm, _, expected = self.checksum.partition(":")
        if algorithm == "sha256":
            return storage.file_digest(path) == expected
        content = path.read_bytes()
        git_header = b"blob %d\0" % len(content)
        return hashlib.sha1(git_header + content).hexdigest() == expected


_GNN_BENCHMARK = (
    "https://github.com/shchur/gnn-benchmark/raw/1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz"
)
_WIKI_CS = (
    "https://github.com/pmernyei/wiki-cs-dataset/raw/f5207315d649377f936edb66d7d93f5342f01d81"
)
FILES = {
    "physics": RemoteFile(
        f"{_GNN_BENCHMARK}/ms_academic_phy.npz",
        "sha256:e4d68468eba5fb8f6b280ffd406bd53e6e4295ba1dd2967d6fe99b978e4b3375",
    ),
    "cs": RemoteFile(
        f"{_GNN_BENCHMARK}/ms_academic_cs.npz",
        "sha256:933c745734e78908c7eb77172a673fee0503f30e26e5a99b36814d88534c42e3",
    ),
    "photo": RemoteFile(
        f"{_GNN_BENCHMARK}/amazon_electronics_photo.npz",
        "sha256:bdb1feb8e6ff42ee44024b04479145029c563fd42fc31bff80af20887ba0439a",
    ),
    "computers": RemoteFile(
        f"{_GNN_BENCHMARK}/amazon_electronics_computers.npz",
        "sha256:736ba1d9fd85eac2da83a5ad25c463f04b0031a6ca01563f90a7099d9e8ffb2c",
    ),
    "cora": RemoteFile(
        f"{_GNN_BENCHMARK}/cora.npz",
        "sha256:068e22d90c3849b4057dfb05851741428992af058efcd4e7ebb4186f3d581de2",
    ),
    "citeseer": RemoteFile(
        f"{_GNN_BENCHMARK}/citeseer.npz",
        "sha256:280278b21b434c047922e8389518861416fb3ad39389c27865ff0e6bbb0aaab7",
    ),
    "wikics": RemoteFile(
        f"{_WIKI_CS}/dataset/data.json",
        "git:f1b743119df1a7a3bca449039c54034ae623a756",
    ),
}
NAMES = ("demo", *FILES)
DOWNLOAD_TIMEOUT_SECONDS = 60


def load_dataset(name: str, data_dir: str | os.PathLike[str] | None = None) -> GraphData:
    """Load a benchmark graph by name, with its features and labels.

    Parameters
    ----------
    name : str
        One of "physics", "cs", "photo", "computers", "cora", "citeseer", "wikics" and "demo", in
        any letter case. "demo" is synthetic, and needs no file.
    data_dir : str or os.PathLike, optional
        A folder that already holds the data set's file. It defaults to the environment variable
        SGRL_DATA_DIR. Such a folder is only read. Without either, the file is downloaded once into
        the user's cache.

    Returns
    -------
    GraphData
        The graph, with its nodes in the file's order and its features not preprocessed. "wikics"
        has its published splits too.

    Raises
    ------
    InputError
        If the name is unknown, or the file is missing, can't be downloaded or fails its checksum.

    Examples
    --------
    >>> from sgrl_dgl import load_dataset
    >>> data = load_dataset("demo")
    >>> data.features.shape
    (2000, 2000)
    >>> data.labels[:4].tolist()
    [0, 1, 2, 3]
    """
    key = str(name).lower()
    if key not in NAMES:
        raise InputError(f"there is no data set {name!r}; choose from {', '.join(NAMES)}")
    if key == "demo":
        return make_demo()
    path = fetch(FILES[key], data_dir)
    if key == "wikics":
        return read_wikics(path)
    return dataclasses.replace(load_graph(path, weight_column="none"), name=key, reading_notes=[])


def needs_download(name: str, data_dir: str | os.PathLike[str] | None = None) -> bool:
    """Return whether `load_dataset` would download a file."""
    remote = FILES.get(name.lower())
    if remote is None or data_dir or os.environ.get("SGRL_DATA_DIR"):
        return False
    return not (pooch.os_cache("sgrl_dgl") / remote.name).is_file()


def fetch(remote: RemoteFile, data_dir: str | os.PathLike[str] | None = None) -> Path:
    """Return the path of the verified file. It is downloaded only if no folder is given."""
    data_dir = data_dir or os.environ.get("SGRL_DATA_DIR")
    path = Path(data_dir or pooch.os_cache("sgrl_dgl")).expanduser() / remote.name
    advice = f"Download {remote.url} and save it as {path}"
    if path.is_file():
        if not remote.matches(path):
            raise InputError(f"{path} is truncated or altered: it fails its checksum. {advice}")
        return path
    if data_dir:
        raise InputError(
            f"{remote.name} is not in {data_dir}. {advice}, "
            f"or leave out {arg('data_dir')} and SGRL_DATA_DIR to have it downloaded"
        )
    try:
        _download(remote, path)
    except OSError as error:  # The errors of `requests` are among these.
        cause = error.strerror or error
        raise InputError(f"{path.name} could not be downloaded: {cause}. {advice}") from error
    return path


def _download(remote: RemoteFile, path: Path) -> None:
    """Download the file to `path`, where it appears only once it has been verified."""
    log.info("Downloading %s into %s", remote.url, path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.atomic_write(path) as temporary:
        downloader = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT_SECONDS)
        downloader(remote.url, str(temporary), None)
        if not remote.matches(temporary):
            raise OSError("what arrived is truncated or altered")


def read_wikics(path: Path) -> GraphData:
    """Return the graph and the splits in the JSON of Wiki-CS (Mernyei and Cangea, 2020)."""
    content = json.loads(path.read_bytes())
    neighbours = content["links"]  # Each node's out-neighbours.
    num_nodes = len(neighbours)
    source = np.repeat(np.arange(num_nodes), [len(targets) for targets in neighbours])
    target = np.fromiter(itertools.chain.from_iterable(neighbours), np.int64)
    a = graphs.undirected_adjacency(num_nodes, source, target)
    x = np.array(content["features"], np.float32)
    y = np.array(content["labels"], np.int64)

    test = np.flatnonzero(content["test_mask"])  # All the splits share it.
    splits = []
    for train, validation in zip(content["train_masks"], content["val_masks"], strict=True):
        splits.append(Split(np.flatnonzero(train), test, np.flatnonzero(validation)))
    return dataclasses.replace(GraphData.from_arrays("wikics", a, x, y), splits=splits)
