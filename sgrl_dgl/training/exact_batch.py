"""A batch that gives a few nodes the very embeddings that the whole graph gives them."""

import functools

import torch
from torch import Tensor

from sgrl_dgl import ops
from sgrl_dgl.features.hops import Hop
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.nn.aggregation import Aggregation, KernelAggregation
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Neighbourhood


def exact_batch(hops: list[Hop], x: FeatureMatrix, layers: int, like: Tensor) -> Batch:
    """Give the encoder the first `layers` hops, and TCM the rest. It has no gradient.

    x holds the preprocessed features of the first hop's inputs.
    """
    blocks: list[Neighbourhood] = [_ExactBlock(hop, like) for hop in hops]
    topology = [block.a_hat for block in blocks[layers:]]
    nodes = torch.tensor(hops[-1].outputs, device=like.device)
    return Batch(Features.from_array(x, like), blocks[:layers], topology, nodes)


class _ExactBlock(Neighbourhood):
    """It aggregates by our kernels, since importing DGL would take longer than all the rest."""

    def __init__(self, hop: Hop, like: Tensor) -> None:
        super().__init__(hop.edges, like)
        self.hop = hop

    def _plan_a_hat(self) -> ops.Adjacency:
        return self.hop.matrix("gcn")

    @functools.cached_property
    def gcn(self) -> Aggregation:
        return KernelAggregation(self.a_hat)

    @functools.cached_property
    def mean(self) -> Aggregation:
        return KernelAggregation(self.hop.matrix("mean").to(self.like.device))
