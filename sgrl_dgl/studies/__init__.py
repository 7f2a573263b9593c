"""The paper's experiments, as `python -m sgrl_dgl.study` runs them."""

import pkgutil
from typing import TYPE_CHECKING

from sgrl_dgl.runs.report import require_matplotlib

if TYPE_CHECKING:
    from sgrl_dgl.studies.study import Study

NAMES = ("table", "ablation", "hops", "scattering")
_FILES = {"ablation": "variations", "hops": "variations"}


def find(name: str) -> "Study":
    require_matplotlib()
    return pkgutil.resolve_name(f"{__name__}.{_FILES.get(name, name)}:{name.upper()}")
