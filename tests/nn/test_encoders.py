import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F

from sgrl_dgl import graphs, ops
from sgrl_dgl.nn import aggregation
from sgrl_dgl.nn.alignment import Predictor, alignment_loss
from sgrl_dgl.nn.encoders import Encoder
from sgrl_dgl.nn.features import Features, SparseFeatures
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops import dense
from tests.ops.cases import matrix, random_edges
from tests.support import dgl, needs_dgl

EDGES = np.array(random_edges(28, 60)).T  # Of 30 nodes, the last two are isolated.


def same_values_and_gradients(got, want, leaves):
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), leaves) for y in (got, want)))


@pytest.mark.parametrize("on_dgl", [True, False])
@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize("kind", ["gcn", "sage"])
@needs_dgl
def test_encoders_equal_dgls_own_layers(monkeypatch, kind, sparse, on_dgl):
    monkeypatch.setattr(aggregation, "dgl_supports", lambda device: on_dgl)
    a, x = graphs.undirected_adjacency(30, *EDGES), matrix(30, 6)
    encoder, graph = Encoder(6, 5, 3, kind).double(), graphs.to_graph(a)
    want = x
    for layer in encoder.layers:
        if kind == "gcn":
            conv = dgl.nn.GraphConv(want.shape[1], 5, weight=False, bias=False)
            want = conv(graph.add_self_loop(), want, weight=layer.weight)
        else:
            conv = dgl.nn.SAGEConv(want.shape[1], 5, "mean", bias=False)
            weights = {"fc_neigh.weight": layer.weight.T, "fc_self.weight": layer.self_weight.T}
            want = torch.func.functional_call(conv, weights, (graph, want))
        want = F.prelu(want + layer.bias, layer.slope)
    features = (
        SparseFeatures(ops.Adjacency(sp.csr_array(x.numpy())), x)
        if sparse
        else Features(x, constant=True)
    )
    got = encoder([Neighbourhood(a, x)] * 3, features)
    same_values_and_gradients(got, want, list(encoder.parameters()))
    torch.testing.assert_close(encoder(graph, x), want)


def test_edge_weights_count_in_the_degrees():
    a = graphs.undirected_adjacency(30, *EDGES, np.linspace(0.5, 3, 60))
    looped = torch.from_numpy(a.toarray() + np.eye(30))
    scale, h = looped.sum(1) ** -0.5, matrix(30, 4).requires_grad_()
    want = (scale[:, None] * looped * scale) @ h
    same_values_and_gradients(Neighbourhood(a, h).gcn(h), want, h)


@needs_dgl
def test_aggregation_over_a_block():
    block, h = graphs.undirected_adjacency(30, *EDGES)[:8], matrix(30, 4).requires_grad_()
    scales = np.linspace(1, 2, 8), np.linspace(1, 3, 30)
    want = torch.from_numpy(scales[0][:, None] * block.toarray() * scales[1]) @ h
    same_values_and_gradients(aggregation.DglAggregation(block, *scales, h)(h), want, h)


def test_sparse_features_stay_sparse():
    x = Features.from_array(sp.eye_array(100, format="csr"), torch.empty(0))
    assert isinstance(x, SparseFeatures)


def test_alignment_in_chunks_can_be_weighted(monkeypatch):
    monkeypatch.setattr(dense, "CHUNK_ELEMENTS", 50)
    predictor, h, target = (
        Predictor(6, 4).double(),
        matrix(30, 6).requires_grad_(),
        matrix(30, 6, 1),
    )
    want = -F.cosine_similarity(predictor(h), target).mean()
    got = alignment_loss(predictor, h, target)
    same_values_and_gradients(3 * got, 3 * want, [h, *predictor.parameters()])
