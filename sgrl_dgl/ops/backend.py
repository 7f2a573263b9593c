"""Loads the native libraries, and chooses the kernels for a device."""

import contextlib
import functools
import importlib.util
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from sgrl_dgl.errors import InputError
from sgrl_dgl.ops import torch_kernels

ISAS = ("generic", "avx2", "avx512")  # In the order of `Isa` in csrc/cpu/simd.h.
KERNELS = "sweep", "unit_sums", "unit_sums_backward", "bias_prelu", "cosine_sum"
_CURES = {
    "cpu": "install g++ or clang++",
    "cuda": "install the CUDA toolkit that matches your torch",
}

_requested = os.environ.get("SGRL_BACKEND") or "auto"


def backend_name(device: torch.device | str = "cpu") -> str:
    """What runs the ops on `device`: "avx512", "avx2", "generic", "cuda" or "torch"."""
    return _choose(torch.device(device).type)


def kernels(device: torch.device) -> Any:
    """The namespace of `torch_kernels`' functions, or of their native twins."""
    return _namespace(device.type, _choose(device.type))


@functools.cache
def _namespace(kind: str, backend: str) -> Any:
    if backend == "torch":
        return torch_kernels
    library = getattr(torch.ops, f"sgrl_{kind}")
    return SimpleNamespace(**{name: getattr(library, name).default for name in KERNELS})


def cpu_backends() -> list[str]:
    """Every backend that this machine can run on its CPU."""
    if load_failure("cpu"):
        return ["torch"]
    return ["torch", *ISAS[: torch.ops.sgrl_cpu.widest_isa() + 1]]


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Overrides SGRL_BACKEND for the whole process, for tests and benchmarks."""
    global _requested
    before, _requested = _requested, name
    _choose.cache_clear()
    try:
        yield
    finally:
        _requested = before
        _choose.cache_clear()


@functools.cache
def _choose(kind: str) -> str:
    if _requested == "torch" or kind not in _CURES:
        return "torch"
    if kind == "cpu" and _requested not in ("auto", *cpu_backends()):
        raise InputError(
            f"SGRL_BACKEND is {_requested!r}, but this machine offers only "
            f"auto, {', '.join(cpu_backends())}"
        )
    if failure := load_failure(kind):
        warnings.warn(
            f"sgrl_dgl runs on torch's slower sparse ops, without its {kind.upper()} kernels: "
            f"{failure}. To get them, {_CURES[kind]} and reinstall sgrl_dgl. "
            "SGRL_BACKEND=torch silences this.",
            RuntimeWarning,
            stacklevel=1,
        )
        return "torch"
    if kind == "cuda":
        return "cuda"
    name = cpu_backends()[-1] if _requested == "auto" else _requested
    torch.ops.sgrl_cpu.choose_isa(ISAS.index(name))
    return name


@functools.cache
def load_failure(kind: str) -> str | None:
    """Loads the library for "cpu" or "cuda", or says why it can't."""
    spec = importlib.util.find_spec(f"sgrl_dgl.ops._{kind}")
    if spec is None:
        note = Path(__file__).with_name(f"_{kind}.unbuilt")  # Written by setup.py.
        return note.read_text(encoding="utf-8") if note.exists() else "the library was not built"
    try:
        torch.ops.load_library(spec.origin)
    except OSError as error:
        return f"the library failed to load ({error.__cause__ or error})"
    return None
