"""Self-supervised node embeddings by SGRL (He et al., NeurIPS 2024).

Each name is imported when it is first used, so that a command pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING

from sgrl_dgl import _dgl  # noqa: F401
from sgrl_dgl.errors import InputError, TrainingError

if TYPE_CHECKING:
    from sgrl_dgl import ops
    from sgrl_dgl.data.datasets import load_dataset
    from sgrl_dgl.data.graph_data import GraphData
    from sgrl_dgl.data.load import load_graph
    from sgrl_dgl.estimator import SGRL, evaluate_links
    from sgrl_dgl.evaluation.scores import evaluate
    from sgrl_dgl.tasks.neighbours import most_similar, score_links, suggest_links

__all__ = [
    "SGRL", "GraphData", "InputError", "TrainingError", "evaluate", "evaluate_links",
    "load_dataset", "load_graph", "most_similar", "ops", "score_links", "suggest_links",
]  # fmt: skip

_MODULE_OF_NAME = {
    "SGRL": "estimator",
    "GraphData": "data.graph_data",
    "evaluate": "evaluation.scores",
    "evaluate_links": "estimator",
    "load_dataset": "data.datasets",
    "load_graph": "data.load",
    "most_similar": "tasks.neighbours",
    "score_links": "tasks.neighbours",
    "suggest_links": "tasks.neighbours",
}
_PUBLIC_MODULES = "data", "nn", "ops"


def __getattr__(name: str) -> object:
    if name in _PUBLIC_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _MODULE_OF_NAME:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
