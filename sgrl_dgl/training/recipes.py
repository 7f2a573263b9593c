"""A method's recipe gives a value to every setting that the user left open."""

import dataclasses
from typing import Any

from sgrl_dgl import methods
from sgrl_dgl.errors import InputError, check_choice
from sgrl_dgl.messages import arg
from sgrl_dgl.methods.base import Method, Sizes
from sgrl_dgl.training.settings import Settings, checked

FANOUT = 10


def method_of(settings: Settings) -> type[Method]:
    return methods.find(settings.method, settings.recipe, is_retired(settings))


def is_retired(settings: Settings) -> bool:
    """Whether they are those of a recipe's earlier form, which only stored files hold."""
    today = methods.find(settings.method, settings.recipe)
    return type(settings.parts) is not type(today.DEFAULTS.parts)


def resolve(chosen: dict[str, Any], sizes: Sizes, retired: bool = False) -> Settings:
    """The settings for a graph of these sizes. In `chosen`, None stands for the recipe's value."""
    given = checked(chosen)
    method = _method(given.get("method", "sgrl"), given.pop("recipe", "auto"), sizes, retired)
    parts = {part: key for key in methods.REGISTRY for part in methods.find(*key).WITHOUT}
    for part in given["without"]:
        check_choice("without", part, parts)
    given["without"] = tuple(sorted(set(given["without"])))
    for name in *given, *given["without"]:
        if (owners := _owners(name)) and name not in (*method.READS, *method.WITHOUT):
            if given.get("method", "sgrl") in owners:
                raise InputError(f"the {method.DEFAULTS.recipe} recipe has no part called {name}")
            raise InputError(
                f"{arg(name)} belongs to {' and '.join(owners)}, but the method is "
                f"{given.get('method', 'sgrl')}"
            )
    for part in given["without"]:
        for name, value in method.WITHOUT[part].items():
            if given.setdefault(name, value) != value:
                raise InputError(f"leaving out {part} means {arg(name, value)}, not {given[name]}")
    settings = dataclasses.replace(method.defaults(sizes), **given)
    check_choice("precision", settings.precision, methods.PRECISIONS)
    if settings.precision not in method.PRECISIONS:
        paper = f"sgrl with {arg('recipe', 'paper')}"
        raise InputError(f"{arg('precision', settings.precision)} is for {paper}")
    if settings.batch_size is None:
        if settings.fanout is not None:
            raise InputError(f"{arg('fanout')} goes with {arg('batch_size')}, which is missing")
        return settings

    fanout, depth, epochs = settings.fanout or (FANOUT,), method.depth(settings), settings.epochs
    if len(fanout) not in (1, depth):
        raise InputError(
            f"{arg('fanout')} takes one number, or one for each of {depth} hops (the encoder's "
            f"layers, then TCM's); got {len(fanout)}"
        )
    if "epochs" not in given:  # Enough passes for the recipe's number of steps.
        epochs = -(-epochs // method.steps_per_epoch(settings, sizes[0]))
    return dataclasses.replace(settings, epochs=epochs, fanout=fanout * (depth // len(fanout)))


def _method(name: str, recipe: str, sizes: Sizes, retired: bool) -> type[Method]:
    check_choice("recipe", recipe, methods.RECIPES)
    check_choice("method", name, methods.NAMES)
    own = {key[1]: methods.find(*key, retired) for key in methods.REGISTRY if key[0] == name}
    if recipe == "auto":
        return next((m for m in own.values() if sizes in m.TUNED), [*own.values()][-1])
    if recipe not in own:
        owners = " and ".join(method for method, its in methods.REGISTRY if its == recipe)
        raise InputError(f"the {recipe} recipe is a variant of {owners}, but the method is {name}")
    return own[recipe]


def _owners(name: str) -> list[str]:
    """The methods that have a setting or a part; none if it is common to all."""
    found = ((key[0], methods.find(*key)) for key in methods.REGISTRY)
    return list({owner: 0 for owner, method in found if name in (*method.READS, *method.WITHOUT)})


def in_use(settings: Settings) -> dict[str, Any]:
    """Those that its method reads, as `SGRL`'s arguments."""
    given = {k: v for k, v in vars(settings).items() if k != "parts" and v not in (None, ())}
    return {k: v for k, v in given.items() if k in method_of(settings).READS or not _owners(k)}


def restored(stored: dict[str, Any]) -> Settings:
    """Undoes `dataclasses.asdict` and JSON."""
    settings = Settings(**_with_tuples(stored))
    if not settings.parts:
        return settings
    today, retired = (
        type(methods.find(settings.method, settings.recipe, old).DEFAULTS.parts)
        for old in (False, True)
    )
    kind = retired if settings.parts.keys() == vars(retired()).keys() else today
    return dataclasses.replace(settings, parts=kind(**_with_tuples(settings.parts)))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
