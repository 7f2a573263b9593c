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
# What stored files may hold instead. Their `Settings.parts` tells.
RETIRED = {("sgrl", "fast"): "fast_format_1:BlendModel"}
NAMES = tuple(dict.fromkeys(method for method, _ in REGISTRY))
PRECISIONS = "float32", "tf32", "bfloat16"
RECIPES = ("auto", *dict.fromkeys(recipe for _, recipe in REGISTRY))


def find(method: str, recipe: str, retired: bool = False) -> "type[Method]":
    name = (REGISTRY | RETIRED if retired else REGISTRY)[method, recipe]
    return pkgutil.resolve_name(f"{__name__}.{name}")
