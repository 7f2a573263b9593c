"""All that the recipes, the loop, the budget and the model ask of a method."""

import abc
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.features.paper import Preprocessor, fit_preprocessor
from sgrl_dgl.features.position import Reader
from sgrl_dgl.features.structure import Structure
from sgrl_dgl.matrices import FeatureMatrix, is_sparse
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.training.settings import Settings

Sizes = tuple[int, int, int]  # A graph's nodes, undirected edges and features.
NewEncoder = Callable[..., nn.Module]  # Each call builds another, of the kind that the user chose.


class Method(nn.Module, abc.ABC):
    DEFAULTS: ClassVar[Settings]
    TUNED: ClassVar[dict[Sizes, Settings]] = {}  # The defaults for particular graphs.
    READS: ClassVar[tuple[str, ...]] = ()  # Its settings, of those that not every method has.
    WITHOUT: ClassVar[dict[str, dict[str, Any]]] = {}  # What it takes to leave each part out.
    PRECISIONS: ClassVar[tuple[str, ...]] = "float32", "tf32"
    TRAINS_AS_WELL_IN_BATCHES: ClassVar[bool] = False
    EPOCHS_PER_BATCH: ClassVar[int] = 1  # How many a sampled batch serves, if an epoch is a step.
    VIEWS: ClassVar[int] = 1  # The graphs that a step encodes at once.
    HEADS: ClassVar[int] = 1  # Its networks beside the encoders.

    online: nn.Module  # The encoder whose output is kept.

    @classmethod
    def defaults(cls, sizes: Sizes) -> Settings:
        return cls.TUNED.get(sizes, cls.DEFAULTS)

    @staticmethod
    def preprocessing(
        settings: Settings, x: FeatureMatrix, graph: Neighbourhood, rows: np.ndarray | None
    ) -> Preprocessor:
        """Learned from the raw features, or only from their `rows`."""
        return fit_preprocessor(x if rows is None else x[rows])

    @staticmethod
    def dense_columns(x: FeatureMatrix) -> int:
        """How many of these columns the preprocessing makes dense."""
        return 0 if is_sparse(x) and x.min() >= 0 else x.shape[1]

    @staticmethod
    def projection(settings: Settings) -> int | None:
        """The most columns that the preprocessing gives, if it projects."""
        return None

    @staticmethod
    def structure_width(settings: Settings, has_features: bool) -> int:
        """How many of an embedding's last columns come from `structure`, not from the networks."""
        return 0

    @staticmethod
    def structure(
        settings: Settings, inputs: Inputs, graph: Neighbourhood, read: Reader | None
    ) -> Structure:
        """Of a method with a `structure_width`. `read` is None for a graph without features."""
        raise NotImplementedError

    @classmethod
    @abc.abstractmethod
    def build(cls, settings: Settings, preprocessor: Any, encoder: NewEncoder) -> "Method":
        """The networks before any step."""

    @staticmethod
    def depth(settings: Settings) -> int:
        """The number of hops that a step reaches."""
        return settings.layers + settings.hops

    @staticmethod
    def steps_per_epoch(settings: Settings, nodes: int) -> int:
        return -(-nodes // (settings.batch_size or nodes))

    @staticmethod
    def decay(settings: Settings, epoch: int) -> float:
        """The factor of the learning rates."""
        return 1

    @abc.abstractmethod
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the loss, by name. Their sum is minimised."""

    def after_step(self) -> None:
        """Runs after each step of the optimiser."""

    def embed(self, batch: Batch) -> Tensor:
        """The embeddings of the batch's output nodes."""
        return self.online(batch.layers, batch.features)

    def before_tcm(self, batch: Batch, h_online: Tensor) -> Tensor:
        """Of a method that reads `batch_size`: `embed`'s step before TCM. It reads no edges."""
        return h_online

    def output(self, batch: Batch, h_topology: Tensor) -> Tensor:
        """The same, after TCM."""
        return h_topology

    def parameter_groups(self) -> dict[str, Iterable[nn.Parameter]]:
        """The parameters under the "online" learning rate, and any under the "target" one."""
        return {"online": [p for p in self.parameters() if p.requires_grad]}
