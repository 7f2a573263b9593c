"""A spelling that is a gap among numbers may still be a class or a category."""

import pytest

from sgrl_dgl import load_graph


@pytest.mark.parametrize(
    ("spelling", "is_class", "is_category"),
    [
        ("", False, False),
        ("\\N", False, False),
        ("n/A", False, True),
        ("NA", False, True),
        ("?", False, True),
        ("Na", True, True),
        ("none", True, True),
        ("-", True, True),
        (".", True, True),
    ],
)
def test_where_a_spelling_is_missing(tmp_path, spelling, is_class, is_category):
    edges, nodes = tmp_path / "edges.csv", tmp_path / "nodes.csv"
    edges.write_text("source,target\na,b\nb,c\nc,d\n")
    nodes.write_text(
        f"id,age,region,label\na,1,EU,x\nb,2,EU,x\nc,6,EU,x\nd,{spelling},{spelling},{spelling}\n"
    )
    data = load_graph(edges, nodes, nodes)
    assert data.features[3, data.feature_names.index("age")] == 2
    assert (spelling in data.class_names) == is_class
    assert (f"region={spelling}" in data.feature_names) == is_category
