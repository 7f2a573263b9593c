import numpy as np
import pytest
import torch
from torch import nn

from sgrl_dgl.training.adam import Adam
from sgrl_dgl.training.checkpoint import read_checkpoint, restore_checkpoint, save_checkpoint
from tests.support import begun, small_graph


@pytest.mark.parametrize("recipe", ["paper", "fast"])
@pytest.mark.parametrize("sampling", [{}, {"batch_size": 600, "fanout": 2}], ids=str)
def test_sampled_rows_and_decay_go_on_as_in_an_unbroken_run(tmp_path, recipe, sampling):
    chosen = {"recipe": recipe, "hidden_dim": 8, "epochs": 6, **sampling}
    data, file = small_graph(1500), tmp_path / "checkpoint"
    (model, whole, graph), (twin, resumed, _) = (begun(data, **chosen) for _ in range(2))
    whole.run(lambda: whole.epoch == 3 and save_checkpoint(whole, file))
    restore_checkpoint(resumed, read_checkpoint(file))
    assert (resumed.epoch, resumed.step) == (3, resumed.steps_per_epoch - 1)
    resumed.run()
    assert twin.history == model.history
    assert np.array_equal(twin.embed_to_memory(graph), model.embed_to_memory(graph))


def test_our_adam_takes_torchs_steps():
    ours, theirs = (nn.Parameter(torch.linspace(-1, 1, 50)) for _ in range(2))
    unused = nn.Parameter(torch.ones(1))
    adam = Adam({"online": [ours, unused], "target": []})
    adam.learning_rates["online"] = 0.1
    reference = torch.optim.Adam([theirs], lr=0.1, fused=True)
    for _ in range(5):
        (ours.sin().sum() + theirs.sin().sum()).backward()
        adam.step()
        reference.step()
        reference.zero_grad()
    assert torch.equal(ours, theirs)
    assert unused.item() == 1
