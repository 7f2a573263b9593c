"""Row numbers never win over a column of ids."""

import numpy as np
import pandas as pd
import pytest

from sgrl_dgl import SGRL, InputError, load_graph
from sgrl_dgl.matrices import to_dense

# A third of the books have no edge.
EDGES = pd.DataFrame({"source": range(1, 20), "target": range(2, 21)})
BOOKS = pd.DataFrame(
    {"price": np.arange(1, 31) + 0.5, "book_id": range(1, 31), "used": [0, 1] * 15}
)


def saved(frame, path):
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path)
    return path


def assert_each_book_has_its_price(data):
    assert data.feature_names == ["price", "used"]
    assert list(to_dense(data.features)[:, 0]) == [int(id_) + 0.5 for id_ in data.node_ids]


@pytest.mark.parametrize("suffix", [None, ".csv", ".parquet"])
@pytest.mark.parametrize(
    "change",
    [
        lambda books: books,
        lambda books: books.sample(frac=1, random_state=0),
        lambda books: books[books["book_id"] != 25],
        lambda books: books.reset_index(),
        lambda books: books.rename(columns={"book_id": "book"}).iloc[::-1, [1, 0, 2]],
        lambda books: books.drop(columns="book_id").set_axis(pd.RangeIndex(1, 31)),
        lambda books: books.drop(columns="book_id").set_axis(pd.RangeIndex(1, 31, name="book")),
    ],
    ids=["plain", "shuffled", "filtered", "reset", "plain name", "range", "named range"],
)
def test_features_reach_their_own_nodes(tmp_path, change, suffix):
    books = change(BOOKS)
    features = books if suffix is None else saved(books, tmp_path / f"books{suffix}")
    assert_each_book_has_its_price(load_graph(EDGES, features))


def test_labels_reach_their_own_nodes():
    data = load_graph(EDGES, labels=BOOKS[["book_id", "used"]])
    assert list(data.labels) == [0, 1] * 10


def test_the_estimator_joins_a_frame_by_its_ids_too():
    def vectors(graph, books):
        return SGRL("paper", 4, epochs=0).fit_transform(graph, books)

    indexed = BOOKS.set_index("book_id")
    for graph in EDGES, load_graph(EDGES, indexed):
        np.testing.assert_array_equal(vectors(graph, BOOKS), vectors(graph, indexed))
    shuffled = BOOKS.assign(book_id=range(30)).sample(frac=1, random_state=0)
    edge_index = EDGES.to_numpy()
    np.testing.assert_array_equal(
        vectors(edge_index, shuffled.reset_index(drop=True)),
        vectors(edge_index, indexed.reset_index(drop=True)),
    )


def test_where_both_could_be_the_ids_the_caller_chooses():
    books = BOOKS.rename(columns={"book_id": "book"})
    with pytest.raises(InputError, match=r"set id_column='book'.*set id_column=1"):
        load_graph(EDGES, books)
    assert_each_book_has_its_price(load_graph(EDGES, books, id_column="book"))


def test_a_range_index_takes_no_position_in_parquet(tmp_path):
    path = saved(BOOKS, tmp_path / "books.parquet")
    assert_each_book_has_its_price(load_graph(EDGES, path, id_column=2))
