"""Measures the available memory, and refuses work that can't fit in it before that work starts."""

import ctypes
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from sgrl_dgl import cgroups
from sgrl_dgl.errors import InputError

# The limits of `ulimit -v` and `ulimit -d`, each with the field of `memory_info` that it limits.
_RESOURCE_LIMITS = {"RLIMIT_AS": "vms", "RLIMIT_DATA": "data"}


class _CgroupVersion(NamedTuple):
    """The names that one version of Linux's control groups gives to its memory accounts."""

    controller: str
    limit_file: str
    usage_file: str
    cache_statistics: tuple[str, str]  # The keys in memory.stat that count cached files.


_CGROUP_VERSIONS = (
    _CgroupVersion(  # Version 2
        controller="",
        limit_file="memory.max",
        usage_file="memory.current",
        cache_statistics=("active_file", "inactive_file"),
    ),
    _CgroupVersion(  # Version 1
        controller="memory",
        limit_file="memory.limit_in_bytes",
        usage_file="memory.usage_in_bytes",
        cache_statistics=("total_active_file", "total_inactive_file"),
    ),
)


def available_bytes() -> int:
    """Return the least memory that the machine, any container, and `ulimit -v` or `-d` leave."""
    free = [psutil.virtual_memory().available, *_free_under_cgroups(), *_free_under_ulimits()]
    return max(0, min(free))


def _free_under_ulimits() -> Iterator[int]:
    """Yield the bytes left under each resource limit that is set for this process."""
    process = psutil.Process()
    for limit_name, usage_field in _RESOURCE_LIMITS.items():
        if not hasattr(psutil, limit_name):  # Not every system has these limits.
            continue
        soft_limit, _ = process.rlimit(getattr(psutil, limit_name))
        if soft_limit > 0:
            yield soft_limit - getattr(process.memory_info(), usage_field)


def _free_under_cgroups() -> Iterator[int]:
    """Yield the bytes left under the limit of this process's control group, and of each above."""
    for version in _CGROUP_VERSIONS:
        for folder in cgroups.own_folders(version.controller):
            try:
                yield _free_in_cgroup(folder, version)
            except (OSError, ValueError):  # There is no such group, or its limit is "max".
                continue


def _free_in_cgroup(folder: Path, version: _CgroupVersion) -> int:
    """Return the bytes left in one group. Cached files count, as the system drops them at need."""
    limit = int((folder / version.limit_file).read_text())
    usage = int((folder / version.usage_file).read_text())
    lines = (folder / "memory.stat").read_text().splitlines()
    statistics = dict(line.split() for line in lines)
    cached = sum(int(statistics.get(key, 0)) for key in version.cache_statistics)
    return limit - usage + cached


def release_freed() -> None:
    """Give the system the memory that Arrow's allocator and glibc's keep after it is freed.

    Reading and fitting leave much of it, in pieces that no large array can reuse.
    """
    arrow = sys.modules.get("pyarrow")
    if arrow is not None:
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):  # musl has none.
            libc.malloc_trim(0)


def process_bytes(field: str = "VmHWM") -> int | None:
    """Return this process's peak resident memory, or with "VmRSS" its present one.

    The result is None on systems other than Linux.
    """
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    kibibytes = re.search(rf"{field}:\s*(\d+)", status.read_text())
    if kibibytes is None:
        return None
    return 1024 * int(kibibytes[1])


def require(needed: float, what: str, cure: str, available: int | None = None) -> None:
    """Raise an InputError if `needed` bytes are more than are available.

    The message names `what` needs them, and ends with `cure`, which tells the user what to do.
    Pass `available` to compare with something other than this machine's memory, such as a GPU's.
    """
    if available is None:
        available = available_bytes()
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB are available; {cure}"
        )
