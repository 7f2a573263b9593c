"""The part that a node plays, wherever it lies: its degree, its direction, and its neighbours'."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.shares import own, share_of

DIRECTION = 2.0  # The range of the inward share's column. That of each degree bin is 1.


@dataclass(frozen=True, eq=False)
class Role:
    knots: np.ndarray  # [bins + 1]: quantiles of the logarithm of the degree.
    direction: float  # The weight of the inward share, or 0 if the edges had no direction.
    centre: np.ndarray  # [width]: a node's bins and inward share, then their means around it.

    @classmethod
    def fit(cls, inputs: Inputs, graph: Neighbourhood, width: int) -> "Role":
        knots = np.quantile(np.log1p(graph.degrees), np.linspace(0, 1, max(2, -(-width // 2))))
        uncentred = cls(knots, DIRECTION * _is_directed(inputs.flow), np.zeros(width, np.float32))
        sums = graph.share.ranks.total(uncentred.view(inputs, graph).numpy().sum(0, float))
        return cls(knots, uncentred.direction, sums / len(graph.degrees))

    def view(self, inputs: Inputs, graph: Neighbourhood) -> Tensor:
        """Each bin rises from 0 to 1 between two knots, or steps up if they are equal."""
        degrees = graph.degrees[graph.share.mine]
        bins, logs = np.zeros((len(degrees), len(self.knots)), np.float32), np.log1p(degrees)
        for i, (low, high) in enumerate(zip(self.knots, self.knots[1:], strict=False)):
            bins[:, i] = ((logs - low) / max(high - low, 1e-3)).clip(0, 1)
        if self.direction and inputs.flow is None:
            said = "the model was fitted on edges with a direction, but these have none"
            warnings.warn(f"{said}; pass them as they were passed then", stacklevel=2)
        elif self.direction and inputs.flow is not None:
            inward, outward = own(inputs.flow).T
            bins[:, -1] = self.direction * (inward - outward) / (2 * (inward + outward).clip(1))
        h, root = torch.from_numpy(bins), torch.from_numpy(degrees + 1).float()[:, None] ** 0.5
        around = graph.smoothed(h * root).div_(root)  # D⁻¹ (A + I) h
        return torch.cat([h, around], 1)[:, : len(self.centre)] - torch.tensor(self.centre).float()


def _is_directed(flow: np.ndarray | None) -> bool:
    """Whether nodes lean in or out far more than if each edge's direction were a coin's toss."""
    if flow is None:
        return False
    inward, outward = own(flow)[own(flow).sum(axis=1) > 1].T.astype(np.float64)
    excess = (inward - outward) ** 2 / (inward + outward) - 1  # A coin's has mean 0, variance < 2.
    total, count = share_of(flow).ranks.total([excess.sum(), len(excess)])
    return bool(total > 5 * (2 * count) ** 0.5)
