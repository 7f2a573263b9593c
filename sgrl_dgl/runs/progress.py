"""Training with progress, checkpoints, and a clean stop on a signal."""

import contextlib
import logging
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

from tqdm import tqdm

from sgrl_dgl import methods
from sgrl_dgl.errors import Interrupted
from sgrl_dgl.runs import CHECKPOINT_SECONDS
from sgrl_dgl.storage import State
from sgrl_dgl.training.checkpoint import restore_checkpoint, save_checkpoint
from sgrl_dgl.training.loop import Trainer
from sgrl_dgl.training.model_graph import ModelGraph

log = logging.getLogger(__name__)

SECONDS_PER_LINE = 10  # Of progress, where the output is no terminal.
LONG_SECONDS = 600  # A run that will take longer says so at its start.


def train_with_checkpoints(
    trainer: Trainer,
    graph: ModelGraph,
    checkpoint: Path,
    every_seconds: float = CHECKPOINT_SECONDS,
    observe: Callable[[], None] | None = None,
) -> None:
    """Take the steps that remain. Ctrl-C or SIGTERM raises `Interrupted` after a checkpoint.

    `observe` runs after each step, and before any checkpoint of that step.
    """
    progress = Progress(trainer)
    last_saved = time.monotonic()

    def save() -> None:
        nonlocal last_saved
        if graph.group.is_main:
            save_checkpoint(trainer, checkpoint)
        last_saved = time.monotonic()

    def stop_if_signalled() -> None:
        """A signal to any process stops them all after the same step."""
        signal_number = graph.group.all_reduce_max(signals[0] if signals else 0)
        if signal_number:
            save()
            raise Interrupted(f"stopped after {_describe_position(trainer)}", signal_number)

    def after_step() -> None:
        progress.update()
        if observe is not None:
            observe()
        stop_if_signalled()
        if time.monotonic() - last_saved >= every_seconds:
            save()

    with progress.bar, deferred_signals() as signals:
        trainer.run(after_step)
        save()  # Embedding and scoring may be cut short too.
    stop_if_signalled()


def resume(trainer: Trainer, state: State) -> None:
    """Put the trainer back to a checkpoint's state, and say so."""
    restore_checkpoint(trainer, state)
    log.info("resuming after %s", _describe_position(trainer))


def _describe_position(trainer: Trainer) -> str:
    if trainer.step == 0:
        return f"epoch {trainer.epoch}"
    return f"epoch {trainer.epoch} and {trainer.step} more steps"


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that receives Ctrl-C and SIGTERM. A second Ctrl-C has its usual effect."""
    received: list[int] = []
    usual_handlers = {}
    if threading.current_thread() is threading.main_thread():  # No other may set a handler.
        usual_handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)}

    def restore_handlers() -> None:
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)

    def defer(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if number == signal.SIGINT:  # Supervisors may send SIGTERM twice, without meaning more.
            restore_handlers()

    for number in usual_handlers:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        restore_handlers()


class Progress:
    """Shows a bar on a terminal, and plain lines elsewhere."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.unit = "epoch" if trainer.steps_per_epoch == 1 else "step"
        self.first_step = trainer.total_steps_taken
        self.total_steps = trainer.settings.epochs * trainer.steps_per_epoch
        self.start_time = time.monotonic()
        self.last_step_time = self.start_time
        self.last_line_time = -math.inf
        self.bar = tqdm(
            total=self.total_steps,
            initial=self.first_step,
            file=sys.stdout,
            disable=not sys.stdout.isatty(),
            dynamic_ncols=True,
            bar_format=self.unit + " {n}/{total} |{bar}| {remaining} left{postfix}",
        )

    def update(self) -> None:
        """Show that one more step is done."""
        now = time.monotonic()
        done = self.trainer.total_steps_taken
        remaining = self.total_steps - done
        if done == self.first_step + 2:  # The first step is slower than the rest.
            self._warn_if_long((now - self.last_step_time) * remaining)
        self.last_step_time = now

        if not self.bar.disable:
            self.bar.set_postfix_str(", ".join(self._latest_losses()), refresh=False)
            self.bar.update()
        elif now - self.last_line_time >= SECONDS_PER_LINE or remaining == 0:
            self.last_line_time = now
            seconds_per_step = (now - self.start_time) / (done - self.first_step)
            time_left = f"{tqdm.format_interval(seconds_per_step * remaining)} left"
            details = ", ".join([*self._latest_losses(), time_left])
            print(f"{self.unit} {done}/{self.total_steps}: {details}", flush=True)

    def _latest_losses(self) -> list[str]:
        """Return the latest losses that can be had without waiting for a GPU."""
        trainer = self.trainer
        if trainer.step > 0 and trainer.device.type == "cpu":
            return [f"{name} {loss:.4f}" for name, loss in trainer.step_losses[-1].items()]
        if trainer.history:
            return [f"{name} {loss:.4f}" for name, loss in trainer.history[-1].items()]
        return []

    def _warn_if_long(self, seconds: float) -> None:
        settings = self.trainer.settings
        if seconds <= LONG_SECONDS or settings.recipe == "fast":
            return
        message = f"this will take about {seconds / 60:,.0f} minutes"
        if (settings.method, "fast") in methods.REGISTRY:
            message += "; --recipe fast takes seconds to minutes"
        self.bar.write(message, file=sys.stdout)
