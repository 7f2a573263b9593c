"""The embeddings in an output folder, read back. It needs only NumPy and SciPy."""

import difflib
import json
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import runs, storage
from sgrl_dgl.disk import OnDisk
from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.sides import Sides
from sgrl_dgl.tasks import index
from sgrl_dgl.tasks.recommendations import asking, ranking_for

MOST_COMPARED = 200_000  # Of the names that a hint is looked for in.


class StoredEmbeddings:
    """Checked against their stamp, and against any model beside them."""

    def __init__(self, folder: Path) -> None:
        if not (folder / runs.STAMP).is_file():
            raise InputError(f"{folder} has no {runs.STAMP}; name the --out of train or embed")
        self.folder, stamp = folder, storage.read_record(folder / runs.STAMP)
        with storage.corrupt_file_errors(folder / runs.STAMP, "embed the graph again"):
            self.model_id, self._digests = stamp["model_id"], dict(stamp["sha256"])
            self.kinds = stamp.get("kinds")
            parts = {part["file"]: part["sha256"] for part in stamp.get("parts", ())}
        if (folder / storage.MODEL).exists():
            beside = storage.read_header(folder / storage.MODEL).get("model_id")
            if beside != self.model_id:
                raise InputError(
                    f"the vectors in {folder} are from model {self.model_id}, but the model there "
                    f"is {beside}; embed the graph again with it"
                )
        if parts and runs.EMBEDDINGS["npy"] not in self._digests:
            self.z = self._joined(parts)
        else:
            self.z = np.load(self._checked(runs.EMBEDDINGS["npy"]), mmap_mode="r")
        self.ids = np.array(json.loads(self._checked(runs.NODE_IDS).read_bytes()), object)
        self.names: np.ndarray | None = None

    def _joined(self, parts: dict[str, str]) -> np.ndarray:
        """In a temporary file."""
        if absent := [name for name in parts if not (self.folder / name).is_file()]:
            raise InputError(
                f"{len(absent)} of the {len(parts)} parts of the embeddings are not here, such as "
                f"{absent[0]}; copy each host's {runs.PARTS}/ into {self.folder}"
            )
        self._digests |= parts
        files = [OnDisk.of_npy(self._checked(name)) for name in parts]
        rows = (piece for file in files for piece in storage.iter_chunks(file))
        return storage.spill_to_disk(rows, sum(map(len, files)), None)

    def _checked(self, name: str) -> Path:
        path = self.folder / name
        if not path.is_file() or storage.file_digest(path) != self._digests.get(name):
            raise InputError(
                f"{path} is missing, changed or from another model than {self.model_id}; "
                "embed the graph again"
            )
        return path

    def find(self, text: str) -> int:
        """The node of that id, or else the only one of that name."""
        by_id = np.flatnonzero(self.ids == text)
        name = unicodedata.normalize("NFC", text)  # As the names are.
        by_name = np.flatnonzero(self.names == name) if text else by_id[:0]
        namesakes = ", ".join(repr(self.ids[i]) for i in by_name if i not in by_id)
        if len(by_id) and namesakes:
            said = f"{text!r} is taken as an id; it is also the name of {namesakes}"
            warnings.warn(said, stacklevel=2)
        if len(by_id) or len(by_name) == 1:
            return int([*by_id, *by_name][0])
        if len(by_name):
            cure = f"ask by one of their ids: {namesakes}"
            raise InputError(f"{len(by_name):,} nodes are named {text!r}; {cure}")
        if spelled := [f"{k}:{text}" for k in self.kinds or () if f"{k}:{text}" in self.ids]:
            raise InputError(f"each id starts with its kind; ask for {' or '.join(spelled)}")
        known, what = self.ids, f"id {text!r} (to ask by name, pass --names)"
        if self.names is not None:
            known, what = self.names, f"id or name {text!r}"
        close = " or ".join(map(repr, difflib.get_close_matches(text, set(known[:MOST_COMPARED]))))
        raise InputError(f"no node has the {what}" + f"; did you mean {close}?" * bool(close))

    def nearest(
        self, text: str | None, top: int, links: bool, exact: bool, kind: str | None = None
    ) -> Iterator[dict]:
        """The columns of `similar`'s table, for one node, or for all of them in chunks."""
        nodes, a, sides = None if text is None else np.array([self.find(text)]), None, None
        if links or self.kinds:
            with np.load(path := self._checked(runs.GRAPH)) as graph:
                sides = Sides(graph["sides"], self.kinds) if "sides" in graph else None
            a = sp.csr_array(sp.load_npz(path)) if links else None
        ranking = ranking_for(self.z, a, sides, kind)
        nodes = asking(nodes, ranking, sides, kind)
        return map(self._named, index.best(ranking, nodes, check_integer("top", top, 1), exact))

    def _named(self, found: dict) -> dict:
        ends = {end: found[end] for end in ("node", "other")}
        found |= {end: self.ids[rows] for end, rows in ends.items()}
        if self.names is not None:
            found |= {f"{end}_name": self.names[rows] for end, rows in ends.items()}
        return found | {"score": found["score"].astype(float).round(4), "model_id": self.model_id}
