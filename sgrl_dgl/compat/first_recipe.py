"""The `fast` recipe of format 1. Its weights can't be migrated, so it must never change."""

import copy
import dataclasses
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sgrl_dgl import ops, storage
from sgrl_dgl.features.balancing import summarise_columns
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.matrices import FeatureMatrix, NodeRows
from sgrl_dgl.methods.sgrl import PaperSGRL
from sgrl_dgl.nn.alignment import alignment_loss
from sgrl_dgl.nn.batch import Batch, EncoderInput, SampledBatch
from sgrl_dgl.nn.encoders import Encoder
from sgrl_dgl.nn.features import ALL, Features, Rows
from sgrl_dgl.nn.neighbourhood import Neighbourhood, Unlinked
from sgrl_dgl.nn.seeding import generator
from sgrl_dgl.ops.dense import unit_rows
from sgrl_dgl.training.method import MakeEncoder, Method
from sgrl_dgl.training.settings import Settings

ROWS_PER_STEP = 1024
MIN_CORRELATION = -1e-3  # Below it, neighbours count as unlike each other.
FEW_NEIGHBOURS = 16
COLUMNS_PER_DIRECTION = 6


@dataclass(frozen=True)
class Format1Constants:
    """The fields' names are the stored keys. No release could change their values."""

    rank: int = 128
    taper: float = 0.1
    idf: bool = True
    own_weight: float = 0.8
    wider_target: bool = True
    predictor: bool = False
    lr_decay: float = 0.94  # For each epoch.

    def method_class(self) -> type[Method]:
        return Format1Fast

    def state_dict(self) -> storage.State:
        return dataclasses.asdict(self)


CONSTANTS = Format1Constants()


class Format1Fast(PaperSGRL):
    """Adds unit(Â^k H + H) and `own_weight` times unit(f_θ of the node alone).

    `target_hops` is how far the target looks: 0 for the node alone, 1 as in the paper, or 2.
    """

    DEFAULTS = Settings("fast", 50, 6e-3, 6e-3, hidden_dim=768, momentum=0.98, constants=CONSTANTS)
    TUNED_DEFAULTS: ClassVar = {}
    PRECISIONS = Method.PRECISIONS
    NUM_HEADS = 0

    own_weight: Tensor

    @staticmethod
    def fit_preprocessor(
        settings: Settings, features: NodeRows, graph: HostGraph, sample: np.ndarray | None
    ) -> PrincipalProjection:
        return PrincipalProjection.fit(
            features, graph, CONSTANTS.rank, CONSTANTS.taper, settings.seed, sample, unskew=False
        )

    @staticmethod
    def count_dense_columns(features: FeatureMatrix) -> int:
        return int(np.sum(~summarise_columns(features).is_count))

    @staticmethod
    def projection_rank(settings: Settings) -> int:
        return CONSTANTS.rank

    @staticmethod
    def depth(settings: Settings) -> int:
        return settings.layers + max(settings.hops, 1)  # The target may take a hop of its own.

    @staticmethod
    def steps_per_epoch(settings: Settings, num_nodes: int) -> int:
        return 1

    @staticmethod
    def lr_factor(settings: Settings, epoch: int) -> float:
        return CONSTANTS.lr_decay**epoch

    @classmethod
    def build(
        cls, settings: Settings, preprocessor: Preprocessor, make_encoder: MakeEncoder
    ) -> Method:
        assert isinstance(preprocessor, PrincipalProjection)
        online = make_encoder()
        if isinstance(online, Encoder):
            online.orthogonalise()
        if preprocessor.edge_correlation < MIN_CORRELATION:
            return cls(online, settings.momentum, 2.5 * CONSTANTS.own_weight, target_hops=0)
        # A node's own features weigh the share of their variance that a neighbour's leave open.
        own_weight = CONSTANTS.own_weight * (1 - preprocessor.edge_correlation**2)
        if preprocessor.mean_degree < FEW_NEIGHBOURS:
            return cls(online, settings.momentum, own_weight, target_hops=2)
        # A narrow embedding can't keep their noise apart from what many neighbours tell.
        room = settings.hidden_dim / (COLUMNS_PER_DIRECTION * max(1, preprocessor.out_dim - 1))
        own_weight *= min(1, max(1 / 3, room))
        return cls(online, settings.momentum, own_weight, target_hops=1)

    def __init__(
        self, online: nn.Module, momentum: float, own_weight: float, target_hops: int
    ) -> None:
        super().__init__(online, copy.deepcopy(online), nn.Identity(), momentum)
        self.target_hops = target_hops
        self.register_buffer("own_weight", torch.tensor(own_weight))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        rows: Rows = ALL
        if not isinstance(batch, SampledBatch):
            device = batch.nodes.device
            order = torch.randperm(len(batch.nodes), device=device, generator=generator(device))
            rows = order[:ROWS_PER_STEP]
        target_input = (_nodes_alone, type(batch).encoder_input, type(batch).smoothed_input)
        h_target = self.target(*target_input[self.target_hops](batch), rows)
        h_topology, scattering = self.tcm_scatter(batch, h_target)
        z = unit_rows(h_topology[rows]) + self._own_rows(batch, rows)
        alignment = batch.average(alignment_loss(self.predictor, z, h_target))
        return {"alignment": alignment, "scattering": scattering}

    def embed(self, batch: Batch) -> Tensor:
        h_online = self.online(batch.layers, batch.features)
        return self.after_tcm(batch, ops.tcm(batch.topology, h_online, len(batch.topology)))

    def after_tcm(self, batch: Batch, h_topology: Tensor) -> Tensor:
        own = self._own_rows(batch, ALL)
        # Some columns hold the difference, for a sum alone cancels where neighbours are opposites.
        own[:, 3::4] *= -1
        return unit_rows(h_topology) + own

    def _own_rows(self, batch: Batch, rows: Rows) -> Tensor:
        return self.own_weight * unit_rows(self.online(*_nodes_alone(batch), rows))


def _nodes_alone(batch: Batch) -> EncoderInput:
    """Return the output nodes without any edges."""
    num_outputs = len(batch.nodes)
    no_edges: Neighbourhood = Unlinked.of_size(num_outputs, batch.layers[0].like)
    features = Features(batch.features.tensor[:num_outputs], constant=True)
    return EncoderInput([no_edges] * len(batch.layers), features)
