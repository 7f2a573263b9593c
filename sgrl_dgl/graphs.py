"""Graphs as SciPy matrices, and to and from DGL. Entry (i, j) is the edge from j to i."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import _dgl
from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import checked_csr

WEIGHT = "weight"  # The key of edge weights in `graph.edata`.


def undirected(
    n: int, source: np.ndarray, target: np.ndarray, weight: np.ndarray | None = None
) -> sp.csr_array:
    """A: symmetric, without loops or repeats.

    The weights of repeated edges add up, and of two directions the larger counts.
    """
    if weight is not None and not (np.isfinite(weight).all() and (weight >= 0).all()):
        edge = np.flatnonzero(~np.isfinite(weight) | (weight < 0))[0]
        raise InputError(
            f"edge weights must be finite and not negative, but the edge from node {source[edge]} "
            f"to node {target[edge]} has {weight[edge]}; correct it, or drop the weights"
        )
    one_way = directed_rows((n, n), *without_loops(target, source, weight))
    return larger(one_way, one_way.T)


def without_loops(
    first: np.ndarray, second: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the two ends, as int32, and any weights of the edges that join different nodes."""
    keep = first != second
    first = first[keep].astype(np.int32, copy=False)
    second = second[keep].astype(np.int32, copy=False)
    return first, second, None if weight is None else weight[keep]


def directed_rows(
    shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray, weight: np.ndarray | None = None
) -> sp.csr_array:
    """Return the matrix with these entries. Repeats add their weights, or else count once."""
    if weight is None:
        return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)
    values = weight.astype(np.float64)
    matrix = sp.csr_array((values, (rows, columns)), shape)
    if matrix.nnz < len(values):
        order = np.lexsort([values, rows, columns])  # So that no sum depends on the edges' order.
        matrix = sp.csr_array((values[order], (rows[order], columns[order])), shape)
    return matrix


def larger(first: sp.sparray, second: sp.sparray) -> sp.csr_array:
    matrix = first.maximum(second).tocsr()
    matrix.eliminate_zeros()
    return matrix.astype(np.float64, copy=False)


def edge_arrays(graph: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The sources, the targets and, if the graph has `edata["weight"]`, the weights."""
    if not _dgl.is_graph(graph):
        raise TypeError(f"expected a DGLGraph or a SciPy sparse matrix, got {type(graph).__name__}")
    if graph.is_block or not graph.is_homogeneous:
        raise InputError(
            "expected a graph with one node type and one edge type; "
            "convert this one with dgl.to_homogeneous"
        )
    source, target = (ends.cpu().numpy() for ends in graph.edges())
    return source, target, _weights(graph)


def node_data(graph: Any, names: tuple[str, ...] = ("feat", "features", "x")) -> Any:
    """What a DGL graph's nodes carry under one of these names, or None."""
    return next((graph.ndata[name] for name in names if name in graph.ndata), None)


def _weights(graph: Any) -> np.ndarray | None:
    if WEIGHT not in graph.edata:
        return None
    weight = graph.edata[WEIGHT].detach().cpu().double().numpy().ravel()
    if len(weight) != graph.num_edges():
        shape = tuple(graph.edata[WEIGHT].shape)
        raise InputError(f"edata['{WEIGHT}'] must hold one number an edge, got shape {shape}")
    return weight


def to_matrix(graph: Any) -> sp.csr_array:
    """A, from a DGL graph or a sparse matrix. It may share their memory: never write it."""
    if sp.issparse(graph):
        links = checked_csr(graph, "the adjacency matrix")
        if links.shape[0] != links.shape[1]:
            raise InputError(f"an adjacency matrix must be square, got shape {links.shape}")
        if _is_undirected(links):
            narrow = links.data, *sp.safely_cast_index_arrays(links)
            return sp.csr_array(narrow, links.shape)
        links = links.tocoo()
        return undirected(links.shape[0], links.row, links.col, links.data)
    if (matrix := _already_undirected(graph)) is not None:
        return matrix
    edges = edge_arrays(graph)
    return undirected(graph.num_nodes(), *edges)


def _already_undirected(graph: Any) -> sp.csr_array | None:
    """The matrix of a graph such as `to_graph` makes, in a fraction of `undirected`'s memory."""
    if not _dgl.is_graph(graph) or graph.is_block or not graph.is_homogeneous:
        return None
    if graph.idtype.itemsize != 4 or "csc" not in graph.formats()["created"]:
        return None
    n, weight = graph.num_nodes(), _weights(graph)
    indptr, indices, order = (part.cpu().numpy() for part in graph.adj_tensors("csc"))
    values = np.ones(len(indices)) if weight is None else weight[order if len(order) else ...]
    matrix = sp.csr_array((values, indices, indptr), shape=(n, n))
    is_valid = matrix.has_canonical_format and np.isfinite(values).all()
    return matrix if is_valid and _is_undirected(matrix) else None


def _is_undirected(matrix: sp.csr_array) -> bool:
    return matrix.data.min(initial=1) > 0 and not matrix.diagonal().any() and is_symmetric(matrix)


def is_symmetric(matrix: sp.csr_array) -> bool:
    """Of a float64 matrix without repeats, and without transposing it (Freivalds, 1977).

    Its bits, as integers modulo 2^64, are multiplied by a random vector from either side.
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
    return bool((matrix.data != 1).any())


def pattern(matrix: sp.csr_array) -> sp.csr_array:
    """True for each stored entry. It shares the matrix's indices."""
    return sp.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)


def to_graph(matrix: sp.csr_array) -> Any:
    """An int32 graph, or a block if the matrix is not square, weighted unless all entries are 1.

    Edge i is the matrix's entry i, and the two share their indices.
    """
    import torch

    dgl, (rows, cols) = _dgl.load("a DGLGraph"), matrix.shape
    parts = matrix.indptr, matrix.indices, np.arange(matrix.nnz, dtype=np.int32)
    csc = "csc", tuple(torch.from_numpy(part.astype(np.int32, copy=False)) for part in parts)
    if rows == cols:
        graph = dgl.graph(csc, num_nodes=rows, idtype=torch.int32)
    else:
        graph = dgl.create_block(csc, num_src_nodes=cols, num_dst_nodes=rows, idtype=torch.int32)
    if is_weighted(matrix):
        graph.edata[WEIGHT] = torch.from_numpy(matrix.data.astype(np.float64))
    return graph


def with_loops(matrix: sp.csr_array) -> tuple[sp.csr_array, np.ndarray]:
    """A + I, and the diagonal of its D^-1/2."""
    looped = matrix + sp.eye_array(matrix.shape[0], format="csr")
    return looped, looped.sum(axis=1) ** -0.5


def scaled(matrix: sp.csr_array, rows: np.ndarray, cols: np.ndarray) -> sp.csr_array:
    """diag(rows) · matrix · diag(cols), exactly symmetric if the arguments are."""
    factors = np.repeat(rows, np.diff(matrix.indptr)) * cols[matrix.indices]
    return sp.csr_array((matrix.data * factors, matrix.indices, matrix.indptr), shape=matrix.shape)


def normalised(matrix: sp.csr_array) -> sp.csr_array:
    """Â = D^-1/2 (A + I) D^-1/2"""
    looped, scale = with_loops(matrix)
    return scaled(looped, scale, scale)
