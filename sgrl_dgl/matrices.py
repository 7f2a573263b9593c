"""Matrices of features or embeddings, checked and in one of two forms: NumPy's, or SciPy's CSR."""

import sys
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import memory, storage
from sgrl_dgl.errors import InputError

FeatureMatrix: TypeAlias = np.ndarray | sp.csr_array


class RowSource(Protocol):
    """An array that is not in memory: its rows lie in a file, or on several ranks."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | np.ndarray, /) -> FeatureMatrix: ...


class CsrSource(RowSource, Protocol):
    """A CSR matrix whose rows lie on several ranks."""

    indptr: np.ndarray
    nnz: int

    @property
    def indices(self) -> RowSource: ...

    @property
    def data(self) -> RowSource: ...

    def sum(self, axis: int) -> np.ndarray: ...


NodeRows: TypeAlias = FeatureMatrix | RowSource  # A row for each node, wherever it lies.
AdjacencyRows: TypeAlias = sp.csr_array | CsrSource

CHUNK_VALUES = 2**20
MAX_SIDE = 2**30  # The kernels index rows, and scratch rows after them, with 32 bits.
MAX_SPARSE_DENSITY = 0.05  # With more non-zeros than this, dense products are faster.


def checked_csr(matrix: sp.sparray | sp.spmatrix, name: str) -> sp.csr_array:
    """A float64 copy with sorted, distinct indices, all of them within the shape."""
    if not sp.issparse(matrix) or matrix.ndim != 2 or matrix.dtype.kind not in "buif":
        raise TypeError(
            f"expected a real SciPy sparse matrix, got {type(matrix).__name__}; "
            "for a DGL graph, call Adjacency.from_graph"
        )
    if max(matrix.shape) > MAX_SIDE:
        raise InputError(f"expected at most {MAX_SIDE:,} rows and columns, got {matrix.shape}")
    try:
        matrix = matrix.copy()
        if hasattr(matrix, "check_format"):  # SciPy itself crashes on a bad index.
            matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{name} is malformed: {error}") from error
    matrix = sp.csr_array(matrix, dtype=np.float64)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{name} holds NaN or infinite values; expected finite ones")
    return matrix


def as_features(features: Any, name: str = "features") -> FeatureMatrix:
    """A finite [N, F] matrix. It may share the caller's memory, so it must never be written."""
    features = from_torch(features)
    if not sp.issparse(features):
        try:
            features = np.asarray(features)
            if features.dtype.kind not in "buif":
                casting = "unsafe" if features.dtype == object else "safe"
                features = features.astype(np.float64, casting=casting)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be a matrix of real numbers: {error}") from error
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(
            f"{name} must have shape [nodes, columns], with at least one of each; got "
            f"{list(features.shape)}. For a single column, pass {name}.reshape(-1, 1)"
        )
    if sp.issparse(features):
        features = checked_csr(features, f"the matrix of {name}")
        features.eliminate_zeros()
        return features
    for rows in row_slices(features):
        if not np.isfinite(features[rows]).all():
            row, column = np.argwhere(~np.isfinite(features[rows]))[0] + (rows.start, 0)
            raise InputError(
                f"{name} must be finite, but row {row}, column {column} is "
                f"{features[row, column]}; fill it in, or drop the column"
            )
    return features


def row_slices(features: FeatureMatrix) -> list[slice]:
    """Pieces small enough to copy, of a matrix that may be memory-mapped."""
    step = max(256, CHUNK_VALUES // features.shape[1])
    return [slice(start, start + step) for start in range(0, features.shape[0], step)]


def sample_indices(count: int, most: int, seed: int = 0) -> np.ndarray:
    """At most `most` of the numbers below `count`, in order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))


def fitting_sample(features: FeatureMatrix, seed: int) -> np.ndarray | None:
    """Enough rows to learn the preprocessing from, in order; or None if there are no more."""
    n = features.shape[0]
    count = int(np.clip(4 * CHUNK_VALUES * n // max(1, features.size), 2**12, 2**16))
    return None if count >= n else sample_indices(n, count, seed)


def stack_chunks(chunks: Iterable[np.ndarray], num_rows: int, width: int) -> np.ndarray:
    """Return chunks of embeddings as one matrix, without ever holding them twice."""
    z = np.empty((0, width), np.float32)
    start = 0
    for chunk in chunks:
        if len(chunk) == num_rows:
            return chunk
        if start == 0:
            job = f"holding {num_rows:,} embeddings of width {width:,}"
            memory.require(
                num_rows * width * z.itemsize, job, "pass `out`, a file to stream them into"
            )
            z = np.empty((num_rows, width), np.float32)
        z[start : start + len(chunk)] = chunk
        start += len(chunk)
    return z


def from_torch(value: Any) -> Any:
    """A tensor as NumPy's or SciPy's, and anything else as it is."""
    if (torch := sys.modules.get("torch")) is None or not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tensor.shape)


def is_sparse(features: FeatureMatrix) -> bool:
    """Whether it is best multiplied as a sparse matrix."""
    return density(features) <= MAX_SPARSE_DENSITY


def density(features: FeatureMatrix) -> float:
    """The share of entries that are not zero."""
    nonzero = np.count_nonzero(features) if isinstance(features, np.ndarray) else features.nnz
    return nonzero / max(1, features.shape[0] * features.shape[1])


def to_dense(features: FeatureMatrix) -> np.ndarray:
    """A float64 copy."""
    if isinstance(features, np.ndarray):
        return np.array(features, dtype=np.float64, order="C")
    return features.toarray().astype(np.float64, copy=False)


def fingerprint(matrix: Any) -> str:
    if not hasattr(matrix, "indptr"):
        return storage.digest({"dense": matrix})
    indices = {name: _Widened(getattr(matrix, name)) for name in ("indptr", "indices")}
    return storage.digest({"data": matrix.data, **indices}, str(matrix.shape))


class _Widened:
    """Integers as int64, a piece at a time."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, np.dtype(np.int64)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.array[rows].astype(self.dtype)
