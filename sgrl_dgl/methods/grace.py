"""GRACE: Zhu, Xu, Yu, Liu, Wu and Wang, "Deep Graph Contrastive Representation Learning", 2020."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from sgrl_dgl.methods.base import Method, NewEncoder
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.draws import Linear
from sgrl_dgl.ops import dense
from sgrl_dgl.training.settings import Settings

PROJECTION = 64


class GRACE(Method):
    """InfoNCE: a node's two views attract, and all other nodes of both views repel."""

    DEFAULTS = Settings(
        "paper", epochs=100, online_lr=2e-3, target_lr=0.0, hidden_dim=256, hops=0, layers=2,
        drop_edges=(0.3, 0.5), drop_features=(0.1, 0.1), temperature=0.3,
    )  # fmt: skip
    READS = "drop_edges", "drop_features", "temperature"
    VIEWS = 2

    @classmethod
    def build(cls, settings: Settings, preprocessor: Any, encoder: NewEncoder) -> Method:
        assert settings.temperature is not None
        return cls(encoder(), settings.hidden_dim, settings.drops, settings.temperature)

    def __init__(self, online: nn.Module, width: int, drops: Sequence, temperature: float) -> None:
        super().__init__()
        self.online, self.drops, self.temperature = online, drops, temperature
        # No biases: they would outweigh the first, tiny embeddings, and make all rows alike.
        self.projector = nn.Sequential(
            Linear(width, width, bias=False), nn.ELU(), Linear(width, PROJECTION, bias=False)
        )

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        u = self.projected_views(batch)
        first, second = u.chunk(2)
        return {
            "positive": -(first * second).sum(1).mean() / self.temperature,
            "negative": negative_term(u, self.temperature),
        }

    def projected_views(self, batch: Batch) -> Tensor:
        """Unit rows, [2N, PROJECTION]: the first view's, then the second's."""
        h = torch.cat([self.online(*batch.thinned(*rates)) for rates in self.drops])
        return dense.unit_rows(self.projector(h))


def negative_term(u: Tensor, temperature: float) -> Tensor:
    """mean_i log Σ_{j≠i} exp(u_i·u_j / t), in chunks of rows, so never N×N."""
    return _NegativeTerm.apply(u, temperature)


class _NegativeTerm(torch.autograd.Function):
    """Takes each chunk's gradient while its softmax is at hand."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, temperature: float) -> Tensor:
        total, columns = u.new_zeros(()), u.T.contiguous()
        grad = torch.zeros_like(u)
        for rows, logits in _logits(u, temperature):
            largest = logits.amax(1, keepdim=True)
            weights = logits.sub_(largest).exp_()
            sums = weights.sum(1, keepdim=True)
            total += (sums.log() + largest).sum()
            grad[rows] += dense.linear(weights, columns) / sums
            grad += dense.linear((u[rows] / sums).T, weights.T).T
        ctx.save_for_backward(grad / (temperature * len(u)))
        return total / len(u)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple:
        return ctx.saved_tensors[0] * scale, None


def _logits(u: Tensor, temperature: float) -> Iterator[tuple[slice, Tensor]]:
    for rows in dense.row_chunks(u, len(u)):
        logits = dense.linear(u[rows] / temperature, u)
        logits.diagonal(rows.start).fill_(-torch.inf)
        yield rows, logits
