"""The `fast` recipe of format 1, for its stored models and checkpoints. It must never change."""

import copy
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sgrl_dgl.features.principal import Principal, count_columns, fit_principal
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.methods.base import Method, NewEncoder
from sgrl_dgl.methods.sgrl import SGRLModel
from sgrl_dgl.nn.alignment import Predictor, alignment_loss
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.encoders import Encoder
from sgrl_dgl.nn.features import ALL, Rows
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops.dense import unit_rows
from sgrl_dgl.training.settings import Settings

ROWS_PER_STEP = 1024
DISAGREEMENT, FEW_NEIGHBOURS, COLUMNS_PER_DIRECTION = -1e-3, 16, 6


@dataclass(frozen=True)
class BlendParts:
    rank: int = 128
    taper: float = 0.1
    idf: bool = True
    own_weight: float = 0.8
    wider_target: bool = True
    predictor: bool = False
    lr_decay: float = 0.94  # For each epoch.


class BlendModel(SGRLModel):
    """Blends unit(Â^k H + H) with unit(f_θ of the node alone), which weighs `own_weight`.

    `target_reach` is how far the target looks: 0 for the node alone, 1 as in the paper, and 2 for
    one hop more.
    """

    DEFAULTS = Settings("fast", 50, 6e-3, 6e-3, hidden_dim=768, momentum=0.98, parts=BlendParts())
    TUNED: ClassVar = {}
    HEADS = 0
    PRECISIONS = Method.PRECISIONS

    own_weight: Tensor

    @staticmethod
    def preprocessing(
        settings: Settings, x: FeatureMatrix, graph: Neighbourhood, rows: np.ndarray | None
    ) -> Principal:
        parts = settings.parts
        return fit_principal(x, graph, parts.rank, parts.taper, parts.idf, settings.seed, rows)

    @staticmethod
    def dense_columns(x: FeatureMatrix) -> int:
        return int(np.sum(~count_columns(x)[0]))

    @staticmethod
    def projection(settings: Settings) -> int:
        return settings.parts.rank

    @classmethod
    def build(cls, settings: Settings, preprocessor: Principal, encoder: NewEncoder) -> Method:
        width, parts, online = settings.hidden_dim, settings.parts, encoder()
        if isinstance(online, Encoder):
            online.orthogonalise()
        predictor = Predictor(width, width) if parts.predictor else nn.Identity()
        if preprocessor.agreement < DISAGREEMENT:  # Don't draw a node toward neighbours unlike it.
            own_weight, reach = 2.5 * parts.own_weight, 0
        else:  # Its own features weigh the share of their variance that a neighbour's leave open.
            own_weight = parts.own_weight * (1 - preprocessor.agreement**2)
            if preprocessor.degree >= FEW_NEIGHBOURS:
                # A narrow embedding can't keep their noise apart from what many neighbours tell.
                room = width / (COLUMNS_PER_DIRECTION * max(1, preprocessor.out_dim - 1))
                own_weight *= min(1, max(1 / 3, room))
            reach = 2 if parts.wider_target and preprocessor.degree < FEW_NEIGHBOURS else 1
        return cls(online, copy.deepcopy(online), predictor, settings.momentum, own_weight, reach)

    @staticmethod
    def depth(settings: Settings) -> int:
        return settings.layers + max(settings.hops, 1)  # The target may take a hop of its own.

    @staticmethod
    def steps_per_epoch(settings: Settings, nodes: int) -> int:
        return 1  # On a sample of the nodes.

    @staticmethod
    def decay(settings: Settings, epoch: int) -> float:
        return settings.parts.lr_decay**epoch

    def __init__(
        self,
        online: nn.Module,
        target: nn.Module,
        predictor: nn.Module,
        momentum: float,
        own_weight: float,
        target_reach: int,
    ) -> None:
        super().__init__(online, target, predictor, momentum)
        self.target_reach = target_reach
        self.register_buffer("own_weight", torch.tensor(own_weight))  # Stored with the weights.

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        rows = batch.some_outputs(ROWS_PER_STEP)
        h_target = self.target(*batch.view(self.target_reach), rows)
        h_topology, scattering = self.tcm_scatter(batch, h_target)
        z = unit_rows(h_topology[rows]) + self._own(batch, rows)
        alignment = batch.average(alignment_loss(self.predictor, z, h_target))
        return {"alignment": alignment, "scattering": scattering}

    def output(self, batch: Batch, h_topology: Tensor) -> Tensor:
        own = self._own(batch, ALL)
        # Some columns hold the difference, for a sum alone cancels where neighbours are opposites.
        own[:, 3::4] *= -1
        return unit_rows(h_topology) + own

    def _own(self, batch: Batch, rows: Rows) -> Tensor:
        return self.own_weight * unit_rows(self.online(*batch.view(0), rows))
