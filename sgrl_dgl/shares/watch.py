"""Tells a lost rank from a busy one. A thread of each rank hears from all the others every second,
so the work itself may wait for as long as it takes."""

import os
import sys
import threading
from collections.abc import Callable
from datetime import timedelta

import torch.distributed as dist

from sgrl_dgl.errors import InputError

SILENCE_SECONDS, GRACE_SECONDS = 600, 30


def _silence() -> timedelta:
    """After which a rank counts as lost."""
    text = os.environ.get("SGRL_TIMEOUT_SECONDS", str(SILENCE_SECONDS))
    if not text.isdecimal() or not 2 <= int(text) <= 10**6:
        raise InputError(f"SGRL_TIMEOUT_SECONDS must be from 2 to a million; got {text!r}")
    return timedelta(seconds=int(text))


class Watch:
    def __init__(self, meet: Callable[[], None], advice: str) -> None:
        """`meet` makes the work's process group, and `advice` says how to go on after a loss."""
        self.rank, self._silence = int(os.environ["RANK"]), _silence()
        self.cause = (
            f"rank {self.rank} has waited in vain for the others; start one job on each host"
        )
        (timer := threading.Timer(self._silence.total_seconds(), self._end)).start()
        try:
            meet()
            self.group = dist.new_group(backend="gloo", timeout=self._silence)
        finally:
            timer.cancel()
        self.cause = f"rank {self.rank} lost contact with another. {advice}"
        self._leaving, self._reason = threading.Event(), ""
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def leave(self, reason: str) -> None:
        """Gives the others the reason, if they still listen."""
        self._reason = reason
        self._leaving.set()
        self._thread.join()

    def _listen(self) -> None:
        reasons: list[str | None] = [None] * dist.get_world_size()
        try:
            while set(reasons) == {None}:
                mine = self._reason if self._leaving.wait(1) else None
                dist.all_gather_object(reasons, mine, self.group)
            rank, reason = next((i, r) for i, r in enumerate(reasons) if r is not None)
            self.cause = f"rank {self.rank} ends, since rank {rank} has: {reason}"
        except RuntimeError:
            pass
        # The main thread may be deep in its own work, or waiting on a link that is gone.
        if not self._leaving.wait(min(GRACE_SECONDS, self._silence.total_seconds() / 4)):
            self._end()

    def _end(self) -> None:
        print(f"error: {self.cause}", file=sys.stderr, flush=True)
        os._exit(1)
