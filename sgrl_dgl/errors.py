"""The errors whose messages are written for users. The commands show them without a traceback."""

import math
from collections.abc import Collection
from numbers import Integral
from typing import Any

from sgrl_dgl.messages import arg


class InputError(ValueError):
    """A file, a graph or a setting can't be used as given."""


class NonFiniteEmbeddings(InputError):
    """A model's output is not finite. Right after training, the training is to blame."""


class TrainingError(RuntimeError):
    """Training could not go on."""


class Interrupted(Exception):
    """A signal stopped the run, and its checkpoint has been written."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + number
        self.flags = ""  # What the command needs besides, to go on.


class NeedsWholeRead(Exception):
    """The input can't be read in chunks. Reading it whole repairs it, or names its fault."""


def check_integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{arg(name)} must be a whole number, {least} or more; got {value!r}")
    if int(value) > most:
        raise InputError(f"{arg(name, value)} is past the limit of {most:,}")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{arg(name)} must be one of {', '.join(choices)}; got {value!r}")
