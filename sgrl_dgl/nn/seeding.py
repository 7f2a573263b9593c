"""Random draws that follow from a seed, whatever other threads do.

Our code passes `generator()` to each of torch's random functions. Inside a `seeded` block, that is
a generator which no other thread can see.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor, nn

from sgrl_dgl.ops.plan import to_device

CPU = torch.device("cpu")

_GeneratorLookup = Callable[[torch.device], torch.Generator]
_generator_lookup: ContextVar[_GeneratorLookup | None] = ContextVar("generators", default=None)
_global_generator_lock = threading.RLock()


def generator(device: torch.device = CPU) -> torch.Generator | None:
    """Return the generator to draw from. Outside `seeded` it is None: torch's global one."""
    lookup = _generator_lookup.get()
    if lookup is None:
        return None
    return lookup(device)


@contextlib.contextmanager
def seeded(device: torch.device, *key: int, global_generators: bool = False) -> Iterator[None]:
    """Make the draws within the block follow from `key`, such as the run's seed and the step.

    With the step in the key, a resumed run draws the same numbers without storing any generator.

    Set `global_generators` if the block runs a user's code, which draws from torch's own.
    Those of the CPU and of `device` are then seeded, and serve our draws too.
    """
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])

    @functools.cache
    def private_generator(device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(seed)

    token = _generator_lookup.set(None if global_generators else private_generator)
    try:
        if global_generators:
            with _seed_global_generators(device, seed):
                yield
        else:
            yield
    finally:
        _generator_lookup.reset(token)


@contextlib.contextmanager
def _seed_global_generators(device: torch.device, seed: int) -> Iterator[None]:
    """Seed torch's global generators for the block, one thread at a time, and then restore them."""
    gpu_indices = []
    if device.type == "cuda":
        gpu_indices.append(device.index)
    with _global_generator_lock, torch.random.fork_rng(gpu_indices):
        torch.default_generator.manual_seed(seed)
        for index in gpu_indices:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield


def glorot(rows: int, cols: int) -> nn.Parameter:
    """Return a weight matrix with Glorot's uniform initialisation."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, cols), generator=generator()))


def dropout(x: Tensor, rate: float) -> Tensor:
    """Apply dropout, with a mask drawn on the CPU so that every device drops the same entries."""
    keep = torch.rand(x.shape, generator=generator()) >= rate
    return x * to_device(keep, x.device) / (1 - rate)


class Linear(nn.Linear):
    """A linear layer with torch's usual initialisation, drawn from `generator()`."""

    def reset_parameters(self) -> None:
        bound = self.in_features**-0.5
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound, generator())
