"""Gives the ops their gradients, and registers them with torch's compiler as `torch.ops.sgrl.*`.

`plans` is the flat list of tensors that `plan.split_hops` takes apart.

The "unit sums" of h are the float64 vector [Σ u_i, Σ |u_i|²], with u_i = h_i / max(|h_i|, ε). The
loss is computed from them outside the op, so that ranks can add theirs up in between.

One kernel, `sweep`, serves both `propagate` and `tcm_scatter`. It is named for what they share: a
pass over the plan's rows.
"""

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sgrl_dgl.ops import plain
from sgrl_dgl.ops.autograd_context import AutogradContext
from sgrl_dgl.ops.backend import kernels
from sgrl_dgl.ops.plan import TENSORS_PER_HOP, TENSORS_PER_PLAN, split_hops
from sgrl_dgl.ops.torch_kernels import compute_dtype

Output = TypeVar("Output")

# Any other subclass, such as a fake tensor, means that the call is being traced.
_EAGER_TENSOR_TYPES = (Tensor, torch.nn.Parameter)


class _Op(Generic[Output]):
    """Wraps a function that calls a kernel, and runs it by the cheapest route that is right.

    - `traced` is the registered op. It costs several times what a small product does, so it serves
      only where the call is being traced.
    - `plain` is the function of the same name in `plain.py`. It serves `torch.func` and forward
      mode, since torch gives a registered op no forward derivative.
    - `recorded` is an autograd function, for an ordinary call that needs a gradient. An op with no
      registered gradient uses `plain` here.
    - `kernel` is the wrapped function itself, for an ordinary call that needs none.
    """

    def __init__(self, kernel: Callable[..., Output]) -> None:
        self.kernel = kernel
        self.traced = torch.library.custom_op(f"sgrl::{kernel.__name__}", kernel, mutates_args=())
        self.plain: Callable[..., Output] = getattr(plain, kernel.__name__)
        self.recorded = self.plain

    def register_gradient(
        self, setup_context: Callable[..., None], backward: Callable[..., tuple[object, ...]]
    ) -> None:
        """Give both `traced` and `recorded` a gradient, in the form of `register_autograd`."""
        self.traced.register_autograd(backward, setup_context=setup_context)

        def forward(ctx: AutogradContext, *inputs: object) -> Output:
            output = self.kernel(*inputs)
            setup_context(ctx, inputs, output)
            return output

        def backward_without_lists(
            ctx: AutogradContext, *grad_outputs: Tensor | None
        ) -> tuple[Tensor | None, ...]:
            # For `plans`, a registered op returns a list of None, and an autograd function None.
            grads = backward(ctx, *grad_outputs)
            return tuple(grad if isinstance(grad, Tensor) else None for grad in grads)

        # Made with `type`, so that profiles and `grad_fn` show the op's own name.
        methods = {
            "forward": staticmethod(forward),
            "backward": staticmethod(backward_without_lists),
        }
        function = type(self.kernel.__name__, (torch.autograd.Function,), methods)
        self.recorded = function.apply  # type: ignore[attr-defined]

    def __call__(self, h: Tensor, *args: object) -> Output:
        if torch.compiler.is_compiling() or type(h) not in _EAGER_TENSOR_TYPES or h.is_meta:
            return self.traced(h, *args)
        if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            return self.plain(h, *args)
        if torch.is_grad_enabled():
            for argument in (h, *args):
                if getattr(argument, "requires_grad", False):
                    return self.recorded(h, *args)
        return self.kernel(h, *args)


def _transpose_hops(plans: list[Tensor]) -> list[Tensor]:
    """Return the plans of the backward pass: each hop transposed, and the last hop first."""
    transposed_plans = []
    for plan, transposed_plan in reversed(split_hops(plans)):
        transposed_plans += transposed_plan + plan
    return transposed_plans


def _sweep_hops(
    h: Tensor, plans: list[Tensor], residual: bool, target: Tensor | None, with_sums: bool
) -> tuple[Tensor, Tensor]:
    """Run every hop, and return the product and, if `with_sums`, the unit sums.

    Consecutive hops with the same plan go to the kernel in one call. Only the last call adds the
    residual and computes the sums.
    """
    sweep = kernels(h.device).sweep
    h = h.contiguous()

    # This indexes the flat list, since `split_hops` would add microseconds to every small product.
    # A hop's last tensor is its transpose's `order`, which has an entry for each column.
    x = h
    repeats = 1
    last_start = len(plans) - TENSORS_PER_HOP
    for start in range(0, last_start, TENSORS_PER_HOP):
        next_start = start + TENSORS_PER_HOP
        if plans[start] is plans[next_start]:
            repeats += 1
        else:
            plan = plans[start : start + TENSORS_PER_PLAN]
            cols = plans[next_start - 1].numel()
            x, _ = sweep(*plan, cols, repeats, x, None, None, False)
            repeats = 1

    plan = plans[last_start : last_start + TENSORS_PER_PLAN]
    cols = plans[-1].numel()
    addend = h if residual else None
    return sweep(*plan, cols, repeats, x, addend, target, with_sums)


