"""The JSON records of an output folder, and the files that they list."""

import hashlib
import json

import pytest

from sgrl_dgl import InputError
from sgrl_dgl.runs.folder import RunFolder
from sgrl_dgl.runs.manifest import Manifest
from sgrl_dgl.studies.results import check_can_write


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "record.json"


def test_a_written_manifest_reads_back_with_its_version(path):
    Manifest(path, {"model_id": "a"}).write()
    assert path.read_text() == '{\n  "format_version": 1,\n  "model_id": "a"\n}\n'
    assert Manifest.read(path).record == {"format_version": 1, "model_id": "a"}
    Manifest(path, {"format_version": 2}).write()
    assert Manifest.read(path).record == {"format_version": 2}


def test_the_compact_form_has_a_line_for_each_item(path):
    manifest = Manifest(path, {"options": {}, "results": [{"a": 1}, {"a": 2}]})
    manifest.write_compact("results")
    head = '{"format_version": 1, "options": {}, "results": ['
    assert path.read_text().splitlines() == [head, '{"a": 1},', '{"a": 2}', "]}"]
    assert Manifest.read(path).record == {"format_version": 1, **manifest.record}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "can't be read"),
        (b"\xff", "can't be read"),
        (b"{", "is damaged"),
        (b"[]", "no format_version"),
        (b'{"a": 1}', "no format_version"),
        (b'{"format_version": 99}', "upgrade sgrl_dgl"),
    ],
)
def test_a_file_that_is_not_ours_is_an_error_or_else_empty(path, content, message):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        Manifest.read(path)
    manifest = Manifest.read_if_ours(path)
    assert not manifest
    assert manifest.digests == {}


def test_a_manifest_without_a_required_key_is_not_ours(path):
    Manifest(path, {"a": 1}).write()
    assert Manifest.read_if_ours(path, "a")
    assert not Manifest.read_if_ours(path, "a", "b")


def test_only_a_listed_and_unchanged_file_matches(path, tmp_path):
    for name in "same", "changed", "unlisted":
        (tmp_path / name).write_bytes(b"x")
    digests = {"same": sha256(b"x"), "changed": sha256(b"y"), "missing": sha256(b"x")}
    manifest = Manifest(path, {}).with_digests(digests)
    assert [name for name in [*digests, "unlisted"] if manifest.matches(name)] == ["same"]
    assert not Manifest(path, {"sha256": ["same"]}).matches("same")


def test_a_study_without_digests_is_told_by_its_tables_last_line(tmp_path):
    path = tmp_path / "hops.json"
    path.write_text(json.dumps({"format_version": 1, "options": {}, "results": []}))
    files = {"hops.md": b"table\n\n![](hops.png)\n", "hops.png": b"plot"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert check_can_write(path) == {name: sha256(content) for name, content in files.items()}
    (tmp_path / "hops.md").write_bytes(files["hops.md"] + b"My reading.\n")
    with pytest.raises(InputError, match=r"hops\.md would be replaced"):
        check_can_write(path)


def test_discarding_progress_takes_any_releases_leftovers_and_nothing_else(tmp_path):
    folder = RunFolder(tmp_path)
    folder.staged.mkdir(parents=True)
    ours = ["run.json", "replaced.json", "lock", ".tmpAb3dEf", ".0123abcd.run.json"]
    ours += ["run-0.safetensors", "results/losses.csv", "results/.tmpAb3dEf"]
    others = ["losses.csv", "notes.txt", "results/lock", "results/run.json"]
    for name in ours + others:
        (folder.work / name).touch()
    folder.discard_progress()
    assert [name for name in ours + others if (folder.work / name).exists()] == others
