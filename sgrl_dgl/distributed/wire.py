"""How values travel between ranks: as JSON and raw bytes. Unlike a pickle, neither can run code."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist

T = TypeVar("T")

# In JSON, an array is replaced by {ARRAY_KEY: [dtype, shape]}, and its bytes follow.
ARRAY_KEY = "\0array"


def as_bytes(array: np.ndarray) -> torch.Tensor:
    """Return the array's bytes as a tensor, which shares its memory if that is contiguous."""
    array = np.require(array, requirements=["C", "W"])
    return torch.from_numpy(array.reshape(-1).view(np.uint8))


def broadcast(value: T) -> T:
    """Return rank 0's value, which holds JSON values and arrays of numbers."""
    arrays: list[np.ndarray] = []

    def describe_array(array: object) -> object:
        if isinstance(array, np.generic):
            return array.item()
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise TypeError(f"only JSON and arrays of numbers can be sent, got {array!r}")
        arrays.append(array)
        return {ARRAY_KEY: [array.dtype.str, array.shape]}

    def allocate_array(entry: dict[str, Any]) -> object:
        if ARRAY_KEY not in entry:
            return entry
        dtype, shape = entry[ARRAY_KEY]
        arrays.append(np.empty(shape, dtype))
        return arrays[-1]

    if dist.get_rank() == 0:
        _broadcast_text(json.dumps(value, default=describe_array))
    else:
        value = json.loads(_broadcast_text(""), object_hook=allocate_array)
    for array in arrays:
        if array.size:
            dist.broadcast(as_bytes(array), 0)
    return value


def all_gather_json(value: T, group: dist.ProcessGroup | None = None) -> list[T]:
    """Return every rank's JSON value."""
    world_size = dist.get_world_size()
    text = _encode(json.dumps(value))
    longest = torch.tensor(len(text))
    dist.all_reduce(longest, dist.ReduceOp.MAX, group)
    padded = torch.full((int(longest),), ord(" "), dtype=torch.uint8)
    padded[: len(text)] = text
    texts = [torch.empty_like(padded) for _ in range(world_size)]
    dist.all_gather(texts, padded, group)
    return [json.loads(text.numpy().tobytes()) for text in texts]


def send_arrays(arrays: Iterable[np.ndarray], receiver: int) -> int:
    """Send the arrays one at a time, and return the number of their bytes."""
    total = 0
    for array in arrays:
        if array.size:
            _send_json([array.dtype.str, array.shape], receiver)
            dist.send(as_bytes(array), receiver)
            total += array.nbytes
    _send_json(None, receiver)
    return total


def receive_arrays(sender: int) -> Iterator[np.ndarray]:
    """Yield the arrays of another rank's `send_arrays`."""
    while True:
        header = _receive_json(sender)
        if header is None:
            return
        dtype, shape = header
        array = np.empty(shape, dtype)
        dist.recv(as_bytes(array), sender)
        yield array


def _encode(text: str) -> torch.Tensor:
    return as_bytes(np.frombuffer(text.encode(), np.uint8))


def _broadcast_text(text: str) -> str:
    encoded = _encode(text)
    length = torch.tensor(len(encoded))
    dist.broadcast(length, 0)
    if dist.get_rank() != 0:
        encoded = torch.empty(int(length), dtype=torch.uint8)
    dist.broadcast(encoded, 0)
    return encoded.numpy().tobytes().decode()


def _send_json(value: object, receiver: int) -> None:
    encoded = _encode(json.dumps(value))
    dist.send(torch.tensor(len(encoded)), receiver)
    dist.send(encoded, receiver)


def _receive_json(sender: int) -> Any:
    length = torch.tensor(0)
    dist.recv(length, sender)
    encoded = torch.empty(int(length), dtype=torch.uint8)
    dist.recv(encoded, sender)
    return json.loads(encoded.numpy().tobytes())