@_Op
def propagate(h: Tensor, plans: list[Tensor], residual: bool) -> Tensor:
    """Multiply h by each hop's matrix, and with `residual` add h."""
    out, _ = _sweep_hops(h, plans, residual, target=None, with_sums=False)
    return out


@_Op
def tcm_scatter(h: Tensor, target: Tensor | None, plans: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return Â^k h + h, and the unit sums of `target` or, without one, of that result."""
    if target is not None:
        target = target.contiguous()
    return _sweep_hops(h, plans, residual=True, target=target, with_sums=True)


@_Op
def unit_sums(h: Tensor) -> Tensor:
    """Return the unit sums of h."""
    return kernels(h.device).unit_sums(h.contiguous())


@_Op
def unit_sums_backward(h: Tensor, grad_sums: Tensor, add: Tensor | None) -> Tensor:
    """Return the gradient of h, given that of its unit sums, plus `add` if there is one."""
    # |u_i|² is constant wherever a row has a gradient, so the last entry plays no part.
    grad_unit = grad_sums[:-1].to(compute_dtype(h.dtype)).contiguous()
    if add is not None:
        add = add.contiguous()
    return kernels(h.device).unit_sums_backward(h.contiguous(), grad_unit, add)


# The shapes and dtypes of the results, for tracing.


@propagate.traced.register_fake
def _fake_propagate(h: Tensor, plans: list[Tensor], residual: bool) -> Tensor:
    last_plan, _ = split_hops(plans)[-1]
    order = last_plan[-1]  # It has an entry for each row.
    return h.new_empty(order.shape[0], h.shape[1])


@unit_sums.traced.register_fake
def _fake_unit_sums(h: Tensor) -> Tensor:
    return h.new_empty(h.shape[1] + 1, dtype=torch.float64)


@tcm_scatter.traced.register_fake
def _fake_tcm_scatter(
    h: Tensor, target: Tensor | None, plans: list[Tensor]
) -> tuple[Tensor, Tensor]:
    return _fake_propagate(h, plans, True), _fake_unit_sums(h)


@unit_sums_backward.traced.register_fake
def _fake_unit_sums_backward(h: Tensor, grad_sums: Tensor, add: Tensor | None) -> Tensor:
    return h.new_empty(h.shape)


# The gradients.


class _SweepContext(AutogradContext, Protocol):
    """What `propagate` and `tcm_scatter` keep for their backward passes."""

    plans: list[Tensor]
    residual: bool
    has_target: bool


def _setup_propagate(
    ctx: _SweepContext, inputs: tuple[Tensor, list[Tensor], bool], output: Tensor
) -> None:
    _, ctx.plans, ctx.residual = inputs


def _propagate_gradients(ctx: _SweepContext, grad: Tensor) -> tuple[Tensor, list[None], None]:
    """Propagate the gradient through the transposed hops."""
    grad_h = propagate(grad, _transpose_hops(ctx.plans), ctx.residual)
    return grad_h, [None] * len(ctx.plans), None


def _setup_tcm_scatter(
    ctx: _SweepContext,
    inputs: tuple[Tensor, Tensor | None, list[Tensor]],
    output: tuple[Tensor, Tensor],
) -> None:
    """Keep the plans, and the matrix whose unit sums were taken."""
    _, target, ctx.plans = inputs
    ctx.has_target = target is not None
    if target is None:
        ctx.save_for_backward(output[0])
    else:
        ctx.save_for_backward(target)
    ctx.set_materialize_grads(False)  # An unused output then costs nothing.


def _tcm_scatter_gradients(
    ctx: _SweepContext, grad_out: Tensor | None, grad_sums: Tensor | None
) -> tuple[Tensor | None, Tensor | None, list[None]]:
    """Return the gradients of h and of the target. An unused output's gradient comes as None."""
    (scattered,) = ctx.saved_tensors
    grad_h = grad_target = None
    if grad_sums is not None and not ctx.has_target:
        # The sums are those of the first output, so their gradient joins its own.
        grad_out = unit_sums_backward(scattered, grad_sums, grad_out)
    if grad_out is not None and ctx.needs_input_grad[0]:
        grad_h = propagate(grad_out, _transpose_hops(ctx.plans), True)
    if grad_sums is not None and ctx.has_target and ctx.needs_input_grad[1]:
        grad_target = unit_sums_backward(scattered, grad_sums, None)
    return grad_h, grad_target, [None] * len(ctx.plans)


def _setup_unit_sums(ctx: AutogradContext, inputs: tuple[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _unit_sums_gradients(ctx: AutogradContext, grad_sums: Tensor) -> tuple[Tensor]:
    (h,) = ctx.saved_tensors
    return (unit_sums_backward(h, grad_sums, None),)


propagate.register_gradient(_setup_propagate, _propagate_gradients)
tcm_scatter.register_gradient(_setup_tcm_scatter, _tcm_scatter_gradients)
unit_sums.register_gradient(_setup_unit_sums, _unit_sums_gradients)
