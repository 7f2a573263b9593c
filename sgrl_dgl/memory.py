"""Refuses work that can't fit in memory, before it starts."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from sgrl_dgl.errors import InputError

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For versions 2 and 1: the folder, the limit, the use, and the prefix of its statistics.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def available_bytes() -> int:
    """The least of what the machine, `ulimit -v` or `-d`, and any container leave."""
    process, room = psutil.Process(), [psutil.virtual_memory().available, *_container_room()]
    for limit, used in ("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data"):
        if hasattr(psutil, limit) and (most := process.rlimit(getattr(psutil, limit))[0]) > 0:
            room.append(most - getattr(process.memory_info(), used))
    return max(0, min(room))


def _container_room() -> Iterator[int]:
    """Under each limit of this process's control group, and of the groups above it."""
    groups = (
        re.findall(r"(?m)^\d+:(memory|):/(.*)", OWN_CGROUPS.read_text())
        if OWN_CGROUPS.exists()
        else []
    )
    for controller, limit, used, prefix in _CGROUP_FILES:
        own = Path(dict(groups).get(controller, ""))
        for folder in (CGROUPS / controller / group for group in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # No such group, or a limit of "max".
                free = int((folder / limit).read_text()) - int((folder / used).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = (stats.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                yield free + sum(map(int, cached))  # The system drops cached files on demand.


def process_bytes(field: str = "VmHWM") -> int | None:
    """This process's peak resident memory, or with "VmRSS" the present one. None off Linux."""
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else None


def require(needed: float, what: str, cure: str, available: int | None = None) -> None:
    available = available_bytes() if available is None else available
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB are available; {cure}"
        )
