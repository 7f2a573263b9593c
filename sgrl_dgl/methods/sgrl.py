"""The `paper` recipe: SGRL with the settings of He et al., NeurIPS 2024."""

from collections.abc import Iterable
from typing import ClassVar

from torch import nn

from sgrl_dgl.data.graph_data import GraphSize
from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.nn.alignment import Predictor
from sgrl_dgl.nn.sgrl_model import SGRLModel
from sgrl_dgl.training.method import MakeEncoder, Method
from sgrl_dgl.training.settings import Settings

# The paper's data sets are known by their sizes, however they were loaded.
WIKICS = GraphSize(nodes=11_701, edges=215_603, features=300)
COMPUTERS = GraphSize(nodes=13_752, edges=245_861, features=767)
PHOTO = GraphSize(nodes=7_650, edges=119_081, features=745)
CS = GraphSize(nodes=18_333, edges=81_894, features=6_805)
PHYSICS = GraphSize(nodes=34_493, edges=247_962, features=8_415)


class PaperSGRL(SGRLModel, Method):
    """`SGRLModel` has the networks and the losses. This adds the recipe."""

    DEFAULTS = Settings("paper", epochs=700, online_lr=1e-3, target_lr=1e-3)
    TUNED_DEFAULTS: ClassVar = {
        WIKICS: Settings("paper", epochs=500, online_lr=1e-5, target_lr=1e-5),
        COMPUTERS: Settings("paper", epochs=700, online_lr=1e-4, target_lr=1e-4),
        PHOTO: DEFAULTS,
        CS: DEFAULTS,
        PHYSICS: Settings("paper", epochs=1000, online_lr=1e-4, target_lr=1e-5),
    }
    OWN_SETTINGS = "hops", "target_lr", "momentum", "batch_size", "fanout"
    PRECISIONS: ClassVar[tuple[str, ...]] = *Method.PRECISIONS, "bfloat16"
    ABLATIONS: ClassVar[dict[str, dict[str, float]]] = {
        "tcm": {"hops": 0},
        "ema": {"momentum": 1.0},
        "rsm": {"target_lr": 0.0},
    }

    @classmethod
    def build(
        cls, settings: Settings, preprocessor: Preprocessor, make_encoder: MakeEncoder
    ) -> Method:
        online = make_encoder()
        target = make_encoder()
        predictor = Predictor(settings.hidden_dim, settings.hidden_dim)
        return cls(online, target, predictor, settings.momentum)

    def parameter_groups(self) -> dict[str, Iterable[nn.Parameter]]:
        online = [*self.online.parameters(), *self.predictor.parameters()]
        return {"online": online, "target": self.target.parameters()}
