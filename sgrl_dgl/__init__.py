"""Self-supervised node embeddings by SGRL (He et al., NeurIPS 2024).

Each name is imported when it is first used, so that a command pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sgrl_dgl import _dgl  # noqa: F401
from sgrl_dgl.errors import InputError, TrainingError

if TYPE_CHECKING:
    from sgrl_dgl import ops
    from sgrl_dgl.data import GraphData, load_dataset, load_graph
    from sgrl_dgl.estimator import SGRL, evaluate_links
    from sgrl_dgl.evaluation.scores import evaluate
    from sgrl_dgl.tasks.neighbours import most_similar, suggest_links

__all__ = [
    "SGRL", "GraphData", "InputError", "TrainingError", "evaluate", "evaluate_links",
    "load_dataset", "load_graph", "most_similar", "ops", "suggest_links",
]  # fmt: skip

_HOMES = {
    "data": ("GraphData", "load_dataset", "load_graph"),
    "estimator": ("SGRL", "evaluate_links"),
    "evaluation.scores": ("evaluate",),
    "tasks.neighbours": ("most_similar", "suggest_links"),
    "nn": (),
    "ops": (),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name == home or name in names:
            module = importlib.import_module(f"{__name__}.{home}")
            return module if name == home else getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
