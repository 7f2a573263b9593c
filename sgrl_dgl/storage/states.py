"""States: what a `state_dict` method returns, and how one becomes part of another."""

from typing import Any, TypeAlias

import numpy as np

State: TypeAlias = dict[str, Any]  # JSON values and arrays, by their stored names.
Arrays: TypeAlias = State  # Only a state's arrays. They lie in memory, on disk or on several ranks.


def split_state(state: State) -> tuple[State, Arrays]:
    """Return the JSON values and the arrays of a state."""
    record = {}
    arrays = {}
    for name, value in state.items():
        if hasattr(value, "dtype") and not isinstance(value, np.generic):
            arrays[name] = value
        else:
            record[name] = value
    return record, arrays


def nest(name: str, state: State) -> State:
    """Return a state as part of another: JSON values under `name`, and arrays as "name.key"."""
    record, arrays = split_state(state)
    return {name: record, **add_prefix(name, arrays)}


def unnest(name: str, state: State) -> State:
    """Return the state that `nest` stored under this name."""
    return state[name] | strip_prefix(name, state)


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays, each under the name "prefix.name"."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def strip_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names have this prefix, under their names without it."""
    start = prefix + "."
    return {
        name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)
    }
