"""The seed alone decides a result, whatever thread computes it and whatever the others do."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sgrl_dgl import SGRL
from tests.support import dgl, needs_dgl, small_graph

DATA = small_graph(1200)
MODELS = [{}, {"recipe": "paper"}, {"batch_size": 300, "fanout": 2}]
MODELS += [{"method": name} for name in ("dgi", "grace", "bgrl")]


def fit(settings, **arguments):
    return SGRL(hidden_dim=8, epochs=4, seed=3, **settings).fit_transform(DATA, **arguments)


def test_fits_at_once_give_their_own_results_and_leave_the_callers_draws_alone():
    alone, torch_draws = [fit(settings) for settings in MODELS], []
    with torch.random.fork_rng([]), ThreadPoolExecutor(6) as pool:
        torch.manual_seed(1)
        fits = [pool.submit(fit, settings) for settings in MODELS]
        while not all(one.done() for one in fits):
            torch_draws.append(torch.rand(()))
            threading.Event().wait(0.005)
    assert all(np.array_equal(one.result(), z) for one, z in zip(fits, alone, strict=True))
    undisturbed = torch.Generator().manual_seed(1)
    assert torch_draws == [torch.rand((), generator=undisturbed) for _ in torch_draws]


@pytest.mark.parametrize("own", [pytest.param("encoder", marks=needs_dgl), "loss"])
def test_a_users_code_is_seeded_too(own):
    def one(_):
        if own == "encoder":
            return fit({"encoder": lambda a, b: dgl.nn.SAGEConv(a, b, "mean", feat_drop=0.5)})
        return fit({}, extra_loss=lambda z, nodes: F.dropout(z).mean())

    before, alone = torch.get_rng_state(), one(0)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(z, alone) for z in pool.map(one, range(4)))
    assert torch.equal(torch.get_rng_state(), before)


@needs_dgl
def test_dgls_generator_is_left_alone():
    def drawn(between):
        dgl.seed(0)
        between()
        return dgl.random.choice(10**6, 3).tolist()

    assert drawn(lambda: fit(MODELS[2])) == drawn(lambda: None)
