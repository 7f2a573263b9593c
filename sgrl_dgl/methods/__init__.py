"""The methods, a file each. This registry imports none of them, so `--help` can list them."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sgrl_dgl.training.method import Method

# The class for each `method` and `recipe`, as "file:Class". Of a method's recipes, `auto` takes the
# last, unless another has settings that were tuned for the graph.
REGISTRY = {
    ("sgrl", "paper"): "sgrl:PaperSGRL",
    ("sgrl", "fast"): "fast:FastSGRL",
    ("dgi", "paper"): "dgi:DGI",
    ("grace", "paper"): "grace:GRACE",
    ("bgrl", "paper"): "bgrl:BGRL",
}
NAMES = tuple(dict.fromkeys(method for method, _ in REGISTRY))
RECIPES = ("auto", *dict.fromkeys(recipe for _, recipe in REGISTRY))
PRECISIONS = "float32", "tf32", "bfloat16"


def find(method: str, recipe: str) -> "type[Method]":
    """Import and return the class of a method's recipe."""
    return pkgutil.resolve_name(f"{__name__}.{REGISTRY[method, recipe]}")
