"""Makes DGL importable beside a torch that it was not built for, and loads it on demand.

DGL 2 imports GraphBolt at once, and GraphBolt loads only with the exact torch that built it.
Graphs and message passing do not link to torch, so GraphBolt can be left out.
"""

import importlib.util
import os
import sys
from types import ModuleType
from typing import Any, NoReturn

from sgrl_dgl.errors import InputError


def installed() -> bool:
    return _folder() is not None


def load(purpose: str) -> Any:
    if not installed():
        raise InputError(f"{purpose} needs DGL, which is not installed (Python 3.13 has none)")
    return importlib.import_module("dgl")


def is_graph(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dgl"), "DGLGraph", ()))


class _MissingGraphBolt(ModuleType):
    class FusedCSCSamplingGraph:
        """`dgl.distributed` names this class in `isinstance` checks."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"dgl.graphbolt.{name} is unavailable: it was built for another torch")


def _folder() -> str | None:
    spec = importlib.util.find_spec("dgl")
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _graphbolt_would_fail() -> bool:
    if not (home := _folder()) or not os.path.isdir(folder := os.path.join(home, "graphbolt")):
        return False
    from importlib import metadata

    release = metadata.version("torch").partition("+")[0]
    return not any(f"graphbolt_pytorch_{release}." in name for name in os.listdir(folder))


os.environ.setdefault("DGLBACKEND", "pytorch")  # Or DGL prints a banner and writes to ~/.dgl.
if "dgl" not in sys.modules and _graphbolt_would_fail():
    sys.modules["dgl.graphbolt"] = _MissingGraphBolt("dgl.graphbolt")
