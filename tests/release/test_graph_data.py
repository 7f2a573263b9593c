"""`GraphData`, as the loaders give it and as programs change it."""

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import SGRL, GraphData, load_dataset, load_graph
from tests.release.common import EDGES, IDS, edge_index, feature_matrix


def embedded(*inputs):
    return SGRL("paper", 4, epochs=2).fit_transform(*inputs)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


def dense(features):
    assert isinstance(features, np.ndarray | sp.csr_array)
    return features.toarray() if sp.issparse(features) else features


def test_the_attributes_of_files(data):
    assert isinstance(data, GraphData)
    assert isinstance(data.name, str)
    assert data.node_ids == IDS
    assert_same(dense(data.features), feature_matrix())
    assert data.labels.tolist() == [0, 1, 2] * 15 + [-1] * 3
    assert data.feature_names == [f"w{i}" for i in range(6)]
    assert data.class_names == ["a", "b", "c"]
    assert data.splits is None
    assert {type(note) for note in data.notes} == {str}


def test_what_is_not_given_is_none():
    data = load_graph(EDGES)
    assert [data.features, data.labels, data.feature_names, data.class_names] == [None] * 4


def test_the_demo():
    data = load_dataset("demo")
    assert data.features.shape == (2000, 2000)
    assert (len(data.node_ids), len(set(data.labels))) == (2000, 8)


def test_features_can_stay_on_disk():
    np.save("edges.npy", edge_index())
    np.save("features.npy", feature_matrix())
    features = load_graph("edges.npy", "features.npy", mmap=True).features
    assert not features.flags.owndata
    assert_same(features, feature_matrix())


def test_the_graph_is_undirected_int32_dgl(dgl, data):
    assert isinstance(data.graph, dgl.DGLGraph)
    assert (data.graph.idtype, data.graph.num_nodes()) == (torch.int32, 48)
    edges = edge_index().T.tolist()
    both = sorted(edges + [edge[::-1] for edge in edges])
    assert sorted(torch.stack(data.graph.edges(), 1).tolist()) == both


def test_changes_to_its_features_are_used(data):
    data.features[:] = feature_matrix()[::-1]
    assert_same(embedded(data), embedded(edge_index(), feature_matrix()[::-1]))


def test_weights_set_on_its_graph_are_used(dgl, data):
    unweighted = embedded(data)
    source, target = (ends.numpy() for ends in data.graph.edges())
    weights = 1 + (source + target) % 5
    data.graph.edata["weight"] = torch.tensor(weights, dtype=torch.float32)
    expected = embedded(sp.csr_array((weights, (source, target))), feature_matrix())
    assert np.abs(expected - unweighted).max() > 1e-2
    assert_same(embedded(data), expected)
