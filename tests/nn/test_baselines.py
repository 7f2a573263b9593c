"""Each baseline against its paper's equations, written densely."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sgrl_dgl import SGRL, InputError, evaluate, graphs
from sgrl_dgl.methods import grace
from sgrl_dgl.methods.bgrl import BGRL
from sgrl_dgl.methods.dgi import DGI
from sgrl_dgl.nn import Batch, Encoder
from sgrl_dgl.nn.encoders import BatchNorm
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops import dense
from sgrl_dgl.ops.dense import unit_rows
from tests.support import small_graph

DATA = small_graph()
VIEWS = (0.3, 0.2), (0.1, 0.4)


@pytest.fixture(params=[0.03, 0.3], ids=["sparse", "dense"])
def batch(request):
    data = small_graph(density=request.param)
    like = torch.empty(0, dtype=torch.float64)
    return Batch.from_whole(
        Neighbourhood(data.adjacency, like), Features.from_array(data.features, like), 1, 0
    )


def gcn(encoder, graph, x):
    layer = encoder.layers[0]
    a_hat = torch.from_numpy(graphs.normalised_adjacency(graph.matrix).toarray())
    return F.prelu(a_hat @ x.double() @ layer.weight + layer.bias, layer.slope)


def check(method, batch, plain):
    def outcome(loss):
        torch.manual_seed(1)
        value = loss()
        return value, torch.autograd.grad(value, method.parameter_groups()["online"])

    method.double()
    ours = outcome(lambda: sum(method.loss(batch).values()))
    torch.testing.assert_close(ours, outcome(plain), atol=1e-9, rtol=1e-9)


def views(batch):
    return [
        (layers[0], x.tensor) for layers, x in (batch.augmented_input(*rates) for rates in VIEWS)
    ]


def test_dgi(batch):
    method, graph, x = DGI(Encoder(30, 8), 8), batch.layers[0], batch.features.tensor

    def plain():
        h, fake = (gcn(method.online, graph, rows) for rows in (x, x[torch.randperm(120)]))
        chance = torch.sigmoid(torch.cat([h, fake]) @ method.discriminator @ h.mean(0).sigmoid())
        return F.binary_cross_entropy(chance, (torch.arange(240) < 120).double())

    check(method, batch, plain)


def test_grace_in_chunks(batch, monkeypatch):
    monkeypatch.setattr(dense, "CHUNK_ELEMENTS", 240 * 7)
    method = grace.GRACE(Encoder(30, 8), 8, VIEWS, 0.4)

    def one_way(u, v):
        between, within = (u @ v.T / 0.4).exp(), (u @ u.T / 0.4).exp()
        return -(between.diag() / (between.sum(1) + within.sum(1) - within.diag())).log().mean()

    def plain():
        u, v = (unit_rows(method.projector(gcn(method.online, *w))) for w in views(batch))
        return (one_way(u, v) + one_way(v, u)) / 2

    check(method, batch, plain)


def test_infonce_never_holds_all_pairs():
    u = F.normalize(torch.randn(4000, 8)).requires_grad_()
    with torch.profiler.profile(profile_memory=True) as profile:
        grace.negative_term(u, 0.5).backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < largest <= 4.01 * dense.CHUNK_ELEMENTS < 4000**2


def test_bgrl(batch):
    method = BGRL(Encoder(30, 8), 8, VIEWS, 0.9)

    def plain():
        first, second = views(batch)
        cosines = [
            F.cosine_similarity(method.predictor(gcn(method.online, *a)), gcn(method.target, *b))
            for a, b in ((first, second), (second, first))
        ]
        return -torch.cat(cosines).mean()

    check(method, batch, plain)
    before = method.target.layers[0].weight.clone()
    method.online.layers[0].weight.data += 1
    method.after_step()
    torch.testing.assert_close(method.target.layers[0].weight, before + 0.1)


def test_batch_norm_holds_for_tiny_values_after_a_short_training():
    norm, h = BatchNorm(3), 1e-3 * torch.randn(500, 3)
    for _ in range(30):
        in_training = norm(h)
    torch.testing.assert_close(norm.eval()(h), in_training, rtol=0.05, atol=0.02)


def test_a_view_drops_whole_edges_and_whole_columns(batch):
    torch.manual_seed(0)
    before = batch.layers[0].matrix.copy()
    (graph,), x = batch.augmented_input(0.3, 0.5)
    assert (graph.matrix != graph.matrix.T).nnz == (batch.layers[0].matrix != before).nnz == 0
    assert graph.matrix.nnz / before.nnz == pytest.approx(0.7, abs=0.07)
    kept = x.tensor.any(dim=0)
    assert 7 < kept.sum() < 23
    assert torch.equal(x.tensor[:, kept].double(), batch.features.tensor[:, kept].double())


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "dgi", "layers": 2},
        {"method": "grace", "temperature": 0.5, "drop_edges": 0.2, "encoder": "sage"},
        {"method": "bgrl"},
        {"method": "bgrl", "without": "batch-norm"},
    ],
    ids=str,
)
def test_a_baseline_trains_and_is_stored(tmp_path, settings):
    model = SGRL(hidden_dim=16, epochs=25, **settings)
    z = model.fit_transform(DATA)
    assert sum(model.history_[-1].values()) < sum(model.history_[0].values())
    assert evaluate(z, DATA.labels, 0.3, splits=2).accuracy > 0.85
    has_norm = any("running_mean" in name for name in model.module_.state_dict())
    assert has_norm == (settings == {"method": "bgrl"})
    model.save(tmp_path)
    loaded = SGRL.load(tmp_path)
    assert np.array_equal(loaded.transform(DATA), z)
    assert np.array_equal(loaded.fit_transform(DATA), z)


@pytest.mark.parametrize(
    ("part", "same"), [("tcm", {"hops": 0}), ("ema", {"momentum": 1}), ("rsm", {"target_lr": 0})]
)
def test_an_ablation_is_a_setting(part, same):
    without, explicit, whole = (
        SGRL("paper", 8, epochs=3, **settings).fit_transform(DATA)
        for settings in ({"without": [part]}, same, {})
    )
    assert np.array_equal(without, explicit)
    assert not np.array_equal(without, whole)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "simclr"}, "one of sgrl, dgi"),
        ({"method": "dgi", "hops": 2}, "hops belongs to sgrl"),
        ({"method": "dgi", "recipe": "fast"}, "variant of sgrl"),
        ({"temperature": 0.5}, "belongs to grace"),
        ({"without": "batch-norm"}, "belongs to bgrl"),
        ({"without": "tcm", "hops": 2}, "means hops=0"),
        ({"without": "predictor"}, "one of tcm"),
        ({"method": "grace", "drop_edges": [0.1, 2]}, "from 0 to 1"),
        ({"method": "grace", "temperature": 0}, "above 0"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        SGRL(**settings).fit(DATA)
