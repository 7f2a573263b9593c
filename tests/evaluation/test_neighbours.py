import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import cosine_similarity

from sgrl_dgl import SGRL, InputError, evaluate_links, most_similar, score_links, suggest_links
from sgrl_dgl.evaluation import links
from sgrl_dgl.runs.folder import RunFolder
from sgrl_dgl.runs.request import RunRequest
from sgrl_dgl.runs.training import TrainingRun
from sgrl_dgl.tasks import queries, scorer, search
from sgrl_dgl.tasks.paths import Paths
from sgrl_dgl.tasks.scorer import Scorer
from tests.support import replaced, small_graph

DATA = small_graph()
A = DATA.adjacency
Z = np.random.default_rng(0).normal(size=(120, 6))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(scorer, "MAX_BATCH_NODES", 50)
    monkeypatch.setattr(search, "CANDIDATES_PER_BLOCK", 32)


def check(table, scores, top):
    np.fill_diagonal(scores, -np.inf)
    assert np.array_equal(table["other"], np.argsort(-scores)[:, :top].ravel())
    np.testing.assert_allclose(table["score"], scores[table["node"], table["other"]], atol=1e-6)
    assert list(table["rank"]) == list(range(1, top + 1)) * 120


def test_most_similar():
    check(most_similar(Z, top=5), cosine_similarity(Z), 5)


def test_suggestions_count_paths_and_the_cosine_and_are_never_neighbours():
    scores = queries.COSINE_WEIGHT * cosine_similarity(Z)
    for i, j, allocation in nx.resource_allocation_index(nx.from_scipy_sparse_array(A)):
        scores[[i, j], [j, i]] += allocation
    step = A.toarray() / np.maximum(A.sum(axis=1), 1)
    scores += 0.5 * step @ step @ A
    scores[A.nonzero()] = -np.inf
    table = suggest_links(Z, DATA, top=4)
    check(table, scores, 4)
    pairs = score_links(Z, DATA, table[["node", "other"]])["score"]
    np.testing.assert_allclose(pairs, table["score"], atol=1e-6)


def test_ids_zero_rows_and_too_few_candidates():
    frame = pd.DataFrame([[1, 0], [2, 1], [0, 0]], index=["007", "7", "zero"])
    assert list(most_similar(frame, "007")["other"]) == ["7", "zero"]
    assert list(suggest_links(frame, np.array([[0], [1]]), "007")["other"]) == ["zero"]
    assert suggest_links(frame, np.array([[0, 0], [1, 2]]), "007").empty
    with pytest.raises(InputError, match="no node 7"):
        most_similar(frame, 7)
    with pytest.raises(InputError, match="3 embeddings, but the graph has 120"):
        suggest_links(frame, DATA)


def test_an_oracle_finds_every_hidden_edge_and_noise_few():
    held = links.hold_out_edges(DATA.edges, seed=0)
    assert (held.rest + held.hidden != A).nnz == (held.rest * held.hidden).nnz == 0
    assert held.hidden.nnz == 2 * round(0.1 * A.nnz / 2)
    edges = sp.triu(held.hidden, format="coo")
    incidence = np.zeros((120, edges.nnz))
    incidence[edges.row, np.arange(edges.nnz)] = incidence[edges.col, np.arange(edges.nnz)] = 1
    found = held.scores(Scorer(incidence, held.rest))
    assert (*found["recall"], *found["auc"]) == pytest.approx((1, 1))
    assert held.scores(Scorer(Z, held.rest))["recall"][0] < 0.25


@pytest.mark.parametrize("settings", [{}, {"batch_size": 50, "fanout": 2}], ids=str)
@pytest.mark.parametrize("features", [DATA.features, None], ids=["features", "none"])
def test_held_out_edges_never_reach_training(tmp_path, settings, features):
    """The scores are those of a model that was trained on a graph that never had them."""
    chosen = {"hidden_dim": 8, "epochs": 3, **settings}
    data, model = replaced(DATA, features=features), SGRL(**chosen)
    metrics = TrainingRun(data, chosen, RunRequest(score_links=True)).execute(RunFolder(tmp_path))
    held = links.hold_out_edges(DATA.edges, seed=0)
    z = model.fit_transform(replaced(data, adjacency=held.rest))
    assert [metrics["links"]["trained"]["auc"]] == held.scores(Scorer(z, held.rest))["auc"]
    assert metrics["model_id"] == model.fit(data).model_id_
    assert np.array_equal(np.load(tmp_path / "embeddings.npy"), SGRL.load(tmp_path).transform(data))

    in_python = evaluate_links(model, data)
    for row, found in metrics["links"].items():
        assert (found["recall"], found["auc"]) == tuple(in_python.loc[row])


def test_too_few_edges():
    with pytest.raises(InputError, match="10 edges or more"):
        evaluate_links(SGRL(), np.array([[0, 1, 2], [1, 2, 3]]))


@pytest.mark.parametrize("has_end_steps", [False, True])
def test_dense_paths_are_the_sparse_ones(has_end_steps):
    upper = sp.triu(sp.random_array((60, 60), density=0.1, dtype=np.float32, rng=0), 1)
    end_steps = sp.csr_array(upper) if has_end_steps else None
    paths = Paths(sp.csr_array(upper + upper.T), (1, 0, 0.5), end_steps)
    nodes = np.array([7, 0, 31, 7])
    want = paths.score_nodes(nodes).toarray()
    assert want.any()
    np.testing.assert_allclose(paths.score_nodes_densely(nodes), want, rtol=1e-5)


def test_a_few_long_axes_do_not_hide_which_nodes_are_close():
    rng = np.random.default_rng(0)
    twins = np.tile(rng.normal(size=(150, 120)), (2, 1))
    z = np.hstack([12 * rng.normal(size=(300, 3)), twins])
    triangle = sp.coo_array(([1, 1, 1], ([0, 1, 2], [1, 2, 0])), (300, 300))
    twin = (np.arange(300) + 150) % 300
    by_cosine = np.mean(most_similar(z, top=1)["other"] == twin)
    assert np.mean(suggest_links(z, triangle, top=1)["other"] == twin) > by_cosine + 0.15
