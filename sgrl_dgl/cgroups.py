"""Finds Linux's control groups, through which a container limits memory and processor time."""

from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")  # Each line is number:controllers:path.


def own_folders(controller: str) -> list[Path]:
    """Return the folder of this process's group, and those above it. Some may not exist.

    `controller` is one of version 1, such as "memory", or empty for version 2.
    """
    own_group = Path()
    if OWN_CGROUPS.exists():
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own_group = Path(path.lstrip("/"))
    return [CGROUPS / controller / group for group in (own_group, *own_group.parents)]
