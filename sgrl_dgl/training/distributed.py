"""The processes of one `torchrun` job: how they meet, share their gradients, and end."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sgrl_dgl.errors import InputError, TrainingError
from sgrl_dgl.methods.base import Method
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.shares import ALONE, Ranks
from sgrl_dgl.shares.group import Group
from sgrl_dgl.shares.watch import Watch
from sgrl_dgl.training.devices import choose_device

PATIENCE = timedelta(days=7)  # Of the work's own collectives. It is the watch that ends a job.
RESUME = "To go on, repeat the command; for train, with --out DIR --resume"


def averaged_losses(method: Method, ranks: Ranks) -> Callable[[Batch], dict[str, Tensor]]:
    """`method.loss`, with a backward pass that averages the ranks' gradients."""
    return method.loss if ranks.count == 1 else DistributedDataParallel(_Losses(method))


class _Losses(nn.Module):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.method.loss(batch)


@contextlib.contextmanager
def joined(flags: Mapping[str, Any]) -> Iterator[Ranks]:
    """Meets the other ranks, if torchrun started any. On GPUs each takes that of its local rank."""
    if "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    backend, watch, reason = _backend(flags["device"]), None, ""
    try:
        watch = Watch(lambda: dist.init_process_group(backend, timeout=PATIENCE), RESUME)
        yield Group(flags)
    except BaseException as error:
        reason = str(error) or type(error).__name__
        # gloo raises plain RuntimeErrors.
        is_lost = isinstance(error, RuntimeError) and re.search("gloo|NCCL", reason)
        if not (is_lost or isinstance(error, dist.DistError)):
            raise
        if watch is None:
            said = f"rank {os.environ['RANK']} can't reach the others ({reason.splitlines()[0]})"
            raise TrainingError(said) from error
        watch.leave(reason := "it lost contact with another")
        raise TrainingError(watch.cause) from error
    finally:
        if watch:
            watch.leave(reason)
        if dist.is_initialized():
            dist.destroy_process_group()


def _backend(device: str) -> str:
    if choose_device(device).type != "cuda":
        return "gloo"
    if ":" in device:
        raise InputError("under torchrun each rank takes its own GPU; pass --device cuda")
    ranks, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if ranks > gpus:
        raise InputError(
            f"this host has {gpus} GPU(s) for {ranks} ranks; give torchrun "
            f"--nproc-per-node {gpus}, or pass --device cpu"
        )
    torch.cuda.set_device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    return "cpu:gloo,cuda:nccl"
