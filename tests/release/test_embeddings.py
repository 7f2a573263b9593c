"""A seed of a published method keeps giving the same vectors.

The `fast` and `auto` recipes and sampled training are free to improve, so they are not here.
"""

from pathlib import Path

import numpy as np
import pytest

from sgrl_dgl import SGRL
from tests.release.common import edge_index, feature_matrix, read_json

# Each holds the settings, a shift of the features that selects their preprocessing, and every
# twelfth row of the embeddings.
CASES = read_json(Path(__file__).with_name("embeddings.json"))


@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_the_released_embeddings(name):
    case = CASES[name]
    model = SGRL(device="cpu", **case["settings"])
    z = model.fit_transform(edge_index(), feature_matrix() + case["shift"])
    np.testing.assert_allclose(z[::12], case["rows"], rtol=0, atol=1e-4)
