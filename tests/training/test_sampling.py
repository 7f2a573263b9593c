import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from sgrl_dgl import SGRL, InputError, evaluate, graphs, load_graph, matrices, memory, ops
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.nn import aggregation, alignment_loss
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.features import Features
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.nn.seeding import CPU, seeded
from sgrl_dgl.training import layerwise
from sgrl_dgl.training.sampling import NeighbourSampler, choose_without_replacement
from tests.support import begun, needs_dgl, replaced, small_graph
from tests.training.batches import DOUBLE, A, X, gradients, make, sampled

NODES = np.random.default_rng(0).permutation(120)[:37]
MODELS = [{}, {"hops": 0}, {"hops": 3, "layers": 2}, {"encoder": "sage", "layers": 2}]
THROUGH = [pytest.param("dgl", marks=needs_dgl), "kernel"]


def whole_batch(settings, x):
    x = Features.from_array(x, DOUBLE)
    return Batch.from_whole(Neighbourhood(A, DOUBLE), x, settings.layers, settings.hops)


@pytest.mark.parametrize("through", THROUGH)
@pytest.mark.parametrize("features", X)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_every_neighbour_gives_the_whole_graphs_gradients(monkeypatch, model, features, through):
    method, settings = make(**model)
    whole = whole_batch(settings, X[features])
    h_target = method.target(whole.layers, whole.features)[NODES]
    want = {
        "alignment": alignment_loss(method.predictor, method.embed(whole)[NODES], h_target),
        "scattering": ops.scattering_loss(h_target),
    }
    want = gradients(method, want)
    monkeypatch.setattr(aggregation, "dgl_supports", lambda device: through == "dgl")
    got = gradients(method, method.loss(sampled(settings, NODES, X[features])[0]))
    torch.testing.assert_close(got, want, atol=1e-9, rtol=0)


@pytest.mark.parametrize("through", THROUGH)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_fast_recipes_walks_give_the_whole_graphs_gradients(monkeypatch, model, through):
    """The walks that a sampled batch draws are replayed on the whole graph."""
    monkeypatch.setattr(aggregation, "dgl_supports", lambda device: through == "dgl")
    method, settings = make("fast", **model)
    batch, inputs = sampled(settings, NODES, X["dense"])
    whole, walks = whole_batch(settings, X["dense"]), []

    def recorded(rows, steps):
        found = type(batch).starts_and_ends(batch, rows, steps)
        starts, ends = inputs[found.numpy()].reshape(2, -1)
        reach = np.linalg.matrix_power(A.toarray() + np.diag(A.sum(axis=1) == 0), steps)
        assert np.isin(starts, NODES).all()
        assert (reach[starts, ends] > 0).all()
        walks.append(torch.from_numpy(inputs[found.numpy()]))
        return found

    def replayed(rows, steps):
        Batch.starts_and_ends(whole, rows, steps)  # So that dropout draws the same numbers next.
        return walks.pop(0)

    vars(batch)["starts_and_ends"], vars(whole)["starts_and_ends"] = recorded, replayed
    found = []
    for one in batch, whole:
        with seeded(CPU, 0):
            found.append(gradients(method, method.loss(one)))
    assert all(gradient.any() for gradient in found[0].values())
    torch.testing.assert_close(*found, atol=1e-9, rtol=0)


def test_sampled_aggregation_is_unbiased():
    sampler, h = NeighbourSampler(HostGraph(A), DOUBLE), torch.from_numpy(X["dense"][:, :4]) + 3
    draws = []
    for seed in range(400):
        (block,), inputs = sampler.sample_blocks(NODES, (2,), seed)
        assert np.diff(block.matrix.indptr).max() == 2
        torch.testing.assert_close(block.gcn(h[inputs]), ops.propagate(block.a_hat, h[inputs]))
        draws.append(torch.cat([block.gcn(h[inputs]), block.mean(h[inputs])]).numpy())
    mean = (A @ h.numpy()) / np.maximum(A.sum(axis=1), 1e-9)[:, None]
    want = np.vstack([(graphs.normalised_adjacency(A) @ h.numpy())[NODES], mean[NODES]])
    errors = np.std(draws, axis=0) / np.sqrt(len(draws))
    assert (np.abs(np.mean(draws, axis=0) - want) < 4.5 * errors + 1e-9).all()
    assert 0.005 < np.median(errors) < 0.05


@pytest.mark.parametrize("density", [0.02, 0.3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hops": 0},
        {"recipe": "paper", "hops": 3},
        {"recipe": "paper", "encoder": "sage", "layers": 2},
    ],
    ids=str,
)
def test_layerwise_inference_is_exact(monkeypatch, tmp_path, settings, density):
    monkeypatch.setattr(layerwise, "VALUES_PER_RANGE", 1000)
    data = small_graph(density=density)
    model = SGRL(hidden_dim=96, epochs=2, batch_size=50, fanout=2, **settings)
    z = model.fit_transform(data, out=tmp_path / "z.npy")
    assert isinstance(z, np.memmap)
    assert [file.name for file in tmp_path.iterdir()] == ["z.npy"]
    assert np.array_equal(model.transform(data), z)
    np.testing.assert_allclose(model.set_params(batch_size=None).transform(data), z, atol=1e-5)


