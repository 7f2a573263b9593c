"""The keys in stored files are a format. No renaming in the code may change them."""

import pytest

from sgrl_dgl import SGRL, storage
from tests.support import FIXTURES

OLDER_MODELS = [
    *(f"format_1/{name}" for name in ["fast", "paper", "paper_sage", "spectral", "sampled"]),
    *["format_2/run", "format_2/bare", "format_2_jobs/size", "format_2_jobs/tags"],
    *(f"format_3/{name}" for name in ["run", "aligned", "numbers", "spectral", "shop"]),
]


@pytest.mark.parametrize("folder", OLDER_MODELS)
def test_an_older_model_keeps_its_arrays_and_its_id_when_it_is_saved_again(tmp_path, folder):
    model = SGRL.load(FIXTURES / folder)
    model.save(tmp_path)
    for file in (FIXTURES / folder).glob("*.safetensors"):
        stored = storage.read_arrays(file, file.stem)[1]
        saved = storage.read_arrays(tmp_path / file.name, file.stem)[1]
        assert storage.digest(saved) == storage.digest(stored)
    assert SGRL.load(tmp_path).model_id_ == model.model_id_


@pytest.mark.parametrize("name", ["run", "aligned", "numbers", "spectral", "shop"])
def test_a_model_of_todays_format_is_saved_again_as_it_was_stored(tmp_path, name):
    SGRL.load(FIXTURES / "format_3" / name).save(tmp_path)
    for file in (FIXTURES / "format_3" / name).glob("*.safetensors"):
        saved = storage.read_arrays(tmp_path / file.name, file.stem)[0]
        assert saved == storage.read_arrays(file, file.stem)[0]
