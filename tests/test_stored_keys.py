"""The keys in stored files are a format. No renaming in the code may change them."""

import pytest

from sgrl_dgl import SGRL, storage
from tests.support import FIXTURES

FOLDERS = ["format_2/run", "format_2/bare", "format_2_jobs/size", "format_2_jobs/tags"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_model_is_saved_again_as_it_was_stored(tmp_path, folder):
    SGRL.load(FIXTURES / folder).save(tmp_path)
    for file in (FIXTURES / folder).glob("*.safetensors"):
        record, arrays = storage.read_arrays(file, file.stem)
        new_record, new_arrays = storage.read_arrays(tmp_path / file.name, file.stem)
        assert new_record == record
        assert storage.digest(new_arrays) == storage.digest(arrays)


@pytest.mark.parametrize("name", ["fast", "paper", "paper_sage", "spectral", "sampled"])
def test_an_older_model_keeps_its_id_when_it_is_saved_again(tmp_path, name):
    model = SGRL.load(FIXTURES / "format_1" / name)
    model.save(tmp_path)
    stored = storage.read_arrays(FIXTURES / "format_1" / name / storage.MODEL, "model")[1]
    saved = storage.read_arrays(tmp_path / storage.MODEL, "model")[1]
    assert storage.digest(saved) == storage.digest(stored)
    assert SGRL.load(tmp_path).model_id_ == model.model_id_
