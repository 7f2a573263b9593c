"""The programs of the release's docs/extending.md, with fewer columns and epochs."""

import numpy as np
import torch
from torch import nn

from sgrl_dgl import SGRL, evaluate, load_dataset, ops
from sgrl_dgl.data import fit_preprocessor
from sgrl_dgl.nn import Batch, Encoder, Predictor, SGRLModel, alignment_loss, ema_update


def test_your_own_encoder(dgl):
    def encoder(in_dim, hidden_dim):
        return dgl.nn.GraphConv(in_dim, hidden_dim, activation=nn.PReLU())

    data = load_dataset("demo")
    model = SGRL(encoder=encoder, hidden_dim=8, epochs=2)
    model.fit(data, callback=lambda epoch, losses: print(epoch, losses))
    z = model.transform(data)
    model.save("mine")
    model = SGRL.load("mine", encoder=encoder)

    np.testing.assert_allclose(model.transform(data), z, atol=1e-5)


def test_your_own_loop(dgl):
    torch.manual_seed(0)
    data, width = load_dataset("demo"), 8
    x = fit_preprocessor(data.features)(data.features)
    batch = Batch.from_graph(data.graph, x)
    online, target = Encoder(x.shape[1], width), Encoder(x.shape[1], width)
    predictor = Predictor(width, width)
    optimiser = torch.optim.Adam(
        torch.nn.ModuleList([online, target, predictor]).parameters(), 1e-3
    )

    history = []
    for _ in range(3):
        h_online, h_target = (f(batch.layers, batch.features) for f in (online, target))
        h, scattering = ops.tcm_scatter(batch.topology, h_online, h_target)
        mine = (torch.corrcoef(h.T) - torch.eye(width)).square().mean()
        loss = alignment_loss(predictor, h, h_target) + scattering + 0.1 * mine
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        ema_update(target, online, momentum=0.99)
        history.append(loss.item())

    z = ops.tcm(batch.topology, online(batch.layers, batch.features))
    scores = evaluate(z, data.labels, splits=1)

    assert np.isfinite(history).all()
    assert 0 < scores.accuracy <= 1


def test_what_your_own_encoder_is_given(dgl, data):
    calls = []

    class Watched(nn.Linear):
        def forward(self, graph, features):
            calls.append((graph, "weight" in graph.edata, features))
            return super().forward(features)

    data.graph.edata["weight"] = torch.full([216], 2.0)
    SGRL("paper", 4, epochs=1, encoder=Watched).fit(data)
    graph, weighted, features = calls[0]
    assert isinstance(graph, dgl.DGLGraph)
    assert (graph.idtype, graph.num_edges(), weighted) == (torch.int32, 216 + 48, True)
    assert (features.dtype, features.layout, len(features)) == (torch.float32, torch.strided, 48)


def test_the_parts_as_one_module(dgl, data):
    x = fit_preprocessor(data.features)(data.features)
    batch = Batch.from_graph(data.graph, x, layers=2, hops=2)
    online, target = (Encoder(x.shape[1], 4, 2, "sage") for _ in range(2))
    model = SGRLModel(online, target, Predictor(4, 8), momentum=0)
    losses = model.loss(batch)
    assert {"alignment", "scattering"} <= losses.keys()
    sum(losses.values()).backward()
    model.after_step()
    torch.testing.assert_close(list(target.parameters()), list(online.parameters()))
    expected = ops.tcm(batch.topology, online(batch.layers, batch.features), 2)
    torch.testing.assert_close(model.embed(batch), expected)
