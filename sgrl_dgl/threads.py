"""How many threads the work takes, and how they wait for each other.

By default OpenMP's threads spin while they wait. On a busy machine they then hold the very core
that the awaited thread needs, and a run can take many times as long as on one thread. Libraries
also start a thread for each core of the host, whatever a container's quota allows.

This module imports no numerical library, so that a command can use it before any is loaded.
"""

import contextlib
import ctypes
import functools
import math
import os
import sys
import threading
from collections.abc import Iterator

from threadpoolctl import LibController, ThreadpoolController

from sgrl_dgl import cgroups

# Whoever sets one of these has chosen how OpenMP's threads wait.
WAIT_VARIABLES = "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"


def thread_count() -> int:
    """Return how many threads any library may use: as many as torch, or as it would by default."""
    torch = sys.modules.get("torch")
    if torch is not None:
        count = torch.get_num_threads()
    else:
        count = _requested_count() or _usable_cores()
    if _requested_count() is not None:
        return count
    return min(count, _quota() or count)


def set_process_defaults() -> None:
    """Tell the libraries that are yet to load to keep to the quota, and to sleep while they wait.

    It changes the environment, so it is for a command's own process. The user's variables stay.
    """
    quota = _quota()
    if quota is not None and quota < _usable_cores():
        os.environ.setdefault("OMP_NUM_THREADS", str(quota))
    if not _wait_is_chosen():
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # It spins for 2¹⁶ cycles, not 2²⁸.


@contextlib.contextmanager
def managed_threads() -> Iterator[None]:
    """Within the block, loaded libraries keep to `thread_count`, and OpenMP doesn't spin.

    Afterwards all is as the caller had it. Blocks may nest, and may overlap in several threads.
    """
    count = thread_count()
    libraries = _loaded_libraries(len(sys.modules))
    with contextlib.ExitStack() as stack:
        stack.enter_context(_PROCESS_LIMITS.hold(libraries, count))
        torch = sys.modules.get("torch")
        if torch is not None and torch.get_num_threads() > count:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        _lower_counts(stack, libraries, "openmp", count)  # Each calling thread has its own count.
        yield


class _ProcessLimits:
    """The limits that hold for the whole process: set by the first block, lifted by the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._num_blocks = 0
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def hold(self, libraries: list[LibController], count: int) -> Iterator[None]:
        try:
            with self._lock:
                self._num_blocks += 1
                if self._num_blocks == 1:
                    self._set(libraries, count)
            yield
        finally:
            with self._lock:
                self._num_blocks -= 1
                if self._num_blocks == 0:
                    self._undo.close()

    def _set(self, libraries: list[LibController], count: int) -> None:
        _lower_counts(self._undo, libraries, "blas", count)
        arrow = sys.modules.get("pyarrow")
        if arrow is not None and arrow.cpu_count() > count:
            self._undo.callback(arrow.set_cpu_count, arrow.cpu_count())
            arrow.set_cpu_count(count)
        if count == 1 or _wait_is_chosen():
            return
        for library in libraries:
            if library.prefix == "libgomp":
                self._undo.enter_context(_without_spinning(library.dynlib, count))


_PROCESS_LIMITS = _ProcessLimits()


def _lower_counts(
    undo: contextlib.ExitStack, libraries: list[LibController], api: str, count: int
) -> None:
    """Give each library of this API at most `count` threads, until `undo` closes."""
    for library in libraries:
        if library.user_api == api and library.num_threads > count:
            undo.callback(library.set_num_threads, library.num_threads)
            library.set_num_threads(count)


@contextlib.contextmanager
def _without_spinning(gomp: ctypes.CDLL, count: int) -> Iterator[None]:
    """Within the block, GNU OpenMP's teams of `count` threads sleep while they wait.

    It reads its wait policy only when it loads, which is usually before we are imported. But it
    all but stops spinning while it has more threads than there are cores (see GOMP_SPINCOUNT in its
    manual). So a helper starts a team that makes up that number, and keeps it asleep. A team ends
    with the thread that started it.
    """
    team_size = max(2, gomp.omp_get_num_procs() - count + 2)
    has_started = threading.Event()
    may_end = threading.Event()

    def keep_idle_team() -> None:
        try:
            gomp.GOMP_parallel(gomp.omp_get_thread_num, None, team_size, 0)  # A task of no effect.
        finally:
            has_started.set()
        may_end.wait()

    helper = threading.Thread(target=keep_idle_team, name="sgrl idle team", daemon=True)
    helper.start()
    try:
        has_started.wait()
        yield
    finally:
        may_end.set()
        helper.join()


@functools.lru_cache(maxsize=1)
def _loaded_libraries(num_modules: int) -> list[LibController]:
    """Return the BLAS and OpenMP libraries. The search is slow, so only an import repeats it."""
    return ThreadpoolController().lib_controllers


def _wait_is_chosen() -> bool:
    return any(name in os.environ for name in WAIT_VARIABLES)


def _requested_count() -> int | None:
    """Return the count in OMP_NUM_THREADS, which may also list counts for nested teams."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if first.isdecimal() and int(first) > 0:
        return int(first)
    return None


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _quota() -> int | None:
    """Return the cores' worth of time that a container allows, rounded up, or None without one."""
    quotas = []
    for folder in cgroups.own_folders(""):  # Version 2
        with contextlib.suppress(OSError, ValueError):  # There is no such group, or it has "max".
            allowed, period = (folder / "cpu.max").read_text().split()
            quotas.append(int(allowed) / int(period))
    for folder in cgroups.own_folders("cpu"):  # Version 1, in which -1 stands for no quota.
        with contextlib.suppress(OSError, ValueError):
            allowed = (folder / "cpu.cfs_quota_us").read_text()
            period = (folder / "cpu.cfs_period_us").read_text()
            quotas.append(int(allowed) / int(period))
    return min((math.ceil(quota) for quota in quotas if quota > 0), default=None)
