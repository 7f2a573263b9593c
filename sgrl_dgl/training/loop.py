"""The training loop, for every method and every kind of batch."""

import contextlib
import functools
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor, nn

from sgrl_dgl.errors import InputError, NonFiniteEmbeddings, TrainingError
from sgrl_dgl.messages import arg
from sgrl_dgl.methods.base import Method
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.draws import seeded
from sgrl_dgl.ops import dense
from sgrl_dgl.shares import ALONE, Ranks
from sgrl_dgl.training.budget import within_gpu_memory
from sgrl_dgl.training.distributed import averaged_losses
from sgrl_dgl.training.settings import OWN_ENCODER, Settings

History = list[dict[str, float]]  # Each epoch's mean losses.
ExtraLoss = Callable[[Tensor, Tensor], Tensor | Mapping[str, Tensor]]  # Of embeddings and nodes.

# Reading a loss makes the host wait for the GPU, so there they are read for many epochs at once.
EPOCHS_PER_READ = {"cpu": 1, "cuda": 50}


class Trainer:
    """`batch(epoch, step)` gives each of an epoch's `steps` batches."""

    def __init__(
        self,
        method: Method,
        batch: Callable[[int, int], Batch],
        settings: Settings,
        steps: int = 1,
        ranks: Ranks = ALONE,
        extra_loss: ExtraLoss | None = None,
    ) -> None:
        self.method, self.batch, self.settings = method, batch, settings
        self.steps, self.ranks, self.extra_loss = steps, ranks, extra_loss
        self.device = next(method.parameters()).device
        groups = [{"params": p, "name": name} for name, p in method.parameter_groups().items()]
        if isinstance(extra_loss, nn.Module):
            groups.append({"params": extra_loss.to(self.device).parameters(), "name": "online"})
        # Two groups are two Adams.
        self.optimiser = torch.optim.Adam(groups, fused=True, capturable=self.device.type == "cuda")
        if settings.precision != "float32" and not dense.is_faster_in(
            settings.precision, self.device
        ):
            what = arg("precision", settings.precision)
            warnings.warn(f"{what} gains nothing on this {self.device.type} device", stacklevel=2)
        self.embed: Callable[[Batch], Tensor] = method.embed  # What `extra_loss` is given.
        self.history: History = []  # As far as it has been read.
        self.step_losses: list[dict[str, Tensor]] = []  # Of the epoch under way.
        self.seconds = 0.0
        self._unread: list[dict[str, Tensor]] = []

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return len(self.history) + len(self._unread)

    @property
    def step(self) -> int:
        """The number of steps since the last of them."""
        return len(self.step_losses)

    @functools.cached_property
    def losses(self) -> Callable[[Batch], dict[str, Tensor]]:
        return averaged_losses(self.method, self.ranks)

    def run(self, after_step: Callable[["Trainer"], None] | None = None) -> None:
        """Takes the steps that remain."""
        while self.epoch < self.settings.epochs:
            start = time.perf_counter()
            self.step_losses.append(self.train_step())
            if self.step == self.steps:
                self._end_epoch()
            self.seconds += time.perf_counter() - start
            if after_step:
                after_step(self)

    def train_step(self) -> dict[str, Tensor]:
        self.method.train()
        decay = self.method.decay(self.settings, self.epoch)
        for group in self.optimiser.param_groups:
            group["lr"] = decay * getattr(self.settings, f"{group['name']}_lr")
        key = self.settings.seed, self.epoch * self.steps + self.step
        users_code = self.extra_loss is not None or self.settings.encoder == OWN_ENCODER
        with (
            seeded(self.device, *key, users_code=users_code),
            torch.enable_grad(),
            dense.precision(self.settings.precision),
            within_gpu_memory(self.settings, training=True),
            torch.autocast(self.device.type, enabled=False),
        ):
            losses = self.losses(batch := self.batch(self.epoch, self.step))
            if self.extra_loss is not None:
                losses = _joined(losses, self.extra_loss(self.embed(batch).float(), batch.nodes))
            torch.stack(list(losses.values())).sum().backward()
            self.optimiser.step()
            self.optimiser.zero_grad()
            self.method.after_step()
        return {name: loss.detach() for name, loss in losses.items()}

    def _end_epoch(self) -> None:
        steps, self.step_losses = self.step_losses, []
        means = {name: torch.stack([step[name] for step in steps]).mean() for name in steps[0]}
        self._unread.append(means)
        is_last = self.epoch == self.settings.epochs
        if is_last or len(self._unread) >= EPOCHS_PER_READ[self.device.type]:
            self.read_losses()

    def read_losses(self) -> None:
        """Brings `history` up to date, and stops the run at a loss that is not finite."""
        unread, self._unread = self._unread, []
        for losses in unread:
            values = {name: loss.item() for name, loss in losses.items()}
            for name, value in values.items():
                if not math.isfinite(value):
                    raise self.diverged(f"the {name} loss is {value}")
            self.history.append(values)

    @contextlib.contextmanager
    def report_divergence(self) -> Iterator[None]:
        """For embedding after the last step, which no loss has checked."""
        try:
            yield
        except NonFiniteEmbeddings as error:
            raise self.diverged("the embeddings are not finite") from error

    def diverged(self, symptom: str) -> TrainingError:
        cause = "features or edge weights too large for float32; scale them down"
        if self.history or self.steps > 1:
            rates = (arg(name, getattr(self.settings, name)) for name in ("online_lr", "target_lr"))
            cause = f"a learning rate that is too high ({', '.join(rates)}); lower them"
        cause = cause if self.extra_loss is None else f"extra_loss, or {cause}"
        return TrainingError(f"{symptom} after {self.epoch} epochs. The likely cause is {cause}")


def _joined(losses: dict[str, Tensor], extra: Tensor | Mapping[str, Tensor]) -> dict[str, Tensor]:
    terms = dict(extra) if isinstance(extra, Mapping) else {"extra": extra}
    for name, term in terms.items():
        if name in losses:
            raise InputError(f"the method has a loss called {name!r}; name extra_loss's otherwise")
        if not isinstance(term, Tensor) or term.dim() or not term.requires_grad:
            raise InputError(f"extra_loss must give scalar tensors with gradients, got {term!r}")
    return losses | terms
