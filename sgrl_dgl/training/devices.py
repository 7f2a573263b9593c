"""Where the work runs, and a graph that has been put there."""

import functools
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import _dgl, storage
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.data.divided import divided
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.paper import Preprocessor
from sgrl_dgl.features.position import Reader
from sgrl_dgl.features.structure import Structure
from sgrl_dgl.matrices import FeatureMatrix, row_slices
from sgrl_dgl.messages import arg
from sgrl_dgl.nn import aggregation
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.shares import Ranks, own
from sgrl_dgl.training.sampling import Sampler


class DeviceGraph:
    """What is derived from the graph is made on first use, and shared by all models of a run.

    With a `batch_size`, it is never on the device whole. Where ranks share it, each has its own.
    """

    def __init__(self, inputs: Inputs, device: torch.device, batch_size: int | None = None) -> None:
        self.inputs, self.device, self.batch_size = inputs, device, batch_size
        like = torch.empty(0, dtype=torch.float32, device=device)
        self.whole = Neighbourhood(inputs.matrix, like)
        self._features: dict[Preprocessor, Features] = {}
        self.scratch: Path | None = None  # The folder of its temporary files.
        self._stored: dict[Preprocessor, FeatureMatrix] = {}
        self._structure_rows: dict[Structure, np.ndarray] = {}
        self.share, self.ranks = self.whole.share, self.whole.share.ranks
        self.ranks.adopt(self)

    @classmethod
    def on_every_rank(
        cls, inputs: Inputs, device: torch.device, batch_size: int | None, ranks: Ranks
    ) -> "DeviceGraph":
        """Divides whatever of the inputs only rank 0 has."""
        if ranks.count == 1:
            return cls(inputs, device, batch_size)
        return ranks.together(_on_own_device, divided(inputs, ranks), device.type, batch_size)

    def with_edges(self, matrix: sp.csr_array) -> "DeviceGraph":
        """The same nodes with these edges alone."""
        return self.ranks.together(self._with_edges, self.share.scattered(matrix))

    def _with_edges(self, matrix: sp.csr_array) -> "DeviceGraph":
        graph = DeviceGraph(self.inputs.with_edges(matrix), self.device, self.batch_size)
        graph.scratch = self.scratch
        return graph

    @functools.cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.inputs.matrix, self.whole.like)

    def features(self, preprocessor: Preprocessor, raw: FeatureMatrix) -> Features:
        """Only the last preprocessor's are kept."""
        if preprocessor not in self._features:
            self._features.clear()
            x = preprocessor.transform(raw)
            self._features[preprocessor] = Features.from_array(x, self.whole.like)
        return self._features[preprocessor]

    def stored_features(self, preprocessor: Preprocessor, raw: FeatureMatrix) -> FeatureMatrix:
        """Likewise, but on the host: sparse, or else in a temporary file."""
        if preprocessor not in self._stored:
            self._stored.clear()
            raw = own(raw)
            parts = (preprocessor.transform(raw[rows]) for rows in row_slices(raw))
            if sp.issparse(preprocessor.transform(raw[:1])) and sp.issparse(raw):
                x = sp.vstack(list(parts), "csr", np.float32)
            else:
                dense = (part if isinstance(part, np.ndarray) else part.toarray() for part in parts)
                x = storage.spill_to_disk(dense, raw.shape[0], self.scratch)
            self._stored[preprocessor] = self.share.spread(x)
        return self._stored[preprocessor]

    def forget(self) -> None:
        """Frees what only one model needed."""
        self._features.clear()
        self._stored.clear()
        self._structure_rows.clear()

    def structure_rows(self, structure: Structure, read: Reader | None) -> np.ndarray:
        """For this rank's nodes. Only the last structure's are kept."""
        if structure not in self._structure_rows:
            self._structure_rows.clear()
            self._structure_rows[structure] = structure.rows(self.inputs, self.whole, read)
        return self._structure_rows[structure]


def _on_own_device(inputs: Inputs, kind: str, batch_size: int | None) -> DeviceGraph:
    return DeviceGraph(inputs, choose_device(kind), batch_size)


def choose_device(name: str | torch.device, needs_dgl: bool = False) -> torch.device:
    """`needs_dgl` is for a user's own encoder, for which our kernels can't stand in."""
    best = "cuda" if torch.cuda.is_available() else "cpu"
    device = _named(best if name == "auto" else name)
    if needs_dgl and _dgl.load("your own encoder") and not aggregation.dgl_supports(device):
        reason = "your own encoder needs a CUDA build of DGL to run on a GPU, and this is none"
        if name != "auto":
            raise InputError(f"{reason}; install one, or use the CPU")
        warnings.warn(f"staying on the CPU: {reason}", stacklevel=3)
        return torch.device("cpu")
    return device


def _named(name: str | torch.device) -> torch.device:
    kind, _, index = str(name).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index == "" or index.isdigit()):
        raise InputError(f"{arg('device')} must be auto, cpu, cuda or cuda:N; got {name!r}")
    if not torch.cuda.is_available() or int(index or 0) >= torch.cuda.device_count():
        cause = "finds no such GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"{arg('device')} is {name}, but torch {torch.__version__} {cause}; use cpu or auto"
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())
