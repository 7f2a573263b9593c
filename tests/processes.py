"""Runs a module in a process of its own, as `python -m` does, but without the wait for imports.

A new interpreter takes several seconds to import torch and the rest. These processes are forked
from a server that has imported them once. Use `subprocess` where the imports are what is tested.
"""

import contextlib
import gc
import multiprocessing
import os
import runpy
import sys
import time

# The server passes over those that are not installed.
PRELOADED = [
    "sgrl_dgl.commands.job",
    "sgrl_dgl.commands.training",
    "sgrl_dgl.methods.bgrl",
    "sgrl_dgl.methods.dgi",
    "sgrl_dgl.methods.fast",
    "sgrl_dgl.methods.grace",
    "sgrl_dgl.runs.embedding",
    "sgrl_dgl.runs.report.page",
    "dgl",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "sklearn.ensemble",
    "sklearn.cluster",
]
TIMEOUT_SECONDS = 200

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(PRELOADED)


@contextlib.contextmanager
def start(module, flags, stdout, stderr, folder=".", variables=None, prepare=None):
    """Start `python -m module flags` in `folder`, and yield its `multiprocessing.Process`.

    `stdout` and `stderr` are the paths of files, which it appends to, or of terminals. `variables`
    are added to its environment, and it calls `prepare` first. It is killed when the block ends.
    """
    for path in stdout, stderr:
        os.close(_open_for_appending(path))
    environment = dict(os.environ) | (variables or {})
    words = [str(flag) for flag in flags]
    arguments = (module, words, stdout, stderr, folder, environment, prepare)
    process = CONTEXT.Process(target=_run_module, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def wait(process, seconds=TIMEOUT_SECONDS):
    """Return the exit status of a process, or None if it doesn't end in time."""
    process.join(seconds)
    return process.exitcode


def wait_until(condition, process):
    """Return once `condition()` holds. Fail if the process ends first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.is_alive(), f"the process ended with status {process.exitcode}"
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def _open_for_appending(path):
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOCTTY, 0o600)


def _run_module(module, flags, stdout, stderr, folder, environment, prepare):
    gc.freeze()  # A collection would copy every page of the server's objects.
    os.dup2(_open_for_appending(stdout), 1)
    os.dup2(_open_for_appending(stderr), 2)
    # The server's own stream is buffered to suit what it was attached to.
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    if prepare is not None:
        prepare()
    sys.argv[1:] = flags
    runpy.run_module(module, run_name="__main__", alter_sys=True)
