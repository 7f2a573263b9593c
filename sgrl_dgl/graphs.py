"""Graphs as SciPy matrices, and to and from DGL. Entry (i, j) is the edge from j to i.

A is a graph's adjacency matrix: float64, symmetric, and without loops or repeated entries.
"""

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import _dgl
from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import to_valid_csr

if TYPE_CHECKING:
    from dgl import DGLGraph
    from torch import Tensor

WEIGHT = "weight"  # The key of edge weights in `graph.edata`.
FEATURE_NAMES = ("feat", "features", "x")  # The usual keys of features in `graph.ndata`.

# From edges to A.


def undirected_adjacency(
    num_nodes: int, source: np.ndarray, target: np.ndarray, weight: np.ndarray | None = None
) -> sp.csr_array:
    """Return A for these edges.

    The weights of repeated edges add up, and of an edge's two directions the larger counts.
    """
    if weight is not None:
        _check_weights(source, target, weight)
    one_way = directed_rows((num_nodes, num_nodes), *without_loops(target, source, weight))
    return elementwise_max(one_way, one_way.T)


def _check_weights(source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> None:
    """Raise, naming the first edge whose weight is negative or not finite."""
    bad_edges = np.flatnonzero(~np.isfinite(weight) | (weight < 0))
    if len(bad_edges):
        edge = bad_edges[0]
        raise InputError(
            f"edge weights must be finite and not negative, but the edge from node {source[edge]} "
            f"to node {target[edge]} has {weight[edge]}; correct it, or drop the weights"
        )


def without_loops(
    first: np.ndarray, second: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the two ends, as int32, and any weights of the edges that join different nodes."""
    keep = first != second
    first = first[keep].astype(np.int32, copy=False)
    second = second[keep].astype(np.int32, copy=False)
    if weight is not None:
        weight = weight[keep]
    return first, second, weight


def directed_rows(
    shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray, weight: np.ndarray | None = None
) -> sp.csr_array:
    """Return the matrix with these entries. Repeats add their weights, or else count once."""
    if weight is None:
        return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)
    values = weight.astype(np.float64)
    matrix = sp.csr_array((values, (rows, columns)), shape)
    has_repeats = matrix.nnz < len(values)
    if has_repeats:
        order = np.lexsort([values, rows, columns])  # So that no sum depends on the edges' order.
        matrix = sp.csr_array((values[order], (rows[order], columns[order])), shape)
    return matrix


def elementwise_max(first: sp.sparray, second: sp.sparray) -> sp.csr_array:
    """Return the larger of each pair of entries, as float64 and without stored zeros."""
    matrix = first.maximum(second).tocsr()
    matrix.eliminate_zeros()
    return matrix.astype(np.float64, copy=False)


def to_matrix(graph: "DGLGraph | sp.sparray | sp.spmatrix") -> sp.csr_array:
    """Return A for a DGL graph or a sparse matrix. It may share their memory: never write it."""
    if sp.issparse(graph):
        return _sparse_to_matrix(graph)
    matrix = _reuse_csc(graph)
    if matrix is not None:
        return matrix
    source, target, weight = edge_arrays(graph)
    return undirected_adjacency(graph.num_nodes(), source, target, weight)


def _sparse_to_matrix(sparse: sp.sparray | sp.spmatrix) -> sp.csr_array:
    """Return A for a sparse matrix of any format."""
    matrix = to_valid_csr(sparse, "the adjacency matrix")
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"an adjacency matrix must be square, got shape {matrix.shape}; if its rows and its "
            "columns are two kinds of node, pass load_graph(matrix)"
        )
    if _is_undirected(matrix):
        indices, indptr = sp.safely_cast_index_arrays(matrix)  # To int32.
        return sp.csr_array((matrix.data, indices, indptr), matrix.shape)
    matrix = matrix.tocoo()
    return undirected_adjacency(matrix.shape[0], matrix.row, matrix.col, matrix.data)


# From and to DGL.


def edge_arrays(graph: "DGLGraph") -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the sources, the targets and, if the graph has `edata["weight"]`, the weights."""
    if not _dgl.is_graph(graph):
        raise TypeError(f"expected a DGLGraph or a SciPy sparse matrix, got {type(graph).__name__}")
    if graph.is_block or not graph.is_homogeneous:
        raise InputError(
            "expected a graph with one node type and one edge type; "
            "convert this one with dgl.to_homogeneous"
        )
    source, target = graph.edges()
    return source.cpu().numpy(), target.cpu().numpy(), _edge_weights(graph)


def node_data(graph: "DGLGraph", names: tuple[str, ...] = FEATURE_NAMES) -> "Tensor | None":
    """Return what the nodes carry under the first of these names that they have, or None."""
    for name in names:
        if name in graph.ndata:
            return graph.ndata[name]
    return None


def _edge_weights(graph: "DGLGraph") -> np.ndarray | None:
    """Return a float64 weight for each edge, or None if the graph has none."""
    if WEIGHT not in graph.edata:
        return None
    weight = graph.edata[WEIGHT].detach().cpu().double().numpy().ravel()
    if len(weight) != graph.num_edges():
        shape = tuple(graph.edata[WEIGHT].shape)
        raise InputError(f"edata['{WEIGHT}'] must hold one number an edge, got shape {shape}")
    return weight


def _reuse_csc(graph: "DGLGraph") -> sp.csr_array | None:
    """Return A on the graph's own indices if it is such as `to_graph` makes, or else None.

    That takes a fraction of the memory that `undirected` needs.
    """
    if not _dgl.is_graph(graph) or graph.is_block or not graph.is_homogeneous:
        return None
    is_int32 = graph.idtype.itemsize == 4
    if not is_int32 or "csc" not in graph.formats()["created"]:
        return None

    weight = _edge_weights(graph)
    indptr, indices, edge_ids = (tensor.cpu().numpy() for tensor in graph.adj_tensors("csc"))
    if weight is None:
        values = np.ones(len(indices))
    elif len(edge_ids):
        values = weight[edge_ids]
    else:  # DGL leaves the ids out if the edges are in this order.
        values = weight
    matrix = sp.csr_array((values, indices, indptr), shape=(graph.num_nodes(), graph.num_nodes()))
    if matrix.has_canonical_format and np.isfinite(values).all() and _is_undirected(matrix):
        return matrix
    return None


def to_graph(matrix: sp.csr_array) -> "DGLGraph":
    """Return an int32 DGL graph, or a block if the matrix is not square.

    It has weights unless all entries are 1. Edge i is the matrix's entry i, and the two share their
    indices.
    """
    import torch

    dgl = _dgl.load("a DGLGraph")
    arrays = matrix.indptr, matrix.indices, np.arange(matrix.nnz, dtype=np.int32)
    tensors = tuple(torch.from_numpy(array.astype(np.int32, copy=False)) for array in arrays)
    num_rows, num_columns = matrix.shape
    if num_rows == num_columns:
        graph = dgl.graph(("csc", tensors), num_nodes=num_rows, idtype=torch.int32)
    else:
        graph = dgl.create_block(
            ("csc", tensors), num_src_nodes=num_columns, num_dst_nodes=num_rows, idtype=torch.int32
        )
    if is_weighted(matrix):
        graph.edata[WEIGHT] = torch.from_numpy(matrix.data.astype(np.float64))
    return graph


# Properties of a matrix.


def _is_undirected(matrix: sp.csr_array) -> bool:
    """Return whether the matrix is symmetric, has no loops, and stores only positive entries."""
    return matrix.data.min(initial=1) > 0 and not matrix.diagonal().any() and is_symmetric(matrix)


def is_symmetric(matrix: sp.csr_array) -> bool:
    """Return whether a float64 matrix without repeats is symmetric, without transposing it.

    Its bits, as integers modulo 2^64, are multiplied by a random vector from either side
    (Freivalds, 1977).
    """
    if matrix.shape[0] != matrix.shape[1]:
        return False
    bits = matrix.data.view(np.uint64)
    mixed = bits >> np.uint64(32)
    mixed ^= bits  # Round numbers end in zeros, which would weaken the test.
    hashed = sp.csr_array((mixed, matrix.indices, matrix.indptr), matrix.shape)
    probe = np.random.default_rng(0).integers(2**64, size=matrix.shape[0], dtype=np.uint64)
    return np.array_equal(hashed @ probe, hashed.T @ probe)


def is_weighted(matrix: sp.csr_array) -> bool:
    """Return whether any stored entry differs from 1."""
    return bool((matrix.data != 1).any())


def sparsity_pattern(matrix: sp.csr_array) -> sp.csr_array:
    """Return a matrix with True for each stored entry. The two share their indices."""
    return sp.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)


# Normalisation.


def with_loops(matrix: sp.csr_array) -> tuple[sp.csr_array, np.ndarray]:
    """Return A + I, and the diagonal of D^-1/2, where D holds the row sums of A + I."""
    looped = matrix + sp.eye_array(matrix.shape[0], format="csr")
    return looped, looped.sum(axis=1) ** -0.5


def scale_rows_and_columns(
    matrix: sp.csr_array, row_scale: np.ndarray, column_scale: np.ndarray
) -> sp.csr_array:
    """Return diag(row_scale) · matrix · diag(column_scale).

    It is exactly symmetric if the matrix is, and the two scales are equal.
    """
    factors = np.repeat(row_scale, np.diff(matrix.indptr)) * column_scale[matrix.indices]
    return sp.csr_array((matrix.data * factors, matrix.indices, matrix.indptr), shape=matrix.shape)


def normalised_adjacency(matrix: sp.csr_array) -> sp.csr_array:
    """Return Â = D^-1/2 (A + I) D^-1/2."""
    looped, scale = with_loops(matrix)
    return scale_rows_and_columns(looped, scale, scale)
