"""What the library tells its caller: notes on the input, and arguments by the caller's names."""

import contextlib
import warnings
from collections.abc import Collection, Iterator
from contextvars import ContextVar

_flags: ContextVar[Collection[str]] = ContextVar("flags", default=())
_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


@contextlib.contextmanager
def arguments_as_flags(names: Collection[str]) -> Iterator[None]:
    """Within the block, messages call these arguments by their flags."""
    token = _flags.set(names)
    try:
        yield
    finally:
        _flags.reset(token)


def arg(name: str, value: object = None) -> str:
    """An argument as its caller writes it: `batch_size=8` in Python, or `--batch-size 8`."""
    if name not in _flags.get():
        return name if value is None else f"{name}={value!r}"
    value = ("no", "yes")[value] if isinstance(value, bool) else value
    value = " ".join(value) if isinstance(value, tuple) else value
    return "--" + name.replace("_", "-") + ("" if value is None else f" {value}")


@contextlib.contextmanager
def collect_notes() -> Iterator[list[str]]:
    token = _notes.set(notes := list[str]())
    try:
        yield notes
    finally:
        _notes.reset(token)


def notes_so_far() -> list[str]:
    return _notes.get() or []


def note(text: str, *, repair: bool = False) -> None:
    """A repair tells of data that was left out or filled in: uncollected, it is a warning."""
    if (notes := _notes.get()) is not None:
        notes += [text] * (text not in notes)
    elif repair:
        warnings.warn(text, stacklevel=2)


def note_and_warn(text: str) -> None:
    """A note of a reading that may be wrong. It is a warning too."""
    note(text)
    warnings.warn(text, stacklevel=2)
