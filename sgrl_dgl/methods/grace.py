"""GRACE: Zhu, Xu, Yu, Liu, Wu and Wang, "Deep Graph Contrastive Representation Learning", 2020."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx, once_differentiable

from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.seeding import Linear
from sgrl_dgl.ops import dense
from sgrl_dgl.training.method import MakeEncoder, Method
from sgrl_dgl.training.settings import Settings

PROJECTION_WIDTH = 64


class GRACE(Method):
    """InfoNCE on two augmented graphs: a node's two embeddings attract, and all others repel."""

    DEFAULTS = Settings(
        "paper",
        epochs=100,
        online_lr=2e-3,
        target_lr=0.0,
        hidden_dim=256,
        hops=0,
        layers=2,
        drop_edges=(0.3, 0.5),
        drop_features=(0.1, 0.1),
        temperature=0.3,
    )
    OWN_SETTINGS = "drop_edges", "drop_features", "temperature"
    GRAPHS_PER_STEP = 2

    @classmethod
    def build(
        cls, settings: Settings, preprocessor: Preprocessor, make_encoder: MakeEncoder
    ) -> Method:
        assert settings.temperature is not None
        return cls(make_encoder(), settings.hidden_dim, settings.drop_rates, settings.temperature)

    def __init__(
        self,
        online: nn.Module,
        width: int,
        drop_rates: Sequence[tuple[float, float]],
        temperature: float,
    ) -> None:
        super().__init__()
        self.online = online
        self.drop_rates = drop_rates
        self.temperature = temperature
        # No biases: they would outweigh the first, tiny embeddings, and make all rows alike.
        self.projector = nn.Sequential(
            Linear(width, width, bias=False), nn.ELU(), Linear(width, PROJECTION_WIDTH, bias=False)
        )

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        u = self.project_both(batch)
        first, second = u.chunk(2)
        return {
            "positive": -(first * second).sum(1).mean() / self.temperature,
            "negative": negative_term(u, self.temperature),
        }

    def project_both(self, batch: Batch) -> Tensor:
        """Return unit rows, [2N, PROJECTION_WIDTH]: for each augmented graph in turn."""
        h = torch.cat([self.online(*batch.augmented_input(*rates)) for rates in self.drop_rates])
        return dense.unit_rows(self.projector(h))


def negative_term(u: Tensor, temperature: float) -> Tensor:
    """Return mean_i log Σ_{j≠i} exp(u_i·u_j / t). It goes by chunks of rows, so never holds N×N."""
    return _NegativeTerm.apply(u, temperature)


class _NegativeTerm(torch.autograd.Function):
    """Takes each chunk's gradient in the forward pass, while its softmax is at hand."""

    @staticmethod
    def forward(ctx: FunctionCtx, u: Tensor, temperature: float) -> Tensor:
        total = u.new_zeros(())
        grad = torch.zeros_like(u)
        u_transposed = u.T.contiguous()
        for rows, logits in _chunks_of_logits(u, temperature):
            largest = logits.amax(1, keepdim=True)
            exponentials = logits.sub_(largest).exp_()
            sums = exponentials.sum(1, keepdim=True)
            total += (sums.log() + largest).sum()
            grad[rows] += dense.linear(exponentials, u_transposed) / sums  # Through u_i.
            grad += dense.linear((u[rows] / sums).T, exponentials.T).T  # Through u_j.
        ctx.save_for_backward(grad / (temperature * len(u)))
        return total / len(u)

    @staticmethod
    @once_differentiable
    def backward(ctx: FunctionCtx, grad_output: Tensor) -> tuple[Tensor, None]:
        (grad,) = ctx.saved_tensors  # type: ignore[attr-defined]
        return grad * grad_output, None


def _chunks_of_logits(u: Tensor, temperature: float) -> Iterator[tuple[slice, Tensor]]:
    """Yield ranges of rows, with their u_i·u_j / t for every j. The entry j = i is -inf."""
    for rows in dense.row_chunks(u, len(u)):
        logits = dense.linear(u[rows] / temperature, u)
        logits.diagonal(rows.start).fill_(-torch.inf)
        yield rows, logits
