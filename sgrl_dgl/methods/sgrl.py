"""SGRL: He, Shan, Zhao, Zhang, Wang and Zhang, "Exploitation of a Latent Mechanism in Graph
Contrastive Learning: Representation Scattering", NeurIPS 2024."""

import functools
from collections.abc import Iterable
from typing import Any, ClassVar

from torch import Tensor, nn

from sgrl_dgl import ops
from sgrl_dgl.errors import InputError
from sgrl_dgl.methods.base import Method, NewEncoder
from sgrl_dgl.nn.alignment import Predictor, alignment_loss, ema_update
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.training.settings import Settings

_paper = functools.partial(Settings, "paper")


class SGRLModel(Method):
    """Scattering trains the target encoder; alignment trains the online one and the predictor."""

    DEFAULTS = _paper(epochs=700, online_lr=1e-3, target_lr=1e-3)
    TUNED: ClassVar = {
        (11_701, 215_603, 300): _paper(500, online_lr=1e-5, target_lr=1e-5),  # wikics
        (13_752, 245_861, 767): _paper(700, online_lr=1e-4, target_lr=1e-4),  # computers
        (7_650, 119_081, 745): DEFAULTS,  # photo
        (18_333, 81_894, 6_805): DEFAULTS,  # cs
        (34_493, 247_962, 8_415): _paper(1000, online_lr=1e-4, target_lr=1e-5),  # physics
    }
    READS = "hops", "target_lr", "momentum", "batch_size", "fanout"
    PRECISIONS: ClassVar[tuple[str, ...]] = *Method.PRECISIONS, "bfloat16"
    WITHOUT: ClassVar = {"tcm": {"hops": 0}, "ema": {"momentum": 1.0}, "rsm": {"target_lr": 0.0}}

    @classmethod
    def build(cls, settings: Settings, preprocessor: Any, encoder: NewEncoder) -> Method:
        width = settings.hidden_dim
        return cls(encoder(), encoder(), Predictor(width, width), settings.momentum)

    def __init__(
        self, online: nn.Module, target: nn.Module, predictor: nn.Module, momentum: float = 0.99
    ) -> None:
        super().__init__()
        if {id(p) for p in online.parameters()} & {id(p) for p in target.parameters()}:
            raise InputError("the two encoders share parameters; build a new module for each")
        self.online, self.target, self.predictor = online, target, predictor
        self.momentum = momentum

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        h_target = self.target(*batch.view())
        h_topology, scattering = self.tcm_scatter(batch, h_target)
        alignment = batch.average(alignment_loss(self.predictor, h_topology, h_target))
        return {"alignment": alignment, "scattering": scattering}

    def tcm_scatter(self, batch: Batch, h_target: Tensor) -> tuple[Tensor, Tensor]:
        h_online, hops = self.online(batch.layers, batch.features), len(batch.topology)
        return ops.tcm_scatter(batch.topology, h_online, h_target, hops, average=batch.average)

    def after_step(self) -> None:
        ema_update(self.target, self.online, self.momentum)

    def embed(self, batch: Batch) -> Tensor:
        h = self.before_tcm(batch, self.online(batch.layers, batch.features))
        return self.output(batch, ops.tcm(batch.topology, h, len(batch.topology)))

    def parameter_groups(self) -> dict[str, Iterable[nn.Parameter]]:
        online = [*self.online.parameters(), *self.predictor.parameters()]
        return {"online": online, "target": self.target.parameters()}
