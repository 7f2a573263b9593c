"""What ties the two encoders: the predictor q, the alignment loss, and the moving average."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from sgrl_dgl.nn.draws import Linear
from sgrl_dgl.ops import dense
from sgrl_dgl.ops.torch_kernels import wide


@torch.no_grad()
def ema_update(target: nn.Module, online: nn.Module, momentum: float) -> None:
    """φ ← τ φ + (1 - τ) θ"""
    for phi, theta in zip(target.parameters(), online.parameters(), strict=True):
        phi.lerp_(theta, 1 - momentum)


class Predictor(nn.Module):
    """Linear, PReLU, Linear."""

    def __init__(self, dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.first = Linear(dim, hidden_dim)
        self.slope = nn.Parameter(torch.tensor([0.25]))
        self.second = Linear(hidden_dim, dim)

    def forward(self, h: Tensor) -> Tensor:
        h = dense.bias_prelu(dense.linear(h, self.first.weight), self.first.bias, self.slope)
        return dense.linear(h, self.second.weight, self.second.bias)


def alignment_loss(predictor: nn.Module, h: Tensor, target: Tensor) -> Tensor:
    """-mean cos(q(h_i), stop_grad(target_i)), for a predictor that treats each row alone."""
    if not torch.is_grad_enabled() or len(dense.row_chunks(h, h.shape[1])) == 1:
        return -dense.cosine_sum(predictor(h), target) / len(h)
    trained = [parameter for parameter in predictor.parameters() if parameter.requires_grad]
    return _AlignmentInChunks.apply(predictor, h, target.detach(), *trained)


class _AlignmentInChunks(torch.autograd.Function):
    """Runs each chunk of rows forward and backward at once, so q's activations are never N×d."""

    @staticmethod
    def forward(
        ctx: Any, predictor: nn.Module, h: Tensor, target: Tensor, *parameters: Tensor
    ) -> Tensor:
        loss = h.new_zeros((), dtype=wide(h.dtype))
        grad_h = dense.empty(h, *h.shape)
        grads = [torch.zeros_like(parameter) for parameter in parameters]
        for rows in dense.row_chunks(h, h.shape[1]):
            chunk = h[rows].detach().requires_grad_()
            with torch.enable_grad():
                z = predictor(chunk)
            part, grad_z = dense.cosine_sum_and_gradient(z, target[rows], -1 / len(h))
            grad_h[rows], *parts = torch.autograd.grad(z, [chunk, *parameters], grad_z)
            for total, grad in zip(grads, parts, strict=True):
                total += grad
            loss += part
        ctx.save_for_backward(grad_h, *grads)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple:
        grad_h, *grads = ctx.saved_tensors
        if scale.device.type != "cpu" or scale != 1:  # Reading it would wait for a GPU.
            grad_h = grad_h * scale
        return None, grad_h, None, *(grad * scale for grad in grads)
