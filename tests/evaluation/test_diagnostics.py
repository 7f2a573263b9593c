import numpy as np
import pytest

from sgrl_dgl.evaluation.diagnostics import measure_spread, tsne


def test_collapsed_and_spread_out_clouds():
    collapsed = measure_spread(np.outer(np.arange(1, 30), [1, 2, 3]))
    assert list(collapsed.values()) == pytest.approx([1, 0, 0, 0], abs=1e-9)
    axes = measure_spread(3 * np.vstack([np.eye(5), -np.eye(5)]))
    uniformity = np.log((8 * np.exp(-4) + np.exp(-8)) / 9)
    assert list(axes.values()) == pytest.approx([0, 1, uniformity, 5], abs=1e-9)


@pytest.mark.parametrize("shape", [(1, 3), (3, 3), (5, 1), (6, 2)])
def test_tiny_inputs_have_a_map(shape):
    z = np.random.default_rng(0).normal(size=shape)
    assert np.isfinite(list(measure_spread(z).values())).all()
    assert np.isfinite(tsne(z)).all()
    assert tsne(z).shape == (shape[0], 2)
