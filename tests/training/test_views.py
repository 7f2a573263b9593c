"""The views of the `fast` recipe."""

import dataclasses

import numpy as np
import pytest
import torch

from sgrl_dgl import SGRL
from sgrl_dgl.features import views
from sgrl_dgl.features.views.base import ColumnBlock, GraphView
from sgrl_dgl.methods.fast import FastSGRL
from sgrl_dgl.methods.fast_constants import FastConstants
from tests.support import FIXTURES, begun, replaced, small_graph


def all_views(model):
    return [*model.method.views, *model.graph_views.views]


@pytest.mark.parametrize("has_features", [True, False])
def test_each_view_fills_its_columns_at_its_weight(has_features):
    data = small_graph() if has_features else replaced(small_graph(), features=None)
    model, _, graph = begun(data, hidden_dim=384, epochs=0)
    z, start = model.embed_to_memory(graph), 0
    names = [view.name for view in all_views(model)]
    assert names == ["neighbourhood", "own", "position", "role"] + ["topics"] * has_features
    for view in all_views(model):
        lengths = np.linalg.norm(z[:, start : start + view.width], axis=1)
        np.testing.assert_allclose(lengths, view.weight, atol=1e-4, err_msg=view.name)
        start += view.width
    assert start == 384


class Parity(GraphView):
    name = "parity"
    BLOCKS = (ColumnBlock("parity", share=4, weight=3, min_width=1, max_width=1),)

    def fit(self, graph, read_features, seed):
        self.signs = np.array([1, -1], np.float32)

    def transform(self, graph, read_features):
        degrees = graph.degrees[graph.local_nodes].astype(int)
        return [torch.from_numpy(self.signs[degrees % 2, None])]

    def state_dict(self):
        return {"signs": self.signs}

    def load_state_dict(self, state):
        self.signs = state["signs"]


def test_a_new_view_is_a_class_and_an_entry_in_the_list(monkeypatch, tmp_path):
    stored = SGRL.load(FIXTURES / "format_2/bare")
    monkeypatch.setattr(views, "VIEWS", (*views.VIEWS, Parity))
    # These defaults are read from the list when the module is imported.
    defaults = dataclasses.replace(FastSGRL.DEFAULTS, constants=FastConstants.from_views())
    monkeypatch.setattr(FastSGRL, "DEFAULTS", defaults)

    data, model = small_graph(), SGRL(hidden_dim=192, epochs=1)
    z = model.fit_transform(data)
    assert list(z[:, -1]) == list(np.where(data.adjacency.sum(axis=1) % 2, -3, 3))
    model.save(tmp_path)
    assert np.array_equal(SGRL.load(tmp_path).transform(data), z)
    assert SGRL.load(FIXTURES / "format_2/bare").model_id_ == stored.model_id_
    assert "parity" not in SGRL.load(FIXTURES / "format_2/bare")._model.state_dict()["structure"]
    with pytest.raises(ValueError, match="weight_without_features"):
        ColumnBlock("parity", share=1, weight=1, share_without_features=1)