def test_an_epoch_visits_every_node_once_and_the_default_keeps_the_steps():
    trainer = begun(small_graph(), recipe="paper", hidden_dim=4, batch_size=50)[1]
    assert (trainer.steps_per_epoch, trainer.settings.epochs) == (3, 234)
    first, second = (np.concatenate(trainer.batches.output_nodes(epoch)) for epoch in (0, 1))
    assert sorted(first) == sorted(second) == list(range(120))
    assert list(first) != list(second)


def test_every_subset_of_neighbours_is_as_likely():
    drawn = np.sort(choose_without_replacement(np.full(20_000, 5), 3, np.random.default_rng(0)))
    subsets, counts = np.unique(drawn, axis=0, return_counts=True)
    assert subsets.tolist() == [list(c) for c in itertools.combinations(range(5), 3)]
    np.testing.assert_allclose(counts, 2000, rtol=0.08)


def test_draws_depend_on_the_seed_and_not_on_the_threads(threads):
    def drawn(count, seed):
        threads(count)
        inputs = sampler.sample_blocks(np.arange(0, 3000, 2), (1,), seed)[1]
        assert torch.get_num_threads() == count
        return list(inputs)

    sampler = NeighbourSampler(HostGraph(small_graph(3000).adjacency), DOUBLE)
    assert drawn(1, seed=0) == drawn(3, seed=0) != drawn(3, seed=1)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_start_from_a_sample_reads_the_true_neighbourhoods(form):
    x = form(X["dense"] * np.linspace(1, 3, 30) * (X["dense"] > 0))
    whole, by_rows = (
        PrincipalProjection.fit(x, HostGraph(A), 30, 0, 0, rows) for rows in (None, np.arange(120))
    )
    np.testing.assert_allclose(
        np.abs(whole.directions.T @ by_rows.directions)[:5, :5], np.eye(5), atol=1e-3
    )
    assert by_rows.edge_correlation == pytest.approx(whole.edge_correlation)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_mapped_features_are_never_loaded_whole(tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(matrices, "CHUNK_VALUES", 2**16)
    monkeypatch.setattr("sgrl_dgl.features.principal.CHUNK_VALUES", 2**16)
    monkeypatch.setattr("sgrl_dgl.features.evidence.EDGES_PER_SAMPLE", 2000)
    monkeypatch.setattr(layerwise, "VALUES_PER_RANGE", 2**19)
    nodes, rng = 100_000, np.random.default_rng(0)
    y, ends = np.arange(nodes) % 2, rng.integers(nodes // 2, size=(2, 50_000)) * 2
    np.save(tmp_path / "edges.npy", np.hstack([ends, ends + 1]))
    np.save(tmp_path / "x.npy", rng.random((nodes, 128), np.float32) + np.eye(128, dtype="f")[y])
    data = load_graph(tmp_path / "edges.npy", tmp_path / "x.npy", mmap=True)
    model = SGRL(recipe, 16, epochs=2 * (recipe == "fast"), batch_size=2000, fanout=2)
    tracemalloc.start()
    z = model.fit_transform(data, out=tmp_path / "z.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * data.features.nbytes
    assert not data.features.flags.writeable
    scores = evaluate(z, y, labels_per_class=200, splits=1)
    assert scores.accuracy > 0.7
    assert "a sample of 50,000 of the 100,000 labels" in scores.protocol


def test_mapped_features_keep_their_rows_order(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3))
    (tmp_path / "ids").write_text("c\na\nb\n")
    (tmp_path / "edges.csv").write_text("source,target\na,b\n")
    files = {"features": tmp_path / "x.npy", "ids": tmp_path / "ids", "mmap": True}
    data = load_graph(tmp_path / "edges.csv", **files)
    assert data.node_ids == ["c", "a", "b"]
    assert data.adjacency.toarray().tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]
    (tmp_path / "edges.csv").write_text("source,target\na,d\n")
    with pytest.raises(InputError, match=r"'d'.*a row for every node"):
        load_graph(tmp_path / "edges.csv", **files)


def test_a_graph_that_does_not_fit_is_told_the_flags_that_make_it_fit(monkeypatch):
    data = small_graph(6000)
    monkeypatch.setattr(memory, "available_bytes", lambda: 15e6)
    with pytest.raises(InputError, match="batches with batch_size=1024"):
        SGRL("paper", 128).fit(data)
    assert len(SGRL("paper", 128, epochs=1, batch_size=300, fanout=2).fit(data).history_) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fanout": 5}, "goes with batch_size"),
        ({"batch_size": 1}, "2 or more"),
        ({"batch_size": 8, "fanout": 0}, "-1 for every neighbour"),
        ({"batch_size": 8, "fanout": [1, 2, 3]}, "each of 2 hops"),
        ({"batch_size": 8, "method": "dgi"}, "belongs to sgrl"),
        ({"batch_size": 8, "encoder": torch.nn.Linear}, "built-in encoder"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        SGRL(**settings).fit(small_graph())


def test_no_edges_and_no_features():
    bare = replaced(small_graph(), adjacency=sp.csr_array((120, 120)))
    for data in bare, replaced(small_graph(), features=None):
        assert SGRL(hidden_dim=8, epochs=2, batch_size=500).fit_transform(data).std() > 0
