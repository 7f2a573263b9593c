"""How much memory a job needs, from its sizes alone."""

import numpy as np
import torch

from sgrl_dgl import memory
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.features.spectral import WIDTH
from sgrl_dgl.matrices import MAX_SPARSE_DENSITY, density
from sgrl_dgl.messages import arg
from sgrl_dgl.training.recipes import method_of
from sgrl_dgl.training.settings import OWN_ENCODER, Settings

BYTES_PER_ENTRY = 80  # Of a sparse matrix, in SciPy, in DGL and as a plan, with the copies between.


def check_memory(
    settings: Settings, inputs: Inputs, device: torch.device, training: bool = True
) -> None:
    n, x, d = inputs.matrix.shape[0], inputs.features, settings.hidden_dim
    columns, filled = (WIDTH, 1.0) if x is None else (x.shape[1], density(x))
    read, encoded, entries = _batch_sizes(settings, inputs, training)

    negative = x is not None and (x if isinstance(x, np.ndarray) else x.data).min(initial=0) < 0
    if filled <= MAX_SPARSE_DENSITY and not negative:
        host = BYTES_PER_ENTRY * filled * read * columns
    else:
        host = 20.0 * read * columns  # Two float64 copies while it is preprocessed, and the result.
    host += BYTES_PER_ENTRY * entries
    if x is None and settings.batch_size:  # Spectral features take the whole graph.
        host += 20.0 * n * columns + BYTES_PER_ENTRY * inputs.matrix.nnz

    method, in_dim = method_of(settings), columns
    if rank := method.projection(settings):
        in_dim = min(columns, rank)
        host += 20.0 * (columns + 2 * read) * in_dim
    weights = 2 * d * (in_dim + d * (settings.layers - 1 + method.HEADS))
    weights *= 2 if settings.encoder == "sage" else 1
    matrices = 1 + 4 * settings.layers if training else 4  # Those of N×d that are alive at once.
    matrices *= method.VIEWS if training else 1
    tensors = 4.0 * (matrices * encoded * d + (4 if training else 1) * weights)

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
