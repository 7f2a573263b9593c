"""Small files of accented ids, which give a detector of encodings the least to go by."""

import itertools
import warnings

import pytest

from sgrl_dgl import InputError, load_graph

WESTERN = ["é", "Å", "ñ", "José", "Zoë", "ÉÀ", "Straße", "O’Neil", "€5", "a", "1"]
OTHER = ["Łukasz", "北京", "Ольга", "한", "😀", "Ã©"]


@pytest.fixture
def ids_in(tmp_path):
    def read(content, **options):
        (tmp_path / "e.csv").write_bytes(content)
        return set(load_graph(tmp_path / "e.csv", header=False, **options).node_ids)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_one_edge_between_any_two_ids(ids_in, encoding):
    names = WESTERN if encoding == "cp1252" else WESTERN[::3] + OTHER
    endings = itertools.cycle(["", "\n", "\r\n"])
    for source, target in itertools.combinations(names, 2):
        content = f"{target},{source}{next(endings)}".encode(encoding)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert ids_in(content) == {source, target}
        is_reported = any("Windows-1252" in str(warning.message) for warning in caught)
        assert is_reported == (encoding == "cp1252" and not content.isascii())


@pytest.mark.parametrize(
    "source", ["+AGE-", "~{ab~}", "<meta charset=cp1252>", "ID3", "OTTO", "BM"]
)
def test_utf_8_that_starts_like_something_else(ids_in, source):
    assert ids_in(f"{source},é\n".encode()) == {source, "é"}


def test_the_only_accent_is_in_the_last_line_of_a_long_file(ids_in):
    text = "a,b\n" * 100_000 + "a,José\n"
    assert ids_in(text.encode()) == {"a", "b", "José"}
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert ids_in(text.encode("cp1252")) == {"a", "b", "José"}


def test_the_end_of_file_mark_of_dos(ids_in):
    assert ids_in(b"a,b\r\n\x1a") == {"a", "b"}


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "utf-16-be"])
def test_any_encoding_by_name(ids_in, encoding):
    assert ids_in("Ольга,Иван\n".encode(encoding), encoding=encoding) == {"Ольга", "Иван"}


def test_json_lines_in_a_named_encoding(ids_in):
    content = '["é", "b"]\n["b", "c"]\n'.encode("utf-16")
    assert ids_in(content, encoding="utf-16") == {"é", "b", "c"}


def test_bytes_that_fit_no_detected_encoding(ids_in):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(InputError, match="is not text in UTF-8; set encoding"):
            ids_in(b"a,\x81\n")
