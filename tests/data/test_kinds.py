"""Two kinds of node, whose ids are kept apart."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgrl_dgl import InputError, embed, load_graph, similar, train
from sgrl_dgl.matrices import to_dense
from tests.support import edges_of

RATINGS = "userId,movieId,rating,timestamp\n1,1,4,9\n1,2,3,9\n2,2,5,9\n10,1,2,9\n"
MOVIES = "movieId,genres\n1,Drama|War\n2,War\n3,Comedy|Drama\n"
USERS = "id,age,label\n1,30,a\n2,40,b\n10,50,a\n"
KINDS = "user", "movie"


def test_each_kind_has_its_own_ids_table_and_labels(read):
    Path("movies.csv").write_text(MOVIES), Path("users.csv").write_text(USERS)
    tables = {"user": "users.csv", "movie": "movies.csv"}
    data = read("r.csv", RATINGS, kinds=KINDS, features=tables, labels={"user": "users.csv"})
    assert data.node_ids == ["user:1", "user:2", "user:10", "movie:1", "movie:2", "movie:3"]
    assert set(edges_of(data)) == {
        ("user:1", "movie:1"),
        ("user:1", "movie:2"),
        ("user:2", "movie:2"),
        ("user:10", "movie:1"),
    }
    assert data.feature_names == [
        *(f"movie:genres={g}" for g in ("Comedy", "Drama", "War")),
        "user:age",
    ]
    assert to_dense(data.features)[[0, 3]].tolist() == [[0, 0, 0, 30], [0, 1, 1, 40]]
    assert data.labels.tolist() == [0, 1, 0, -1, -1, -1]
    assert not any("no feature row" in note for note in data.notes)


@pytest.mark.parametrize(
    "table", [MOVIES, MOVIES.replace("movieId", "id").replace("\n", "\nmovie:", 3)]
)
def test_a_table_may_say_its_own_kind(read, table):
    assert "movie:3" in read("r.csv", RATINGS, kinds=KINDS, features=("m.csv", table)).node_ids


@pytest.mark.parametrize(
    ("name", "text", "kinds"),
    [
        ("out.g", "% bip unweighted\n1 1\n1 2\n", ("left", "right")),
        ("g.csv", ":START_ID(Person),:END_ID(Film),:TYPE\n1,1,SAW\n1,2,SAW\n", ("Person", "Film")),
        (
            "g.mtx",
            "%%MatrixMarket matrix coordinate pattern general\n1 2 2\n1 1\n1 2\n",
            ("row", "column"),
        ),
    ],
)
def test_files_that_declare_two_sides(read, name, text, kinds):
    for names, options in (kinds, {}), (KINDS, {"kinds": KINDS}):
        assert read(name, text, **options).node_ids == [
            f"{names[0]}:1",
            f"{names[1]}:1",
            f"{names[1]}:2",
        ]


def test_neo4js_nodes(read):
    films = "n.csv", "filmId:ID(Film),year:int,note:IGNORE,:LABEL\n1,1999,x,Old\n2,2020,y,New\n"
    data = read(
        "g.csv", ":START_ID(Person),:END_ID(Film)\n1,1\n1,2\n", features=films, labels=films
    )
    assert (data.feature_names, data.labels.tolist()) == (["Film:year:int"], [-1, 1, 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kinds": KINDS, "features": ("u.csv", USERS)}, "the kinds user and movie"),
        ({"kinds": KINDS, "features": {"film": pd.DataFrame({"a": [1]})}}, "the kinds"),
        ({"kinds": ("a", "a"), "features": {"movie": pd.DataFrame({"a": [1]})}}, "only one kind"),
        ({"kinds": ("user", "a:b")}, "two names"),
        ({"kinds": "um"}, "two names"),
    ],
)
def test_mistakes(read, options, cause):
    with pytest.raises(InputError, match=cause):
        read("r.csv", RATINGS, **options)


def test_the_commands(read, capsys):
    read("r.csv", RATINGS, kinds=KINDS)
    Path("movies.csv").write_text(MOVIES), Path("a=b.csv").write_text(USERS)
    small = ["--edges", "r.csv", "--hidden-dim", "4", "--epochs", "1", "--no-eval", "--out"]
    assert train.main([*small, "mixed", "--features", "a=b.csv"]) == 2
    printed = capsys.readouterr()
    assert (printed.out + printed.err).count("set --kinds user movie") == 1

    flags = ["--kinds", *KINDS, "--features", "movie=movies.csv", "--features", "user=a=b.csv"]
    assert train.main([*small, "run", *flags, "--drop-columns", "label"]) == 0
    assert "'genres': tags joined by '|'" in capsys.readouterr().out
    assert embed.main(["--model", "run", "--edges", "r.csv", *flags, "--out", "new"]) == 0
    assert capsys.readouterr().err == ""
    assert np.array_equal(*(np.load(f"{run}/embeddings.npy") for run in ("run", "new")))
    assert json.loads(Path("new/node_ids.json").read_text())[-1] == "movie:3"
    assert similar.main(["run", "movie:1"]) == 0


def test_movielens(real_data):
    files = (real_data(f"tables/movielens/{name}.csv") for name in ("ratings", "movies"))
    data = load_graph(*files, kinds=KINDS)
    assert pd.Series(data.node_ids).str.partition(":")[0].value_counts().to_dict() == {
        "movie": 9742,
        "user": 610,
    }
    assert "movie:genres=Film-Noir" in data.feature_names
