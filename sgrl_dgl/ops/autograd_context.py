"""The type of the `ctx` argument in autograd functions."""

from typing import Protocol

from torch import Tensor


class AutogradContext(Protocol):
    """The members of `ctx` that we use. torch's own `FunctionCtx` declares only some of them."""

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...

    def set_materialize_grads(self, value: bool) -> None: ...
