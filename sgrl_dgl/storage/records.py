"""Records: the JSON objects, each with a format version, that describe what is stored."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from sgrl_dgl.errors import InputError
from sgrl_dgl.storage.states import State

MAX_FORMAT_VERSION = 3  # The newest that can be read.


def with_format_version(record: State) -> State:
    """Return the record with the first version that can read it: 1, unless it names another."""
    return {"format_version": 1, **record}


def parse_record(text: str, path: Path) -> State:
    """Return the record in a text from the file `path`. Raise if it is none, or is too new."""
    damaged = f"{path} is damaged, or was not written by sgrl_dgl"
    try:
        record = json.loads(text)
        is_too_new = record["format_version"] > MAX_FORMAT_VERSION
    except ValueError as error:
        raise InputError(f"{damaged}: {error}") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{damaged}: it has no format_version number") from error
    if is_too_new:
        raise InputError(
            f"{path} has format version {record['format_version']}, but this sgrl_dgl reads "
            f"up to {MAX_FORMAT_VERSION}; upgrade sgrl_dgl"
        )
    return record


@contextlib.contextmanager
def corrupt_file_errors(path: Path | str, advice: str = "restore it") -> Iterator[None]:
    """Within the block, report a missing key or a value of the wrong type as damage to the file."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}); {advice}") from error
