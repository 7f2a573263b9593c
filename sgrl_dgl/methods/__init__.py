"""The methods, a file each. This registry imports none of them, so `--help` can list them."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sgrl_dgl.methods.base import Method

# By `method` and `recipe`. Of a method's recipes, `auto` takes the last unless one suits the graph.
REGISTRY = {
    ("sgrl", "paper"): "sgrl:SGRLModel",
    ("sgrl", "fast"): "fast:FastModel",
    ("dgi", "paper"): "dgi:DGI",
    ("grace", "paper"): "grace:GRACE",
    ("bgrl", "paper"): "bgrl:BGRL",
}
NAMES = tuple(dict.fromkeys(method for method, _ in REGISTRY))
RECIPES = ("auto", *dict.fromkeys(recipe for _, recipe in REGISTRY))


def find(method: str, recipe: str) -> "type[Method]":
    return pkgutil.resolve_name(f"{__name__}.{REGISTRY[method, recipe]}")
