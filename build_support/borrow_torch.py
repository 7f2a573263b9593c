"""The setuptools backend, building with the installed torch where there is one.

That spares an isolated build a second torch of several gigabytes, and lets the user's own torch
decide whether the CUDA library is built. Any torch from 2.10 on gives the same stable ABI.
"""

import os
import site
from importlib import metadata

from setuptools.build_meta import *  # noqa: F403

MIN_TORCH_VERSION = (2, 10)


def _find_torch() -> str | None:
    """Return the folder that holds a recent enough torch in the target environment, if any."""
    # pip hides these folders from sys.path, but it runs the target environment's interpreter.
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders.insert(0, site.getusersitepackages())
    for distribution in metadata.distributions(name="torch", path=folders):
        major, minor = distribution.version.split(".")[:2]
        if (int(major), int(minor)) >= MIN_TORCH_VERSION:
            return str(distribution.locate_file(""))
    return None


_TORCH_FOLDER = _find_torch()
if _TORCH_FOLDER:
    os.environ["SGRL_TORCH_FOLDER"] = _TORCH_FOLDER  # Read by setup.py.


def _requirements(config_settings: object = None) -> list[str]:
    """Return what the build needs installed: nothing more, if there is a torch to borrow."""
    if _TORCH_FOLDER:
        return []
    return ["torch>=2.10", "numpy"]


get_requires_for_build_wheel = _requirements
get_requires_for_build_editable = _requirements
get_requires_for_build_sdist = _requirements
