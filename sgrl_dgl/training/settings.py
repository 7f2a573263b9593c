"""Every value that decides what is trained, and the checks on those that a user gives."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from torch import nn

from sgrl_dgl.errors import InputError, check_choice, check_integer
from sgrl_dgl.messages import arg
from sgrl_dgl.nn.encoders import LAYERS

OWN_ENCODER = "custom"  # `Settings.encoder` when the user brings a factory.
LIMITS = {"hops": 1000, "layers": 256}


@dataclass(frozen=True)
class Settings:
    """Stored with every model, so a new field needs a default that means what older files did."""

    recipe: str
    epochs: int
    online_lr: float
    target_lr: float
    hidden_dim: int = 1024
    hops: int = 1
    momentum: float = 0.99
    encoder: str = "gcn"
    layers: int = 1
    seed: int = 0
    parts: Any = None  # A frozen dataclass of the method's own constants, if it has one.
    method: str = "sgrl"
    without: tuple[str, ...] = ()
    drop_edges: tuple[float, ...] | None = None  # For each of the two views.
    drop_features: tuple[float, ...] | None = None
    temperature: float | None = None
    batch_size: int | None = None  # None for the whole graph at once.
    fanout: tuple[int, ...] | None = None  # For each block, from the input to the output.
    precision: str = "float32"  # Of training. Weights and embeddings are always float32.

    @property
    def drops(self) -> list[tuple[float, float]]:
        """The two rates of each view."""
        return list(zip(self.drop_edges or (), self.drop_features or (), strict=True))


def checked(chosen: dict[str, Any]) -> dict[str, Any]:
    """The settings that are not None, as plain Python values."""
    given = {name: value for name, value in chosen.items() if value is not None}
    _check_encoder(given)
    least = {"hidden_dim": 1, "layers": 1, "epochs": 0, "hops": 0, "seed": 0, "batch_size": 2}
    for name in least.keys() & given.keys():
        given[name] = check_integer(name, given[name], least[name], LIMITS.get(name, math.inf))
    most = {"online_lr": math.inf, "target_lr": math.inf, "temperature": math.inf, "momentum": 1}
    for name in most.keys() & given.keys():
        given[name] = _number(name, given[name], most[name])
    if given.get("temperature") == 0:
        raise InputError(f"{arg('temperature')} must be above 0")
    for name in given.keys() & {"drop_edges", "drop_features"}:
        rates = tuple(_number(name, rate, 1) for rate in _several(given[name]))
        if len(rates) not in (1, 2):
            raise InputError(f"{arg(name)} takes one rate, or one for each of the two views")
        given[name] = (rates * 2)[:2]
    if "fanout" in given:
        given["fanout"] = tuple(check_integer("fanout", n, -1) for n in _several(given["fanout"]))
        if 0 in given["fanout"]:
            raise InputError(f"{arg('fanout')} must be 1 or more, or -1 for every neighbour; got 0")
    given["without"] = _several(given.get("without", ()))
    return given


def _check_encoder(given: dict[str, Any]) -> None:
    encoder = given.get("encoder", "gcn")
    if isinstance(encoder, nn.Module):
        raise InputError("encoder must be a factory, (in_dim, hidden_dim) -> module: we build two")
    if not callable(encoder):
        check_choice("encoder", encoder, LAYERS)
        return
    if given.setdefault("layers", 1) != 1:
        raise InputError("layers is the depth of a built-in encoder; your own sets its own")
    if "batch_size" in given:
        raise InputError("batch_size needs a built-in encoder, since your own takes a whole graph")
    given["encoder"] = OWN_ENCODER


def _several(value: Any) -> tuple:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _number(name: str, value: Any, most: float) -> float:
    if not isinstance(value, Real) or not (math.isfinite(value) and 0 <= float(value) <= most):
        wanted = "from 0 to 1" if most == 1 else "finite and not negative"
        raise InputError(f"{arg(name)} must be a number, {wanted}; got {value!r}")
    return float(value)
