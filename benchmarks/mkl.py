"""MKL's inspector-executor product, from the `mkl` package. torch's copy lacks the inspector."""

import ctypes
import functools
import os
import sys
from pathlib import Path

import numpy as np
import torch

NOT_TRANSPOSED, GENERAL, ROW_MAJOR, MANY_CALLS = 10, 20, 101, 1000


class Description(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("type", "mode", "diag"))


@functools.cache
def library():
    """None if it is not installed."""
    os.environ.setdefault("MKL_THREADING_LAYER", "GNU")  # The threads that torch has.
    found = sorted(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))
    return ctypes.CDLL(found[-1]) if found else None


def _call(name, *arguments):
    status = getattr(library(), f"mkl_sparse_{name}")(*arguments)
    assert status == 0, f"mkl_sparse_{name} gave {status}"


class Matrix:
    def __init__(self, a):
        self.arrays = a.indptr.astype(np.int32), a.indices.astype(np.int32), a.data.astype("f")
        starts, indices, values = (array.ctypes.data for array in self.arrays)
        self.handle, self.kind, self.widths = ctypes.c_void_p(), Description(GENERAL), set()
        addresses = map(ctypes.c_void_p, (starts, starts + 4, indices, values))
        _call("s_create_csr", ctypes.byref(self.handle), 0, *a.shape, *addresses)

    def times(self, x, add=None):
        if (width := x.shape[1]) not in self.widths:
            _call(
                "set_mm_hint", self.handle, NOT_TRANSPOSED, self.kind, ROW_MAJOR, width, MANY_CALLS
            )
            _call("optimize", self.handle)
            self.widths.add(width)
        out = torch.empty_like(x) if add is None else add.clone()
        source, target = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, out))
        one, kept = ctypes.c_float(1), ctypes.c_float(add is not None)
        product = NOT_TRANSPOSED, one, self.handle, self.kind, ROW_MAJOR, source, width, width
        _call("s_mm", *product, kept, target, width)
        return out
