"""Random draws that follow from a seed, whatever other threads do."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np
import torch
from torch import nn

from sgrl_dgl.ops.plan import moved

CPU = torch.device("cpu")
_generators: ContextVar[Callable | None] = ContextVar("generators", default=None)
_global_generators = threading.RLock()


def generator(device: torch.device = CPU) -> torch.Generator | None:
    """What to draw from. Outside `seeded` it is None, which stands for torch's own."""
    make = _generators.get()
    return make(device) if make and device.type != "meta" else None


@contextlib.contextmanager
def seeded(device: torch.device, *key: int, users_code: bool = False) -> Iterator[None]:
    """Keyed by step, a resumed run draws the same numbers without storing any generator.

    A user's code draws from torch's global generators. For it, those are seeded and then restored,
    by one thread at a time.
    """
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    own = functools.cache(lambda device: torch.Generator(device).manual_seed(seed))
    with contextlib.ExitStack() as stack:
        stack.callback(_generators.reset, _generators.set(None if users_code else own))
        if users_code:
            gpus = [device.index] if device.type == "cuda" else []
            stack.enter_context(_global_generators)
            stack.enter_context(torch.random.fork_rng(gpus))
            for each in torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus):
                each.manual_seed(seed)
        yield


def glorot(rows: int, cols: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, cols), generator=generator()))


def dropout(x: torch.Tensor, rate: float) -> torch.Tensor:
    """Drawn on the host, so that every device drops the same."""
    return x * moved(torch.rand(x.shape, generator=generator()) >= rate, x.device) / (1 - rate)


class Linear(nn.Linear):
    """With torch's own start, drawn from `generator()`."""

    def reset_parameters(self) -> None:
        bound = self.in_features**-0.5
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound, generator())
