"""Training with progress, checkpoints, and a clean stop on a signal."""

import contextlib
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tqdm import tqdm

from sgrl_dgl.errors import Interrupted
from sgrl_dgl.methods import REGISTRY
from sgrl_dgl.runs import CHECKPOINT_SECONDS
from sgrl_dgl.training.checkpoint import State, restore, save_checkpoint
from sgrl_dgl.training.loop import Trainer

log = logging.getLogger(__name__)

SECONDS_PER_LINE, LONG_SECONDS = 10, 600


def train_with_checkpoints(
    trainer: Trainer,
    checkpoint: Path | None,
    every_seconds: float = CHECKPOINT_SECONDS,
    observe: Callable[[], None] | None = None,
) -> None:
    """Only the leading rank has a `checkpoint` to write. `observe` follows each step, and comes
    before its checkpoint."""
    saved_at, progress = time.monotonic(), Progress(trainer)

    def save() -> None:
        nonlocal saved_at
        if checkpoint:
            save_checkpoint(trainer, checkpoint)
        saved_at = time.monotonic()

    def stop_if_signalled() -> None:
        """A signal to any rank stops them all after the same step."""
        if number := trainer.ranks.largest(signals[0] if signals else 0):
            save()
            raise Interrupted(f"stopped after {position(trainer)}", number)

    def after_step(trainer: Trainer) -> None:
        progress.update()
        if observe:
            observe()
        stop_if_signalled()
        if time.monotonic() - saved_at >= every_seconds:
            save()

    with progress.bar, deferred_signals() as signals:
        trainer.run(after_step)
        save()  # Embedding and scoring may be cut short too.
    stop_if_signalled()


def resume(trainer: Trainer, state: State) -> None:
    restore(trainer, state)
    log.info("resuming after %s", position(trainer))


def position(trainer: Trainer) -> str:
    return f"epoch {trainer.epoch}" + f" and {trainer.step} more steps" * (trainer.step > 0)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Gives a list that receives the signals. A second Ctrl-C has its usual effect."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    on_main_thread = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in numbers if on_main_thread}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def defer(number: int, frame: object) -> None:
        received.append(number)
        if number == signal.SIGINT:  # Supervisors may send SIGTERM twice, without meaning more.
            restore()

    for number in usual:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        restore()


class Progress:
    """A bar on a terminal, and plain lines elsewhere."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.unit = trainer, "epoch" if trainer.steps == 1 else "step"
        self.first, self.total = self._done(), trainer.settings.epochs * trainer.steps
        self.start, self.last_line = time.monotonic(), -float("inf")
        self.last_step = self.start
        self.bar = tqdm(
            total=self.total,
            initial=self.first,
            file=sys.stdout,
            disable=not sys.stdout.isatty(),
            dynamic_ncols=True,
            bar_format=self.unit + " {n}/{total} |{bar}| {remaining} left{postfix}",
        )

    def _done(self) -> int:
        return self.trainer.epoch * self.trainer.steps + self.trainer.step

    def _losses(self) -> str:
        """The latest that can be had without waiting for a GPU."""
        trainer = self.trainer
        at_hand = trainer.step and trainer.device.type == "cpu"
        known = trainer.step_losses if at_hand else trainer.history
        return "".join(f"{name} {loss:.4f}, " for last in known[-1:] for name, loss in last.items())

    def _warn_if_long(self, seconds: float) -> None:
        settings = self.trainer.settings
        if seconds > LONG_SECONDS and settings.recipe != "fast":
            said = f"this will take about {seconds / 60:,.0f} minutes"
            offer = "; --recipe fast takes seconds to minutes" * (
                (settings.method, "fast") in REGISTRY
            )
            self.bar.write(said + offer, file=sys.stdout)

    def update(self) -> None:
        """After each step."""
        now, done = time.monotonic(), self._done()
        if done == self.first + 2:  # The first step is slower than the rest.
            self._warn_if_long((now - self.last_step) * (self.total - done))
        self.last_step = now
        if not self.bar.disable:
            self.bar.set_postfix_str(self._losses().removesuffix(", "), refresh=False)
            self.bar.update()
        elif now - self.last_line >= SECONDS_PER_LINE or done == self.total:
            self.last_line = now
            pace = (now - self.start) / (done - self.first)
            left = tqdm.format_interval(pace * (self.total - done))
            print(f"{self.unit} {done}/{self.total}: {self._losses()}{left} left", flush=True)
