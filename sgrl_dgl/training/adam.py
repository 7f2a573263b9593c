"""Adam, on torch's fused kernel.

Making any `torch.optim.Optimizer` imports torch's compiler, which takes longer than training on a
small graph. Its functional form takes the same steps, and imports nothing.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class AdamState(NamedTuple):
    """What Adam keeps for one parameter. Checkpoints store it under these names."""

    step: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor


class Adam:
    """`torch.optim.Adam` with its defaults, for named groups of parameters."""

    def __init__(self, groups: Mapping[str, Iterable[nn.Parameter]]) -> None:
        self.groups = {name: list(parameters) for name, parameters in groups.items()}
        self.learning_rates = dict.fromkeys(groups, 1e-3)
        self.state: dict[nn.Parameter, AdamState] = {}

    @torch.no_grad()
    def step(self) -> None:
        """Update each parameter that has a gradient, and then drop that gradient."""
        for name, group in self.groups.items():
            parameters = [parameter for parameter in group if parameter.grad is not None]
            states = [self._state_of(parameter) for parameter in parameters]
            adam(
                params=list(parameters),
                grads=[parameter.grad for parameter in group if parameter.grad is not None],
                exp_avgs=[state.exp_avg for state in states],
                exp_avg_sqs=[state.exp_avg_sq for state in states],
                max_exp_avg_sqs=[],
                state_steps=[state.step for state in states],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.learning_rates[name],
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
            for parameter in parameters:
                parameter.grad = None

    def _state_of(self, parameter: nn.Parameter) -> AdamState:
        if parameter not in self.state:
            self.state[parameter] = AdamState(
                step=torch.zeros((), dtype=torch.float32, device=parameter.device),
                exp_avg=torch.zeros_like(parameter),
                exp_avg_sq=torch.zeros_like(parameter),
            )
        return self.state[parameter]
