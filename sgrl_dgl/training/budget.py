"""How much memory a job needs, from its sizes alone."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator

import numpy as np
import torch

from sgrl_dgl import memory
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.spectral import WIDTH
from sgrl_dgl.matrices import CHUNK_VALUES, density, is_sparse, sample_indices
from sgrl_dgl.messages import arg
from sgrl_dgl.shares import own
from sgrl_dgl.training.recipes import FANOUT, method_of
from sgrl_dgl.training.settings import OWN_ENCODER, Settings

BYTES_PER_ENTRY = 80  # Of a sparse matrix, in SciPy, in DGL and as a plan, with the copies between.
BATCH_SIZE = 1024  # Where none was given.
PLAN_BYTES = 12  # Of an entry in a plan alone, at most.


def estimate(settings: Settings, inputs: Inputs, training: bool = True) -> tuple[float, float]:
    """The bytes that the work adds: on the host, and as tensors on the device."""
    a, x, d = own(inputs.matrix), own(inputs.features), settings.hidden_dim
    n = a.shape[0]
    method, (read, encoded, entries) = method_of(settings), _batch_sizes(settings, inputs, training)
    columns = dense = WIDTH
    filled = 0.0
    if x is not None:
        some = (
            x[sample_indices(n, max(256, CHUNK_VALUES // x.shape[1]))]
            if isinstance(x, np.ndarray)
            else x
        )
        columns, dense = x.shape[1], method.dense_columns(some)
        filled = density(some) if dense < columns else 0

    # A dense column has two float64 copies while it is preprocessed, and then its result.
    host = read * (20.0 * dense + BYTES_PER_ENTRY * filled * columns)
    host += BYTES_PER_ENTRY * entries
    from_edges = method.structure_width(settings, x is not None) or (WIDTH if x is None else 0)
    if from_edges:  # These columns take the whole graph at once.
        host += 14.0 * n * from_edges + PLAN_BYTES * max(0, a.nnz - entries)
    if a is not inputs.matrix:  # A rank holds a layer's sums for all its nodes.
        host += 4.0 * n * d

    in_dim, d = columns, d - method.structure_width(settings, x is not None)
    if rank := method.projection(settings):
        in_dim = min(columns, rank)
        host += 20.0 * (columns + 2 * read) * in_dim
    weights = 2 * d * (in_dim + d * (settings.layers - 1 + method.HEADS))
    weights *= 2 if settings.encoder == "sage" else 1
    matrices = 1 + 4 * settings.layers if training else 4  # Those of N×d that are alive at once.
    matrices *= method.VIEWS if training else 1
    return host, 4.0 * (matrices * encoded * d + (4 if training else 1) * weights)


def check_memory(
    settings: Settings, inputs: Inputs, device: torch.device, training: bool = True
) -> None:
    (host, tensors), cure = estimate(settings, inputs, training), _cure(settings, training)
    (n, _, columns), d = inputs.sizes, settings.hidden_dim
    what = "training" if training else "embedding"
    what += f" {n:,} nodes with {columns:,} features at width {d:,}"
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
        needed, tensors = tensors + copied_bytes(settings, inputs, training), 0
        memory.require(needed, f"{what} on {device}", f"{cure}, or {arg('device', 'cpu')}", free)
    memory.require(host + tensors, what, cure)


def needs_batches(
    settings: Settings, inputs: Inputs, device: torch.device, training: bool = True
) -> bool:
    """Whether the whole graph won't fit, and batches would give as good a result. It says so."""
    method = method_of(settings)
    may = method.TRAINS_AS_WELL_IN_BATCHES if training else "batch_size" in method.READS
    if not may or settings.batch_size or settings.encoder == OWN_ENCODER:
        return False
    try:
        check_memory(settings, inputs, device, training)
    except InputError:
        in_batches = dataclasses.replace(
            settings, batch_size=BATCH_SIZE, fanout=(FANOUT,) * method.depth(settings)
        )
        check_memory(in_batches, inputs, device, training)
        warnings.warn("the whole graph does not fit in memory, so it goes in batches", stacklevel=2)
        return True
    return False


def copied_bytes(settings: Settings, inputs: Inputs, training: bool = True) -> float:
    """Of the plans and the features, which a GPU needs its own copies of."""
    (read, _, entries), x = _batch_sizes(settings, inputs, training), own(inputs.features)
    columns, rank = WIDTH if x is None else x.shape[1], method_of(settings).projection(settings)
    features = 3 * 4.0 * read * min(columns, rank or columns)  # X, Â X and Â² X.
    if (
        x is not None
        and not rank
        and not isinstance(x, np.ndarray)
        and is_sparse(x)
        and x.min() >= 0
    ):
        features = 2 * PLAN_BYTES * x.nnz * read / x.shape[0]  # X and its transpose.
    return features + 2 * PLAN_BYTES * (entries + read)


@contextlib.contextmanager
def within_gpu_memory(settings: Settings, training: bool) -> Iterator[None]:
    """For what the estimate misses, such as another process on the same GPU."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        cure = f"{_cure(settings, training)}, or {arg('device', 'cpu')}"
        raise InputError(f"the GPU has run out of memory; {cure}") from error


def _cure(settings: Settings, training: bool) -> str:
    narrower = f", or lower {arg('hidden_dim')}" * training
    if settings.batch_size:
        return f"lower {arg('batch_size')}" + f" or {arg('fanout')}" * training + narrower
    if "batch_size" in method_of(settings).READS and settings.encoder != OWN_ENCODER:
        return f"work in batches with {arg('batch_size', BATCH_SIZE)}{narrower}"
    return f"use fewer nodes or features{narrower}"


def _batch_sizes(settings: Settings, inputs: Inputs, training: bool) -> tuple[float, float, float]:
    """The rows of features that a batch reads, the rows that it encodes, and its edges."""
    n, entries = inputs.matrix.shape[0], inputs.matrix.nnz
    if settings.batch_size is None:
        return n, n, entries
    rows, edges = [float(min(n, settings.batch_size))], 0.0
    for fanout in reversed(settings.fanout or ()) if training else ():
        drawn = rows[-1] * min(fanout if fanout > 0 else n, entries / n)
        rows.append(min(n, rows[-1] + drawn))
        edges += drawn
    return rows[-1], rows[-2 if training else -1], edges
