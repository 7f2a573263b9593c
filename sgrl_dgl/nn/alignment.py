"""What ties the online encoder to the target: the predictor, its loss, and the moving average."""

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from sgrl_dgl.nn.seeding import Linear
from sgrl_dgl.ops import dense
from sgrl_dgl.ops.autograd_context import AutogradContext
from sgrl_dgl.ops.torch_kernels import compute_dtype


@torch.no_grad()
def ema_update(target: nn.Module, online: nn.Module, momentum: float) -> None:
    """Move the target's parameters toward the online module's, in place: φ ← τ φ + (1 - τ) θ.

    Call it after each step of the optimiser, to keep an exponential moving average (EMA).

    Parameters
    ----------
    target : torch.nn.Module
        The module whose parameters φ are updated. Its buffers are left alone.
    online : torch.nn.Module
        A module with parameters θ of the same shapes, in the same order. It is not changed.
    momentum : float
        τ, from 0, which copies the online parameters, to 1, which keeps the target's.

    Examples
    --------
    >>> import torch
    >>> from sgrl_dgl.nn import ema_update
    >>> target, online = torch.nn.PReLU(init=0.0), torch.nn.PReLU(init=1.0)
    >>> ema_update(target, online, momentum=0.75)
    >>> target.weight.item()
    0.25
    """
    pairs = zip(target.parameters(), online.parameters(), strict=True)
    for target_parameter, online_parameter in pairs:
        target_parameter.lerp_(online_parameter, 1 - momentum)


class Predictor(nn.Module):
    """The predictor q, which maps the online encoder's rows to the target's: Linear, PReLU, Linear.

    It takes a tensor of shape [nodes, dim], treats each row alone, and returns the same shape. It
    has first derivatives only.

    Parameters
    ----------
    dim : int
        The width of the input and of the output.
    hidden_dim : int
        The width between the two linear layers.

    Examples
    --------
    >>> import torch
    >>> from sgrl_dgl.nn import Predictor
    >>> predictor = Predictor(dim=8, hidden_dim=32)
    >>> predictor(torch.randn(5, 8)).shape
    torch.Size([5, 8])
    """

    def __init__(self, dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.first = Linear(dim, hidden_dim)
        self.slope = nn.Parameter(torch.tensor([0.25]))
        self.second = Linear(hidden_dim, dim)

    def forward(self, h: Tensor) -> Tensor:
        """Return q(h), of shape [nodes, dim]."""
        h = dense.linear(h, self.first.weight)  # Its bias is fused with the activation.
        h = dense.bias_prelu(h, self.first.bias, self.slope)
        return dense.linear(h, self.second.weight, self.second.bias)


def alignment_loss(predictor: nn.Module, h: Tensor, target: Tensor) -> Tensor:
    """Return the negated mean cosine between the predictions and their targets.

    That is -mean cos(q(h_i), stop_grad(target_i)). It has first derivatives only.

    Parameters
    ----------
    predictor : torch.nn.Module
        The predictor q, such as a `Predictor`. A large `h` passes through it in chunks of rows,
        so it must treat each row alone, which batch normalisation does not.
    h : torch.Tensor of shape [nodes, width]
        The online encoder's output.
    target : torch.Tensor of shape [nodes, width]
        The target encoder's output. It gets no gradient.

    Returns
    -------
    torch.Tensor
        A scalar from -1, when every prediction points along its target, to 1. Its gradient
        reaches `h` and the predictor's parameters.

    Examples
    --------
    The first row points along its target, and the second is at right angles to its own:

    >>> import torch
    >>> from sgrl_dgl.nn import alignment_loss
    >>> h = torch.tensor([[1.0, 0.0], [0.0, 1.0]])
    >>> target = torch.tensor([[2.0, 0.0], [2.0, 0.0]])
    >>> alignment_loss(torch.nn.Identity(), h, target)
    tensor(-0.5000)
    """
    if not torch.is_grad_enabled() or len(dense.row_chunks(h, h.shape[1])) == 1:
        return -dense.cosine_sum(predictor(h), target) / len(h)
    trainable = [parameter for parameter in predictor.parameters() if parameter.requires_grad]
    return _AlignmentInChunks.apply(predictor, h, target.detach(), *trainable)


class _AlignmentInChunks(torch.autograd.Function):
    """Runs each chunk of rows forward and backward at once, so q's activations are never N×d.

    The backward pass then only scales the gradients that the forward pass has kept.
    """

    @staticmethod
    def forward(
        ctx: AutogradContext, predictor: nn.Module, h: Tensor, target: Tensor, *parameters: Tensor
    ) -> Tensor:
        loss = h.new_zeros((), dtype=compute_dtype(h.dtype))
        grad_h = dense.empty(h, *h.shape)
        parameter_grads = [torch.zeros_like(parameter) for parameter in parameters]
        for rows in dense.row_chunks(h, h.shape[1]):
            chunk = h[rows].detach().requires_grad_()
            with torch.enable_grad():
                prediction = predictor(chunk)
            chunk_loss, grad_prediction = dense.cosine_sum_and_gradient(
                prediction, target[rows], factor=-1 / len(h)
            )
            grad_h[rows], *chunk_parameter_grads = torch.autograd.grad(
                prediction, [chunk, *parameters], grad_prediction
            )
            for total, grad in zip(parameter_grads, chunk_parameter_grads, strict=True):
                total += grad
            loss += chunk_loss
        ctx.save_for_backward(grad_h, *parameter_grads)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: AutogradContext, grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        grad_h, *parameter_grads = ctx.saved_tensors
        # A factor of 1 needs no pass over N×d, but reading the factor would wait for a GPU.
        if grad_loss.device.type != "cpu" or grad_loss != 1:
            grad_h = grad_h * grad_loss
        parameter_grads = [grad * grad_loss for grad in parameter_grads]
        return None, grad_h, None, *parameter_grads
