"""What each piece of the default recipe does. Accuracy alone would not miss most of them."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from sgrl_dgl import SGRL, GraphData, graphs
from sgrl_dgl.data.convert import as_graph_data
from sgrl_dgl.features.balancing import Balancer
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.features.views.diffusion import Diffusion
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.nn.seeding import CPU, seeded
from tests.support import begun, replaced, small_graph

DATA = small_graph()
WIDTH = 192  # Enough for every view.


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def ring(nodes):
    return graphs.undirected_adjacency(nodes, np.arange(nodes), (np.arange(nodes) + 1) % nodes)


def blocks(model, z):
    """The embeddings' columns, by the names of the views' blocks."""
    views = [*model.method.views, *model.graph_views.views]
    names = [block.name for view in views for block in view.BLOCKS]
    ends = np.cumsum([width for view in views for width in view.block_widths])
    return dict(zip(names, np.split(z, ends[:-1], axis=1), strict=True))


def untrained_blocks(data, **options):
    model, _, graph = begun(data, hidden_dim=WIDTH, epochs=0, **options)
    return blocks(model, model.embed_to_memory(graph))


def gradient_norms(loss, module):
    gradients = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)
    return sum(float(gradient.norm()) for gradient in gradients)


def test_edges_are_counted_in_at_their_targets():
    degrees = as_graph_data([[0, 2, 3], [1, 1, 1]]).edges.in_out_degrees
    assert degrees.tolist() == [[0, 1], [3, 0], [0, 1], [0, 1]]


def test_a_rare_word_outweighs_a_common_one():
    counts = np.zeros((20, 2))
    counts[:2, 0] = counts[:10, 1] = 1
    rare, common = Balancer.fit(counts).transform(counts).toarray()[0]
    assert rare > 2 * common > 0


def test_an_outlier_is_clipped():
    x = normal(200, 2)
    balancer = Balancer.fit(x)
    far, farther = balancer.transform(np.array([[1e2, 0], [1e6, 0]]))
    assert list(far) == list(farther)


def test_the_projection_is_centred():
    features = np.random.default_rng(0).poisson(0.4, (120, 30))
    features[:, 0] |= ~features.any(axis=1)
    s = PrincipalProjection.fit(features, HostGraph(DATA.adjacency), 8, 0, 0).transform(features)
    np.testing.assert_allclose((s[:, :-1] / s[:, -1:]).mean(axis=0), 0, atol=1e-4)


def test_weak_directions_are_damped_only_where_some_are_cut_off():
    x, graph = normal(120, 10) @ normal(10, 10), HostGraph(DATA.adjacency)
    cut, whole = (PrincipalProjection.fit(x, graph, rank, 0.1, 0).directions for rank in (6, 10))
    assert (np.diff(np.linalg.norm(cut, axis=0)) < -1e-3).all()
    np.testing.assert_allclose(np.linalg.norm(whole, axis=0), 1, atol=1e-4)


def test_features_weigh_little_if_noise_and_more_if_neighbours_differ():
    data = small_graph(600, density=1)
    source, target = np.random.default_rng(0).integers(600, size=(2, 3000))
    differ = data.labels[source] != data.labels[target]
    unlike = graphs.undirected_adjacency(600, source[differ], target[differ])
    usual, noise, heterophilous = (
        {name: np.linalg.norm(rows[0]) for name, rows in untrained_blocks(one).items()}
        for one in (
            data,
            replaced(data, features=normal(600, 30)),
            replaced(data, adjacency=unlike),
        )
    )
    for name in "neighbourhood", "learned", "given":
        assert noise[name] < 0.3 * usual[name]
    assert noise["near"] == pytest.approx(usual["near"])
    assert heterophilous["given"] > 2 * usual["given"]
    assert heterophilous["learned"] == pytest.approx(usual["learned"], rel=0.1)


def test_the_given_block_holds_the_leading_directions():
    data = small_graph(width=90, density=0.5)
    model, _, graph = begun(data, hidden_dim=WIDTH, epochs=0)
    given = blocks(model, model.embed_to_memory(graph))["given"]
    s = model.preprocessor.transform(graph.features)
    assert given.shape[1] < s.shape[1]
    np.testing.assert_allclose(unit(given), unit(s[:, : given.shape[1]]), atol=1e-5)


def test_the_learned_block_is_smoothed_over_the_edges():
    def change_in_neighbour(hops):
        model = SGRL(hidden_dim=WIDTH, epochs=0, hops=hops).fit(ring(120), x)
        moved = model.transform(ring(120), changed) - model.transform(ring(120), x)
        return np.abs(blocks(model._model, moved)["learned"][1]).max()

    x = DATA.features.toarray()
    changed = np.vstack([x[5], x[1:]])
    assert change_in_neighbour(hops=0) == 0
    assert change_in_neighbour(hops=1) > 1e-3


def test_the_far_position_reaches_further_than_the_near():
    found = untrained_blocks(GraphData.from_arrays("ring", ring(2000)))
    near, far = (unit(found[name]) for name in ("near", "far"))
    assert np.sum(near * np.roll(near, 9, axis=0), axis=1).mean() < 0.1
    assert np.sum(far * np.roll(far, 9, axis=0), axis=1).mean() > 0.4


def test_no_axis_of_the_position_swamps_the_rest():
    h = torch.from_numpy(normal(120, 2) * [100, 1]).float()
    first, second = Diffusion(HostGraph(DATA.adjacency), np.arange(120))._whiten(h).std(dim=0)
    assert 1 < first / second < 40


def test_a_position_follows_a_new_edge_between_known_nodes():
    model = SGRL(hidden_dim=WIDTH, epochs=0).fit(ring(200))
    shortcut = ring(200) + graphs.undirected_adjacency(200, np.array([0]), np.array([100]))
    before, after = (
        unit(blocks(model._model, model.transform(a))["near"]) for a in (ring(200), shortcut)
    )
    assert after[0] @ after[100] > before[0] @ before[100] + 0.2


def test_a_new_node_without_edges_is_placed_by_its_features():
    data = small_graph(300, density=1)
    model = SGRL(hidden_dim=WIDTH, epochs=0).fit(data.adjacency, data.features)
    grown = sp.block_diag([data.adjacency, sp.csr_array((30, 30))], format="csr")
    z = model.transform(grown, sp.vstack([data.features, data.features[:30]]))
    far = blocks(model._model, z)["far"]
    centres = np.array([far[:300][data.labels == label].mean(axis=0) for label in range(3)])
    assert np.mean((far[300:] @ centres.T).argmax(axis=1) == data.labels[:30]) > 0.9


def test_a_chain_of_new_nodes_is_placed_beside_the_known_node_that_it_hangs_on():
    model = SGRL(hidden_dim=WIDTH, epochs=0).fit(DATA.adjacency)
    n = DATA.num_nodes
    chain = graphs.undirected_adjacency(n + 3, np.array([0, n, n + 1]), np.array([n, n + 1, n + 2]))
    grown = sp.block_diag([DATA.adjacency, sp.csr_array((3, 3))], format="csr") + chain
    far = blocks(model._model, model.transform(grown))["far"]
    assert far[-1] @ far[0] > 0.9 * (far[0] @ far[0])


def test_the_role_is_centred_and_sees_the_neighbours_degrees():
    hub_and_pair = graphs.undirected_adjacency(
        22, np.array([0] * 19 + [20]), np.array([*range(1, 20), 21])
    )
    many = sp.block_diag([hub_and_pair] * 5 + [DATA.adjacency], format="csr")
    model, _, graph = begun(GraphData.from_arrays("roles", many), hidden_dim=WIDTH, epochs=0)
    (rows,) = model.graph_views.views[-1].transform(graph, None)
    leaf_of_hub, end_of_pair = rows[1], rows[20]  # Both have one edge.
    assert (leaf_of_hub - end_of_pair).abs().max() > 0.1
    assert rows.mean(dim=0).abs().max() < 1e-5


def test_each_loss_trains_its_own_networks():
    model, trainer, _ = begun(DATA, hidden_dim=WIDTH)
    method = model.method
    with seeded(CPU, 0):
        losses = method.loss(trainer.batches.batch(0, 0))
    trained_by = {
        "alignment": [method.online],
        "scattering": [method.target, method.own],
        "uniformity": [method.online, method.own],
        "attraction": [method.own],
    }
    assert losses.keys() == trained_by.keys()
    for name, modules in trained_by.items():
        assert min(gradient_norms(losses[name], module) for module in modules) > 1e-4, name


def test_training_draws_neighbours_together_in_the_learned_block():
    def cosine_of_neighbours(epochs):
        model = SGRL(hidden_dim=WIDTH, epochs=epochs, hops=0, without="rsm")
        u = unit(blocks(model.fit(DATA)._model, model.transform(DATA))["learned"])
        return np.sum(u[sources] * u[targets], axis=1).mean()

    sources, targets = DATA.adjacency.nonzero()
    assert cosine_of_neighbours(5) > cosine_of_neighbours(0) + 0.1


def test_what_the_encoders_read_in_a_step():
    model, trainer, graph = begun(DATA, hidden_dim=WIDTH)
    read = {}
    for name in "target", "own":
        hook = lambda _, arguments, name=name: read.update({name: arguments})  # noqa: E731
        getattr(model.method, name).register_forward_pre_hook(hook)
    trainer.train_step()
    s = model.preprocessor.transform(graph.features)
    smoothed = graphs.normalised_adjacency(DATA.adjacency) @ s
    np.testing.assert_allclose(read["target"][1].tensor, smoothed, atol=1e-5)
    assert float((read["own"][0] == 0).float().mean()) == pytest.approx(0.3, abs=0.03)


def test_the_target_follows_the_online_encoder():
    model, trainer, _ = begun(DATA, hidden_dim=WIDTH, epochs=1, target_lr=0.0, momentum=0.5)
    weights = [encoder.layers[0].weight for encoder in (model.method.online, model.method.target)]
    start = weights[0].detach().clone()
    trainer.run()
    assert (weights[0] - start).abs().max() > 1e-3
    torch.testing.assert_close(weights[1], (start + weights[0]) / 2)


def test_the_steps_shrink_to_a_tenth():
    _, trainer, _ = begun(DATA, hidden_dim=WIDTH, epochs=10)
    rates = []
    trainer.run(lambda: rates.append(trainer.optimiser.learning_rates["online"]))
    assert rates[0] == pytest.approx(6e-3)
    assert 6e-4 <= rates[-1] < 8e-4


def test_each_step_draws_other_nodes():
    frozen = SGRL(hidden_dim=WIDTH, epochs=3, online_lr=0, target_lr=0).fit(DATA)
    assert len({epoch["uniformity"] for epoch in frozen.history_}) == 3


def test_a_sampled_batch_serves_eight_steps():
    batches = begun(DATA, hidden_dim=WIDTH, batch_size=20)[1].batches
    first, eighth, ninth = (batches.batch(epoch, 0).nodes.tolist() for epoch in (0, 7, 8))
    assert first == eighth != ninth


def test_a_walk_follows_the_weights():
    a = graphs.undirected_adjacency(4, np.array([0, 0]), np.array([1, 2]), np.array([1.0, 3.0]))
    graph = Neighbourhood(a, torch.empty(0))
    ends = graph.random_neighbours(np.zeros(1000, int), np.arange(1000) / 1000)
    assert np.bincount(ends).tolist() == [0, 250, 750]
    assert graph.random_neighbours(np.array([3]), np.array([0.5])).tolist() == [3]
