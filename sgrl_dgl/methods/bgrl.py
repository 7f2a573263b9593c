"""BGRL: Thakoor, Tallec, Azar, Azabou, Dyer, Munos, Veličković and Valko, "Large-Scale
Representation Learning on Graphs via Bootstrapping", ICLR 2022."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from sgrl_dgl.errors import InputError
from sgrl_dgl.methods.base import Method, NewEncoder
from sgrl_dgl.nn.alignment import Predictor, alignment_loss, ema_update
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.training.settings import OWN_ENCODER, Settings


class BGRL(Method):
    """Each view predicts the other's embedding by the target, an average of the online encoder."""

    DEFAULTS = Settings(
        "paper", epochs=200, online_lr=1e-3, target_lr=0.0, hidden_dim=256, hops=0, layers=2,
        drop_edges=(0.4, 0.1), drop_features=(0.1, 0.2),
    )  # fmt: skip
    READS = "drop_edges", "drop_features", "momentum"
    WITHOUT: ClassVar = {"batch-norm": {}}
    VIEWS = 2

    @classmethod
    def build(cls, settings: Settings, preprocessor: Any, encoder: NewEncoder) -> Method:
        if settings.without and settings.encoder == OWN_ENCODER:
            raise InputError("batch-norm is part of the built-in encoders; your own sets its own")
        online = encoder(batch_norm=not settings.without)
        return cls(online, settings.hidden_dim, settings.drops, settings.momentum)

    def __init__(self, online: nn.Module, width: int, drops: Sequence, momentum: float) -> None:
        super().__init__()
        self.online, self.target = online, copy.deepcopy(online).requires_grad_(False)
        self.predictor = Predictor(width, 2 * width)
        self.drops, self.momentum = drops, momentum

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        views = [batch.thinned(*rates) for rates in self.drops]
        h_online = torch.cat([self.online(*view) for view in views])
        h_target = torch.cat([self.target(*view) for view in reversed(views)])
        return {"alignment": alignment_loss(self.predictor, h_online, h_target)}

    def after_step(self) -> None:
        ema_update(self.target, self.online, self.momentum)
