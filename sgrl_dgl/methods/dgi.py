"""DGI: Veličković, Fedus, Hamilton, Liò, Bengio and Hjelm, "Deep Graph Infomax", ICLR 2019."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sgrl_dgl.methods.base import Method, NewEncoder
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.draws import glorot
from sgrl_dgl.training.settings import Settings


class DGI(Method):
    """Tells real nodes from corrupted ones by σ(hᵀ W s), where s = σ(mean h) sums the graph up."""

    DEFAULTS = Settings("paper", epochs=300, online_lr=1e-3, target_lr=0.0, hidden_dim=256, hops=0)

    @classmethod
    def build(cls, settings: Settings, preprocessor: Any, encoder: NewEncoder) -> Method:
        return cls(encoder(), settings.hidden_dim)

    def __init__(self, online: nn.Module, width: int) -> None:
        super().__init__()
        self.online, self.discriminator = online, glorot(width, width)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        real, corrupted = self.embed(batch), self.online(*batch.shuffled())
        direction = self.discriminator @ torch.sigmoid(real.mean(0))
        likelihood = F.logsigmoid(real @ direction) + F.logsigmoid(-(corrupted @ direction))
        return {"discrimination": -likelihood.mean() / 2}
