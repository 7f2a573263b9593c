"""DGI: Veličković, Fedus, Hamilton, Liò, Bengio and Hjelm, "Deep Graph Infomax", ICLR 2019."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.seeding import glorot
from sgrl_dgl.training.method import MakeEncoder, Method
from sgrl_dgl.training.settings import Settings


class DGI(Method):
    """Tells real nodes from corrupted ones by σ(hᵀ W s), where s = σ(mean h) sums the graph up."""

    DEFAULTS = Settings("paper", epochs=300, online_lr=1e-3, target_lr=0.0, hidden_dim=256, hops=0)

    @classmethod
    def build(
        cls, settings: Settings, preprocessor: Preprocessor, make_encoder: MakeEncoder
    ) -> Method:
        return cls(make_encoder(), settings.hidden_dim)

    def __init__(self, online: nn.Module, width: int) -> None:
        super().__init__()
        self.online = online
        self.discriminator = glorot(width, width)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        real = self.embed(batch)
        corrupted = self.online(*batch.shuffled_input())
        direction = self.discriminator @ torch.sigmoid(real.mean(0))  # W s
        likelihood = F.logsigmoid(real @ direction) + F.logsigmoid(-(corrupted @ direction))
        return {"discrimination": -likelihood.mean() / 2}
