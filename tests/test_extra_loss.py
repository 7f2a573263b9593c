"""A researcher's own loss, in any recipe."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sgrl_dgl import SGRL, InputError, TrainingError
from tests.support import small_graph

DATA = small_graph()
MODELS = [{}, {"recipe": "paper"}, {"method": "grace"}, {"batch_size": 40, "fanout": -1}]


def quick(**settings):
    return SGRL(**{"hidden_dim": 8, "epochs": 15} | settings)


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_it_sees_the_embeddings_of_its_nodes_and_changes_nothing_by_itself(settings):
    seen = []

    def nothing(z, nodes):
        seen.append((z.detach().numpy(), nodes))
        return 0 * z.sum()

    z = quick(**settings).fit_transform(DATA, extra_loss=nothing)
    np.testing.assert_allclose(z, quick(**settings).fit_transform(DATA), atol=1e-4)
    rows, nodes = seen[0]
    np.testing.assert_allclose(
        rows, quick(**settings, epochs=0).fit_transform(DATA)[nodes], atol=1e-5
    )


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_it_is_minimised_and_logged(tmp_path, settings):
    model = quick(**settings)
    z = model.fit_transform(DATA, extra_loss=lambda z, nodes: {"first": -100 * z[:, 0].mean()})
    assert z[:, 0].mean() > quick(**settings).fit_transform(DATA)[:, 0].mean()
    assert model.history_[-1]["first"] < model.history_[0]["first"]
    model.save(tmp_path)
    assert np.array_equal(SGRL.load(tmp_path).transform(DATA), z)


def test_a_module_is_trained_too():
    class Supervised(nn.Linear):
        def forward(self, z, nodes):
            return F.cross_entropy(super().forward(z), torch.tensor(DATA.labels)[nodes])

    head = Supervised(8, 3)
    before = head.weight.clone()
    assert "extra" in quick().fit(DATA, extra_loss=head).history_[0]
    assert not torch.equal(head.weight, before)


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda z, nodes: z.sum(1), InputError, "scalar tensors"),
        (lambda z, nodes: z.sum().detach(), InputError, "with gradients"),
        (lambda z, nodes: {"alignment": z.sum()}, InputError, "has a loss called 'alignment'"),
        (lambda z, nodes: z.sum() * np.nan, TrainingError, "extra loss is nan.*extra_loss"),
    ],
)
def test_a_broken_contract_is_named(loss, error, message):
    with pytest.raises(error, match=message):
        quick().fit(DATA, extra_loss=loss)
