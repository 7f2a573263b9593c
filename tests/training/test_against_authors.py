"""Float64 agreement with numbers from the authors' code."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs, ops
from sgrl_dgl.features.preprocessing import BinaryRows
from sgrl_dgl.features.views.stack import GraphViewStack
from sgrl_dgl.model import Model
from sgrl_dgl.nn import aggregation
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.features import Features, SparseFeatures
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops import dense
from sgrl_dgl.training.loop import Trainer, WholeGraph
from sgrl_dgl.training.settings import Settings
from tests.support import FIXTURES

WANT = dict(np.load(FIXTURES / "one_step.npz"))
SETTINGS = Settings("paper", epochs=5, online_lr=1e-2, target_lr=3e-3, hidden_dim=12)
NAMES = {
    f"{side}.layers.0.{part}": f"{side}_{part}"
    for side in ("online", "target")
    for part in ("weight", "bias", "slope")
} | {
    "predictor.first.weight": "predictor_weight1",
    "predictor.first.bias": "predictor_bias1",
    "predictor.slope": "predictor_slope",
    "predictor.second.weight": "predictor_weight2",
    "predictor.second.bias": "predictor_bias2",
}


def as_ours(name, array):
    return array.T if name.endswith("0.weight") else array


def same(got, want):
    np.testing.assert_allclose(got.detach().cpu().numpy(), want, rtol=0, atol=1e-9)


@pytest.fixture(params=["dense", "sparse", "in chunks", "without DGL kernels"])
def setup(request, device, monkeypatch):
    if request.param == "in chunks":
        monkeypatch.setattr(dense, "CHUNK_ELEMENTS", 100)
        monkeypatch.setattr(aggregation, "MIN_TILE", 5)
    if request.param == "without DGL kernels":
        monkeypatch.setattr(aggregation, "dgl_supports", lambda device: False)
    method = Model(SETTINGS, None, BinaryRows(20), GraphViewStack([]), device).method.double()
    method.load_state_dict({n: torch.tensor(as_ours(n, WANT[key])) for n, key in NAMES.items()})
    x = torch.tensor(WANT["features"], device=device)
    graph = Neighbourhood(graphs.undirected_adjacency(40, *WANT["edges"].T), x)
    features = Features(x, constant=True)
    if request.param != "dense":
        features = SparseFeatures(ops.Adjacency(sp.csr_array(WANT["features"])).to(device), x)
    return method, lambda hops: Batch.from_whole(graph, features, 1, hops)


@pytest.mark.parametrize("hops", [1, 3])
def test_one_step(setup, hops):
    method, batch = setup[0], setup[1](hops)
    h_target = method.target(batch.layers, batch.features)
    same(method.online(batch.layers, batch.features), WANT["h_online"])
    same(h_target, WANT["h_target"])
    same(torch.autograd.grad(ops.scattering_loss(h_target), h_target)[0], WANT["grad_h_target"])
    same(method.embed(batch), WANT[f"k{hops}_h_topology"])

    losses = method.loss(batch)
    same(losses["alignment"], WANT[f"k{hops}_alignment_loss"])
    same(losses["scattering"], WANT["scattering_loss"])
    sum(losses.values()).backward()
    for name, parameter in method.named_parameters():
        prefix = "" if name.startswith("target") else f"k{hops}_"
        same(parameter.grad, as_ours(name, WANT[f"{prefix}grad_{NAMES[name]}"]))


def test_five_epochs(setup):
    method, batch = setup[0], setup[1](1)
    trainer = Trainer(method, WholeGraph(batch), SETTINGS)
    trainer.run()
    losses = [[epoch["alignment"], epoch["scattering"]] for epoch in trainer.history]
    same(torch.tensor(losses, dtype=torch.float64), WANT["five_epochs_losses"])
    same(method.embed(batch), WANT["five_epochs_embedding"])
    same(method.target(batch.layers, batch.features), WANT["five_epochs_h_target"])
