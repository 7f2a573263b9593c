"""Training under watch: with progress, checkpoints, and a clean stop on a signal."""

import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

from sgrl_dgl.experiments.interrupts import Interrupted, deferred_signals
from sgrl_dgl.experiments.progress import Progress
from sgrl_dgl.training.checkpoint import State, restore, save_checkpoint
from sgrl_dgl.training.loop import Trainer

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60


def train_watched(
    trainer: Trainer,
    checkpoint: Path | None,
    every_seconds: float = CHECKPOINT_SECONDS,
    observe: Callable[[], None] | None = None,
) -> None:
    """Only the leading rank has a `checkpoint` to write. `observe` follows each step, and comes
    before its checkpoint."""
    saved_at = time.monotonic()

    def save() -> None:
        nonlocal saved_at
        if checkpoint:
            save_checkpoint(trainer, checkpoint)
        saved_at = time.monotonic()

    def signal() -> int:
        """A signal to any rank stops them all after the same step."""
        return trainer.ranks.largest(signals[0] if signals else 0)

    def after_step(trainer: Trainer) -> None:
        progress.update()
        if observe:
            observe()
        number = signal()
        if number or time.monotonic() - saved_at >= every_seconds:
            save()
        if number:
            raise Interrupted(f"stopped after {position(trainer)}", number)

    with contextlib.closing(Progress(trainer)) as progress, deferred_signals() as signals:
        trainer.run(after_step)
        save()  # Embedding and scoring may be cut short too.
    if number := signal():
        raise Interrupted(f"stopped after {position(trainer)}", number)


def resume(trainer: Trainer, state: State) -> None:
    restore(trainer, state)
    log.info("resuming after %s", position(trainer))


def position(trainer: Trainer) -> str:
    return f"epoch {trainer.epoch}" + f" and {trainer.step} more steps" * (trainer.step > 0)
