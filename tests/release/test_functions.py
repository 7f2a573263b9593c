"""What the scores, the neighbour lists and the ops give."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from sgrl_dgl import SGRL, evaluate, evaluate_links, most_similar, ops, suggest_links
from sgrl_dgl.evaluation.scores import Scores
from tests.release.common import IDS, assert_starts_with, edge_index

Z = np.random.default_rng(0).normal(size=(48, 4)).astype(np.float32)


def test_scores_have_their_attributes():
    labels = np.arange(30) % 3
    scores = evaluate(np.eye(3)[labels], labels)
    assert isinstance(scores, Scores)
    found = scores.accuracy, scores.accuracy_std, scores.macro_f1, scores.nmi, scores.homogeneity
    assert found == pytest.approx((1, 0, 1, 1, 1))
    assert len(scores.accuracies) == len(scores.macro_f1s) == len(scores.splits) == 10
    assert isinstance(scores.protocol, str)
    train, test, validation = split = scores.splits[0]
    assert (len(train), len(test), validation) == (3, 27, None)
    assert (len(split.train), len(split.test), split.validation) == (3, 27, None)


def test_splits_are_drawn_or_given():
    labels = ["a", "b", "c"] * 15 + [None, np.nan, -1]
    drawn = evaluate(Z, labels, labels_per_class=1, splits=1)
    assert [len(part) for part in drawn.splits[0][:2]] == [3, 42]
    assert evaluate(Z, labels, splits=drawn.splits).accuracies == drawn.accuracies
    nodes = np.arange(48)
    given = [(nodes[:9], nodes[9:45]), (nodes < 9, (nodes >= 18) & (nodes < 45), nodes[9:18])]
    assert len(evaluate(Z, labels, splits=given).accuracies) == 2


def test_link_scores(data):
    table = evaluate_links(SGRL("paper", 4, epochs=1), data)
    assert_starts_with(table.columns, ["recall", "auc"])
    assert_starts_with(table.index, ["suggested", "trained", "untrained", "resource_allocation"])


def test_the_most_similar_nodes_are_ranked_by_cosine():
    table = most_similar(Z, 0)
    assert_starts_with(table.columns, ["node", "rank", "other", "score"])
    unit = Z / np.linalg.norm(Z, axis=1, keepdims=True)
    order = np.argsort(-unit @ unit[0])[1:11]
    assert table["other"].tolist() == order.tolist()
    assert table["rank"].tolist() == list(range(1, 11))
    np.testing.assert_allclose(table["score"], unit[order] @ unit[0], atol=1e-4)
    assert len(most_similar(Z, top=2)) == 96
    named = most_similar(pd.DataFrame(Z, index=IDS), ["n00", "n05"], top=1)
    assert named["node"].tolist() == ["n00", "n05"]
    assert named["other"].iloc[0] == IDS[order[0]]


def test_suggested_links_leave_out_the_neighbours(data):
    table = suggest_links(Z, data)
    assert_starts_with(table.columns, ["node", "rank", "other", "score"])
    assert len(table) == 480
    pairs = set(zip(table["node"], table["other"], strict=True))
    assert not any((a, b) in pairs or (b, a) in pairs for a, b in edge_index().T)


def test_the_ops_follow_their_equations():
    a = np.random.default_rng(0).random((48, 48)).round() / 48
    adj, dense = ops.Adjacency(sp.csr_array(a)).to("cpu"), torch.tensor(a)
    h = torch.tensor(Z, dtype=torch.float64, requires_grad=True)
    close = torch.testing.assert_close

    def scattering(rows):
        unit = torch.nn.functional.normalize(rows)
        return -(unit - unit.mean(0)).square().sum(1).mean()

    assert (adj.shape, adj.device) == ((48, 48), torch.device("cpu"))
    close(ops.propagate(adj, h), dense @ h)
    close(ops.propagate(adj.transpose(), h), dense.T @ h)
    close(ops.tcm(adj, h, 0), 2 * h)
    close(ops.tcm(adj, h, 2), dense @ dense @ h + h)
    close(ops.scattering_loss(h), scattering(h))
    close(ops.tcm_scatter(adj, h), (dense @ h + h, scattering(dense @ h + h)))
    close(ops.tcm_scatter(adj, h, h[:9]), (dense @ h + h, scattering(h[:9])))
    blocks = [ops.Adjacency(sp.csr_array(part)) for part in (a[:20], a[:5, :20])]
    close(ops.tcm(blocks, h, 2), dense[:5, :20] @ dense[:20] @ h + h[:5])
    assert isinstance(ops.backend_name(), str)


def test_the_adjacency_of_a_graph_is_normalised(dgl):
    graph = dgl.graph(([0], [1]))
    graph.edata["weight"] = torch.tensor([3.0])
    found = ops.propagate(ops.Adjacency.from_graph(graph), torch.eye(2))
    torch.testing.assert_close(found, torch.tensor([[0.25, 0.75], [0.75, 0.25]]))
