"""Differentiable sparse ops for SGRL's equations, on native CPU and CUDA kernels.

`tcm_scatter` fuses the topology-based constraint (`tcm`) with the scattering loss
(`scattering_loss`). `propagate` is the sparse product alone. They take the graph as an `Adjacency`.

A call passes through these modules:

    functional      checks the arguments, and turns the kernel's sums into the loss
    registered      adds the gradients, and registers the ops with torch's compiler
    backend         chooses the kernels: those of csrc/, or else `torch_kernels`
"""

from sgrl_dgl.ops.adjacency import Adjacency
from sgrl_dgl.ops.backend import backend_name
from sgrl_dgl.ops.functional import propagate, scattering_loss, tcm, tcm_scatter

__all__ = ["Adjacency", "backend_name", "propagate", "scattering_loss", "tcm", "tcm_scatter"]
