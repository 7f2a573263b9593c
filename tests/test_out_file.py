"""`out=` replaces only a file that it wrote, and that is unchanged."""

import numpy as np
import pytest

from sgrl_dgl import SGRL, InputError
from tests.support import small_graph

DATA = small_graph(30)


@pytest.fixture(scope="module")
def model():
    return SGRL(hidden_dim=8, epochs=1).fit(DATA)


def test_its_own_file_and_an_empty_one_are_replaced(model, tmp_path):
    out = tmp_path / "z.npy"
    out.touch()
    model.transform(DATA, out=out)
    other = small_graph(45)
    model.transform(other, out=out)
    np.testing.assert_array_equal(np.load(out), model.transform(other))
    assert list(tmp_path.iterdir()) == [out]


def edit_in_place(model, out):
    model.transform(DATA, out=out)
    z = np.load(out, mmap_mode="r+")
    z[-1, -1] += 1
    z.flush()


def link_to_ours(model, out):
    model.transform(DATA, out=out.with_name("target.npy"))
    out.symlink_to("target.npy")


@pytest.mark.parametrize(
    "make",
    [
        lambda model, out: out.write_text("my notes"),
        lambda model, out: np.save(out, model.transform(DATA)),
        edit_in_place,
        link_to_ours,
    ],
)
def test_any_other_file_stays_and_is_refused_before_training(model, tmp_path, make):
    out = tmp_path / "z.npy"
    make(model, out)
    content = out.read_bytes()
    with pytest.raises(InputError, match="would be replaced"):
        model.transform(DATA, out=out)
    with pytest.raises(InputError, match="would be replaced"):
        SGRL(hidden_dim=8).fit_transform(DATA, out=out, callback=lambda *_: pytest.fail("trained"))
    assert out.read_bytes() == content


def test_a_file_that_appears_during_training_stays(tmp_path):
    out = tmp_path / "z.npy"

    def write_notes(*_):
        out.write_text("my notes")

    with pytest.raises(InputError, match="would be replaced"):
        SGRL(hidden_dim=8, epochs=1).fit_transform(DATA, out=out, callback=write_notes)
    assert out.read_text() == "my notes"
