"""Matrices of features or embeddings, checked and in one of two forms: NumPy's, or SciPy's CSR."""

import sys
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias, cast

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

CHUNK_VALUES = 2**20  # How many values of a matrix are copied at a time.
MIN_CHUNK_ROWS = 256
MAX_DIMENSION = 2**30  # The kernels index rows, and scratch rows after them, with 32 bits.
MAX_SPARSE_DENSITY = 0.05  # With more non-zeros than this, dense products are faster.

# The size of the sample that the preprocessing is fitted on.
FITTING_CHUNKS = 4
MIN_FITTING_ROWS = 2**12
MAX_FITTING_ROWS = 2**16

_REAL_KINDS = "buif"  # NumPy's codes for booleans, integers and floats.


def to_valid_csr(matrix: sp.sparray | sp.spmatrix, name: str) -> sp.csr_array:
    """Return a finite float64 copy with sorted, distinct indices, all of them within the shape.

    If there can be none, the error calls the matrix `name`.
    """
    if not sp.issparse(matrix) or matrix.ndim != 2 or matrix.dtype.kind not in _REAL_KINDS:
        raise TypeError(
            f"expected a real SciPy sparse matrix, got {type(matrix).__name__}; "
            "for a DGL graph, call Adjacency.from_graph"
        )
    if max(matrix.shape) > MAX_DIMENSION:
        raise InputError(f"expected at most {MAX_DIMENSION:,} rows and columns, got {matrix.shape}")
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


def as_features(features: object, name: str = "features") -> FeatureMatrix:
    """Return an array, a tensor or a sparse matrix as a finite [N, F] matrix, or raise.

    The result may share the caller's memory, so it must never be written.
    """
    matrix = from_torch(features)
    if not sp.issparse(matrix):
        matrix = _as_real_array(matrix, name)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"{name} must have shape [nodes, columns], with at least one of each; got "
            f"{list(matrix.shape)}. For a single column, pass {name}.reshape(-1, 1)"
        )
    if sp.issparse(matrix):
        matrix = to_valid_csr(matrix, f"the matrix of {name}")
        matrix.eliminate_zeros()
    else:
        _check_finite(matrix, name)
    return matrix


def _as_real_array(values: object, name: str) -> np.ndarray:
    """Return the values as an array of booleans, integers or floats."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in _REAL_KINDS:
            return array
        if array.dtype == object:
            return array.astype(np.float64)
        return array.astype(np.float64, casting="safe")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of real numbers: {error}") from error


def _check_finite(matrix: np.ndarray, name: str) -> None:
    """Raise, naming the first entry that is not finite."""
    for rows in row_slices(matrix):
        is_finite = np.isfinite(matrix[rows])
        if not is_finite.all():
            row_in_chunk, column = np.argwhere(~is_finite)[0]
            row = rows.start + row_in_chunk
            raise InputError(
                f"{name} must be finite, but row {row}, column {column} is "
                f"{matrix[row, column]}; fill it in, or drop the column"
            )


def row_slices(features: FeatureMatrix) -> list[slice]:
    """Divide the rows of a matrix, which may be memory-mapped, into chunks small enough to copy."""
    step = max(MIN_CHUNK_ROWS, CHUNK_VALUES // features.shape[1])
    return [slice(start, start + step) for start in range(0, features.shape[0], step)]


def sample_indices(count: int, max_size: int, seed: int = 0) -> np.ndarray:
    """Return at most `max_size` of the numbers below `count`, drawn at random and sorted."""
    if count <= max_size:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, max_size, replace=False))


def sample_for_fitting(features: FeatureMatrix, seed: int) -> np.ndarray | None:
    """Return enough rows, sorted, to fit the preprocessing on. Return None if that is all rows."""
    num_rows = features.shape[0]
    num_values = max(1, features.size)  # Of a sparse matrix, only the stored ones.
    size = FITTING_CHUNKS * CHUNK_VALUES * num_rows // num_values
    size = int(np.clip(size, MIN_FITTING_ROWS, MAX_FITTING_ROWS))
    if size >= num_rows:
        return None
    return sample_indices(num_rows, size, seed)


def stack_chunks(chunks: Iterable[np.ndarray], num_rows: int, width: int) -> np.ndarray:
    """Return chunks of embeddings as one matrix, without ever holding them twice."""
    z = np.empty((0, width), np.float32)
    start = 0
    for chunk in chunks:
        if len(chunk) == num_rows:
            return chunk
        if start == 0:
            job = f"holding {num_rows:,} embeddings of width {width:,}"
            advice = "pass `out`, a file to stream them into"
            memory.require(num_rows * width * z.itemsize, job, advice)
            z = np.empty((num_rows, width), np.float32)
        z[start : start + len(chunk)] = chunk
        start += len(chunk)
    return z


def from_torch(value: object) -> Any:
    """Return a tensor as a NumPy or SciPy array, and anything else, still unchecked, as it is."""
    torch = sys.modules.get("torch")  # No tensor can exist before torch is imported.
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().cpu()
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type.
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tensor.shape)


def is_sparse(features: FeatureMatrix) -> bool:
    """Return whether the matrix is best multiplied as a sparse one."""
    return density(features) <= MAX_SPARSE_DENSITY


def density(features: FeatureMatrix) -> float:
    """Return the fraction of the entries that are not zero."""
    if isinstance(features, np.ndarray):
        num_nonzero = int(np.count_nonzero(features))
    else:
        num_nonzero = features.nnz
    return num_nonzero / max(1, features.shape[0] * features.shape[1])


def to_dense(features: FeatureMatrix) -> np.ndarray:
    """Return a dense float64 copy."""
    if isinstance(features, np.ndarray):
        return np.array(features, dtype=np.float64, order="C")
    return features.toarray().astype(np.float64, copy=False)


def fingerprint(matrix: NodeRows | AdjacencyRows) -> str:
    """Return a digest of a dense or CSR matrix. It doesn't depend on the type of the indices."""
    if not hasattr(matrix, "indptr"):
        return storage.digest({"dense": matrix})
    csr = cast(AdjacencyRows, matrix)
    arrays: storage.Arrays = {
        "data": csr.data,
        "indptr": _AsInt64(csr.indptr),
        "indices": _AsInt64(csr.indices),
    }
    return storage.digest(arrays, str(csr.shape))


class _AsInt64:
    """Shows an array of integers as int64, converting only the rows that are read."""

    def __init__(self, array: storage.RowArray) -> None:
        self.array = array
        self.shape = array.shape
        self.dtype = np.dtype(np.int64)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.array[rows].astype(self.dtype)
