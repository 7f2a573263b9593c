"""How much memory a job needs, from its sizes alone."""

import numpy as np
import torch

from sgrl_dgl import memory
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.features.spectral import WIDTH
from sgrl_dgl.matrices import CHUNK_VALUES, density, sample
from sgrl_dgl.messages import arg
from sgrl_dgl.training.recipes import method_of
from sgrl_dgl.training.settings import OWN_ENCODER, Settings

BYTES_PER_ENTRY = 80  # Of a sparse matrix, in SciPy, in DGL and as a plan, with the copies between.


def estimate(settings: Settings, inputs: Inputs, training: bool = True) -> tuple[float, float]:
    """The bytes that the work adds: on the host, and as tensors on the device."""
    n, x, d = inputs.matrix.shape[0], inputs.features, settings.hidden_dim
    method, (read, encoded, entries) = method_of(settings), _batch_sizes(settings, inputs, training)
    columns = dense = WIDTH
    filled = 0.0
    if x is not None:
        some = (
            x[sample(n, max(256, CHUNK_VALUES // x.shape[1]))] if isinstance(x, np.ndarray) else x
        )
        columns, dense = x.shape[1], method.dense_columns(some)
        filled = density(some) if dense < columns else 0

    # A dense column has two float64 copies while it is preprocessed, and then its result.
    host = read * (20.0 * dense + BYTES_PER_ENTRY * filled * columns)
    host += BYTES_PER_ENTRY * entries
    from_edges = method.structure_width(settings, x is not None) or (WIDTH if x is None else 0)
    if from_edges:  # These columns take the whole graph at once.
        host += 14.0 * n * from_edges + BYTES_PER_ENTRY * (inputs.matrix.nnz - entries)

    in_dim = columns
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
    (host, tensors), method = estimate(settings, inputs, training), method_of(settings)
    (n, _, columns), d = inputs.sizes, settings.hidden_dim
    what = "training" if training else "embedding"
    what += f" {n:,} nodes with {columns:,} features at width {d:,}"
    narrower = f", or lower {arg('hidden_dim')}" * training
    if settings.batch_size:
        cure = f"lower {arg('batch_size')}" + f" or {arg('fanout')}" * training + narrower
    elif "batch_size" in method.READS and settings.encoder != OWN_ENCODER:
        cure = f"work in batches with {arg('batch_size', 1024)}{narrower}"
    else:
        cure = f"use fewer nodes or features{narrower}"
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
        memory.require(tensors, f"{what} on {device}", f"{cure}, or {arg('device', 'cpu')}", free)
        tensors = 0
    memory.require(host + tensors, what, cure)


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
