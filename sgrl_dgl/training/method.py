"""The interface of a self-supervised method: all that training and the model ask of one."""

import abc
import math
from collections.abc import Iterable
from typing import ClassVar, Protocol

import numpy as np
from torch import Tensor, nn

from sgrl_dgl.data.graph_data import GraphSize
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.preprocessing import Preprocessor, fit_preprocessor
from sgrl_dgl.features.views.stack import GraphViewStack
from sgrl_dgl.matrices import FeatureMatrix, NodeRows, is_sparse
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.storage import State
from sgrl_dgl.training.settings import RecipeConstants, Settings


class MakeEncoder(Protocol):
    """Each call builds another encoder of the kind that the user chose."""

    def __call__(self, *, width: int = ..., batch_norm: bool = False) -> nn.Module: ...


class Method(nn.Module, abc.ABC):
    """The networks of a method, with its loss. Its class holds its defaults and its schedule.

    A new method needs only `DEFAULTS`, `build` and `loss`; `methods/dgi.py` is an example.
    """

    DEFAULTS: ClassVar[Settings]
    TUNED_DEFAULTS: ClassVar[dict[GraphSize, Settings]] = {}  # For graphs of exactly these sizes.
    # Of the settings that not every method has, those that this one reads.
    OWN_SETTINGS: ClassVar[tuple[str, ...]] = ()
    # What `without` may name, and the settings that leaving each out amounts to.
    ABLATIONS: ClassVar[dict[str, dict[str, float]]] = {}
    PRECISIONS: ClassVar[tuple[str, ...]] = "float32", "tf32"
    # If so, a graph that does not fit in memory goes in batches without the user asking.
    TRAINS_AS_WELL_IN_BATCHES: ClassVar[bool] = False
    EPOCHS_PER_BATCH: ClassVar[int] = 1  # How many epochs use the same sampled batches.
    # For the estimate of its memory:
    GRAPHS_PER_STEP: ClassVar[int] = 1  # The augmented graphs that a step encodes.
    NUM_HEADS: ClassVar[int] = 1  # Its networks beside the encoders.

    online: nn.Module  # The encoder whose output is kept.

    # Its settings.

    @classmethod
    def defaults(cls, size: GraphSize) -> Settings:
        """Return the recipe's settings for a graph of this size."""
        return cls.TUNED_DEFAULTS.get(size, cls.DEFAULTS)

    @staticmethod
    def read_constants(state: State) -> RecipeConstants:
        """Return its stored constants. Only a method whose settings have some needs this."""
        raise NotImplementedError

    @classmethod
    def supports_batches(cls) -> bool:
        return "batch_size" in cls.OWN_SETTINGS

    # What it fits before the first step.

    @staticmethod
    def fit_preprocessor(
        settings: Settings, features: NodeRows, graph: HostGraph, sample: np.ndarray | None
    ) -> Preprocessor:
        """Learn its preprocessing from all rows of the features, or only from a sample of them."""
        return fit_preprocessor(features if sample is None else features[sample])

    @staticmethod
    def count_dense_columns(features: FeatureMatrix) -> int:
        """Return how many of these columns its preprocessing makes dense."""
        if is_sparse(features) and features.min() >= 0:
            return 0
        return features.shape[1]

    @staticmethod
    def projection_rank(settings: Settings) -> int | None:
        """Return the most columns that its preprocessing gives, or None if it keeps them all."""
        return None

    @staticmethod
    def graph_views(settings: Settings, has_features: bool) -> GraphViewStack:
        """Return the unfitted views whose columns follow the networks' in an embedding."""
        return GraphViewStack([])

    @classmethod
    @abc.abstractmethod
    def build(
        cls, settings: Settings, preprocessor: Preprocessor, make_encoder: MakeEncoder
    ) -> "Method":
        """Return the networks before any step."""

    # Its schedule.

    @staticmethod
    def depth(settings: Settings) -> int:
        """Return the number of hops that a step reaches."""
        return settings.layers + settings.hops

    @staticmethod
    def steps_per_epoch(settings: Settings, num_nodes: int) -> int:
        return math.ceil(num_nodes / (settings.batch_size or num_nodes))

    @staticmethod
    def lr_factor(settings: Settings, epoch: int) -> float:
        """Return the factor of the learning rates in this epoch."""
        return 1

    # Training.

    @abc.abstractmethod
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the terms of the loss, by name. Their sum is minimised."""

    def after_step(self) -> None:
        """Update whatever the optimiser does not, after each of its steps."""

    def parameter_groups(self) -> dict[str, Iterable[nn.Parameter]]:
        """Return the parameters under the "online" learning rate, and any under "target"."""
        return {"online": [parameter for parameter in self.parameters() if parameter.requires_grad]}

    # Embedding.

    def embed(self, batch: Batch) -> Tensor:
        """Return the networks' columns of the embeddings of the batch's output nodes."""
        return self.online(batch.layers, batch.features)

    def before_tcm(self, batch: Batch, h_online: Tensor) -> Tensor:
        """Return the rows that TCM smooths. It reads no edges.

        Layer-wise inference computes `after_tcm(tcm(before_tcm(online(...))))` in place of `embed`.
        """
        return h_online

    def after_tcm(self, batch: Batch, h_topology: Tensor) -> Tensor:
        """Turn TCM's result into the networks' columns of the embeddings. It reads no edges."""
        return h_topology
