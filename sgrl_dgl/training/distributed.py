"""The processes of one `torchrun` job. Rank 0 leads: it alone touches the output folder."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sgrl_dgl.errors import InputError, TrainingError
from sgrl_dgl.methods.base import Method
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.training.devices import choose_device

STEP_TIMEOUT = timedelta(minutes=10)
ORDER_TIMEOUT = timedelta(days=1)  # The others wait while the leader prepares, embeds and scores.


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1
    patient: Any = None  # The process group for orders.

    def from_leader(self, order: Any = None) -> Any:
        box = [order]
        if self.count > 1:
            dist.broadcast_object_list(box, group=self.patient, device=torch.device("cpu"))
        return box[0]

    def largest(self, number: int) -> int:
        box = torch.tensor(number)
        if self.count > 1:
            dist.all_reduce(box, dist.ReduceOp.MAX)
        return int(box)

    def losses(self, method: Method) -> Callable[[Batch], dict[str, Tensor]]:
        """`method.loss`, with a backward pass that averages the ranks' gradients."""
        return method.loss if self.count == 1 else DistributedDataParallel(_Losses(method))


ALONE = Ranks()


class _Losses(nn.Module):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.method.loss(batch)


@contextlib.contextmanager
def joined(device: str) -> Iterator[Ranks]:
    """Meets the other ranks, if torchrun started any. On GPUs each takes that of its local rank."""
    if "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    on_gpu = choose_device(device).type == "cuda"
    if on_gpu:
        if ":" in device:
            raise InputError("under torchrun each rank takes its own GPU; pass --device cuda")
        if (ranks := int(os.environ.get("LOCAL_WORLD_SIZE", 1))) > (
            gpus := torch.cuda.device_count()
        ):
            raise InputError(
                f"this host has {gpus} GPU(s) for {ranks} ranks; give torchrun "
                f"--nproc-per-node {gpus}, or pass --device cpu"
            )
        torch.cuda.set_device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    try:
        dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=STEP_TIMEOUT)
        patient = dist.new_group(backend="gloo", timeout=ORDER_TIMEOUT)
        yield Ranks(dist.get_rank(), dist.get_world_size(), patient)
    except RuntimeError as error:
        # gloo raises plain RuntimeErrors.
        if not isinstance(error, dist.DistError) and not re.search("gloo|NCCL", str(error)):
            raise
        raise TrainingError(
            f"rank {os.environ['RANK']} lost contact with another, whose own message may tell why. "
            "To go on from the last checkpoint, repeat the command with --out DIR --resume "
            f"({str(error).splitlines()[0][:200]})"
        ) from error
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
