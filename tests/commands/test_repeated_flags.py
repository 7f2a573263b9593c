"""No repeated flag is silently dropped."""

import json

import pandas as pd
import pytest
import scipy.sparse as sp

from sgrl_dgl import InputError, embed, load_graph, similar, study, train
from tests.support import edges_of


def test_every_edge_file_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("source,target\nann,bo\nbo,cy\n")
    (tmp_path / "b.tsv").write_text("from\tto\ncy\tdee\nbo\tann\n")
    edges = ["--edges", "a.csv", "--edges", "b.tsv"]
    assert train.main([*edges, "--hidden-dim", "4", "--epochs", "1", "--out", "run"]) == 0
    assert embed.main([*edges, "--model", "run", "--out", "again"]) == 0
    for folder in tmp_path / "run", tmp_path / "again":
        assert json.loads((folder / "node_ids.json").read_text()) == ["ann", "bo", "cy", "dee"]
        assert sp.load_npz(folder / "graph.npz").nnz == 2 * 3


def test_files_may_list_their_columns_in_another_order():
    first = pd.DataFrame({"user": [1], "film": [2], "weight": [3]})
    second = pd.DataFrame({"film": [2, 5], "user": [1, 2], "weight": [1, 2]})
    data = load_graph([first, second], kinds=("user", "film"))
    assert edges_of(data) == {("user:1", "film:2"): 4, ("user:2", "film:5"): 2}


def test_weights_in_only_one_file_are_refused():
    frames = [pd.DataFrame({"source": [1], "target": [2]})]
    frames.append(pd.DataFrame({"source": [2], "target": [3], "weight": [9]}))
    with pytest.raises(InputError, match=r"only one of .* has weights.*weight_column='none'"):
        load_graph(frames)
    assert edges_of(load_graph(frames, weight_column="none")) == {("1", "2"): 1, ("2", "3"): 1}


@pytest.mark.parametrize(
    ("command", "required"),
    [
        (train, []),
        (embed, ["--model", "1", "--out", "1", "--dataset", "1"]),
        (similar, ["run"]),
        (study, ["hops"]),
    ],
)
def test_a_second_value_is_kept_refused_or_reported(command, required, capsys):
    parser = command.make_parser()
    for action in parser._actions:
        if not action.option_strings or action.nargs == 0:
            continue
        flag = action.option_strings[0]
        first, second = list(action.choices or "12")[:2]
        count = action.nargs if isinstance(action.nargs, int) else 1
        rest = required[:4] if action.dest in ("edges", "graph") else required
        try:
            args = parser.parse_args([*rest, flag, *[first] * count, flag, *[second] * count])
        except SystemExit:
            assert flag in capsys.readouterr().err.splitlines()[-1]
        else:
            is_reported = f"{flag} is given twice" in capsys.readouterr().err
            assert is_reported or list(getattr(args, action.dest)) == [first, second], flag


@pytest.mark.parametrize("flag", ["--dataset", "--features", "--labels", "--label-column"])
def test_a_second_name_of_data_is_refused(flag):
    with pytest.raises(SystemExit):
        train.make_parser().parse_args([flag, "a", flag, "b"])
