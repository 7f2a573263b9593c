"""The ops with their gradients, and as torch's compiler knows them, `torch.ops.sgrl.*`.

`plans` holds eight tensors for each hop, first hop first: its plan's, then its transpose's.
The "unit sums" of h are the float64 vector [Σ u_i, Σ |u_i|²]. The loss is computed from them
outside the op, so that ranks can add theirs up in between. One kernel, `sweep`, serves both
`propagate` and `tcm_scatter`, and is named for what they share: a pass over the plan's rows.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sgrl_dgl.ops import plain
from sgrl_dgl.ops.backend import kernels
from sgrl_dgl.ops.torch_kernels import wide


class _Op:
    """Calls a kernel by the cheapest route that is right.

    A registered op costs several times what a small product does, so it serves only where the call
    is being traced. torch gives such ops no forward derivative, so `torch.func` gets plain torch.
    """

    def __init__(self, kernel: Callable) -> None:
        self.kernel, self.plain = kernel, getattr(plain, kernel.__name__)
        self.traced = torch.library.custom_op(f"sgrl::{kernel.__name__}", kernel, mutates_args=())
        self.recorded: Callable = self.plain

    def differentiate(self, save: Callable, backward: Callable) -> None:
        def forward(ctx: Any, *inputs: Any) -> Any:
            save(ctx, inputs, output := self.kernel(*inputs))
            return output

        def backward_without_lists(ctx: Any, *grads: Any) -> tuple:
            return tuple(g if isinstance(g, Tensor) else None for g in backward(ctx, *grads))

        self.traced.register_autograd(backward, setup_context=save)
        methods = {
            "forward": staticmethod(forward),
            "backward": staticmethod(backward_without_lists),
        }
        self.recorded = type(self.kernel.__name__, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]

    def __call__(self, h: Tensor, *more: Any) -> Any:
        if torch.compiler.is_compiling() or type(h) not in _ORDINARY or h.is_meta:
            return self.traced(h, *more)
        if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            return self.plain(h, *more)
        if torch.is_grad_enabled():
            for each in h, *more:
                if getattr(each, "requires_grad", False):
                    return self.recorded(h, *more)
        return self.kernel(h, *more)


_ORDINARY = Tensor, torch.nn.Parameter


def _hops(plans: list[Tensor]) -> list[list[Tensor]]:
    return [plans[i : i + 8] for i in range(0, len(plans), 8)]


def _transposed(plans: list[Tensor]) -> list[Tensor]:
    return [tensor for hop in reversed(_hops(plans)) for tensor in hop[4:] + hop[:4]]


def _sweeps(
    h: Tensor, plans: list[Tensor], residual: bool, target: Tensor | None, measure: bool
) -> tuple[Tensor, Tensor]:
    """Hops in a row with one plan go to the kernel together."""
    sweep, x = kernels(h.device).sweep, (h := h.contiguous())
    last, hops = len(plans) - 8, 1
    for i in range(0, last, 8):
        if plans[i] is plans[i + 8]:
            hops += 1
        else:
            x = sweep(*plans[i : i + 4], plans[i + 7].numel(), hops, x, None, None, False)[0]
            hops = 1
    start = h if residual else None
    return sweep(*plans[last : last + 4], plans[-1].numel(), hops, x, start, target, measure)


@_Op
def propagate(h: Tensor, plans: list[Tensor], residual: bool) -> Tensor:
    return _sweeps(h, plans, residual, None, False)[0]


@_Op
def tcm_scatter(h: Tensor, target: Tensor | None, plans: list[Tensor]) -> tuple[Tensor, Tensor]:
    return _sweeps(h, plans, True, None if target is None else target.contiguous(), True)


@_Op
def unit_sums(h: Tensor) -> Tensor:
    return kernels(h.device).unit_sums(h.contiguous())


@_Op
def unit_sums_backward(h: Tensor, grad_sums: Tensor, add: Tensor | None) -> Tensor:
    # |u_i|² is constant wherever a row has a gradient, so the last entry plays no part.
    g = grad_sums[:-1].to(wide(h.dtype)).contiguous()
    add = None if add is None else add.contiguous()
    return kernels(h.device).unit_sums_backward(h.contiguous(), g, add)


@propagate.traced.register_fake
def _fake_product(h: Tensor, plans: list[Tensor], residual: bool) -> Tensor:
    return h.new_empty(_hops(plans)[-1][3].shape[0], h.shape[1])


@unit_sums.traced.register_fake
def _fake_sums(h: Tensor) -> Tensor:
    return h.new_empty(h.shape[1] + 1, dtype=torch.float64)


@tcm_scatter.traced.register_fake
def _fake_both(h: Tensor, target: Tensor | None, plans: list[Tensor]) -> tuple[Tensor, Tensor]:
    return _fake_product(h, plans, True), _fake_sums(h)


@unit_sums_backward.traced.register_fake
def _fake_gradient(h: Tensor, grad_sums: Tensor, add: Tensor | None) -> Tensor:
    return h.new_empty(h.shape)


def _save_propagate(ctx: Any, inputs: tuple, output: Tensor) -> None:
    _, ctx.plans, ctx.residual = inputs


def _propagate_backward(ctx: Any, grad: Tensor) -> tuple:
    plans = ctx.plans
    return propagate(grad, _transposed(plans), ctx.residual), [None] * len(plans), None


def _save_tcm_scatter(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    _, target, ctx.plans = inputs
    ctx.has_target = target is not None
    ctx.save_for_backward(target if ctx.has_target else output[0])
    ctx.set_materialize_grads(False)  # An unused output then costs nothing.


def _tcm_scatter_backward(ctx: Any, grad: Tensor | None, grad_sums: Tensor | None) -> tuple:
    (measured,), plans = ctx.saved_tensors, ctx.plans
    grad_h = grad_target = None
    if grad_sums is not None and not ctx.has_target:
        grad = unit_sums_backward(measured, grad_sums, grad)
    if grad is not None and ctx.needs_input_grad[0]:
        grad_h = propagate(grad, _transposed(plans), True)
    if grad_sums is not None and ctx.has_target and ctx.needs_input_grad[1]:
        grad_target = unit_sums_backward(measured, grad_sums, None)
    return grad_h, grad_target, [None] * len(plans)


def _save_unit_sums(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _unit_sums_backward(ctx: Any, grad_sums: Tensor) -> tuple:
    return (unit_sums_backward(ctx.saved_tensors[0], grad_sums, None),)


propagate.differentiate(_save_propagate, _propagate_backward)
tcm_scatter.differentiate(_save_tcm_scatter, _tcm_scatter_backward)
unit_sums.differentiate(_save_unit_sums, _unit_sums_backward)
