"""Graph files as their own programs write them, and all that a file or an object holds."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import torch

from sgrl_dgl import SGRL, InputError, load_graph, most_similar
from sgrl_dgl.data.convert import as_graph_data
from tests.support import dgl, edges_of, needs_dgl

PATH = {("a", "b"): 1, ("b", "c"): 1}
WEIGHTED = {("a", "b"): 2, ("b", "c"): 5}
NODES = '<node id="a"/><node id="b"/><node id="c"/>'
EDGES = '<edge source="a" target="b"/><edge source="b" target="c"/>'
GML = 'node [ id 0 label "a" ] node [ id 1 label "b" ] node [ id 2 label "c" ]'
VERTICES = '1 "a"\n2 "c"\n3 "b"\n'


def graphml(body, keys=""):
    return f'<graphml>{keys}<graph edgedefault="undirected">{body}</graph></graphml>'


def gexf(namespace, edges=EDGES):
    graph = f"<graph><nodes>{NODES}</nodes><edges>{edges}</edges></graph>"
    return f'<gexf xmlns="{namespace}">{graph}</gexf>'


def cytoscape(nodes, edges, is_flat=False):
    nodes = [{"data": node} for node in nodes]
    edges = [{"data": {"source": s, "target": t}} for s, t in edges]
    return json.dumps({"elements": nodes + edges if is_flat else {"nodes": nodes, "edges": edges}})


FILES = {
    "www.gexf": (gexf("http://www.gexf.net/1.3"), PATH),
    "plain.gexf": (gexf("http://gexf.net/1.2"), PATH),
    "mixed.gexf": (gexf("", EDGES.replace("/>", ' type="directed"/>', 1)), PATH),
    "default.graphml": (
        graphml(
            NODES + EDGES.replace("/>", '><data key="w"> 2 </data></edge>', 1),
            '<key id="w" for="all" attr.name="weight" attr.type="int"><default>5</default></key>',
        ),
        WEIGHTED,
    ),
    "closed.graphml": (
        graphml(
            '<node id="a" yfiles.foldertype="folder"><graph><node id="b"/><node id="c"/>'
            '<edge source="b" target="c"/></graph></node><edge source="a" target="b"/>'
        ),
        PATH,
    ),
    "yed.gml": (
        f'Creator\t"x"\ngraph\n[ {GML} edge [ source 0 target 1 weight 2e0 ] '
        "edge [ source 1 target 2 weight 50e-1 ] ]",
        WEIGHTED,
    ),
    "desktop.cyjs": (
        cytoscape(
            [{"id": str(i), "SUID": i, "name": n} for i, n in enumerate("abc")], ["01", "12"]
        ),
        PATH,
    ),
    "web.json": (cytoscape([{"id": n} for n in "abc"], ["ab", "bc"], is_flat=True), PATH),
    "title.net": (f"Who lends\n\n*Vertices 3\n{VERTICES}*Edges\n1 3\n3 2\n", PATH),
    "two-mode.net": (f"*Vertices 3 2\n{VERTICES}*Matrix\n2\n5\n", WEIGHTED),
    "header.sif": ("source\tkind\ttarget\nb\tbinds\ta\tc\n", PATH),
    "spaces.sif": ("b binds a c\n", PATH),
    "tabs.sif": ("a\tbinds to\tb\nb\tbinds to\tc\nc\n", PATH),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_as_its_format_specifies(read, name):
    text, right = FILES[name]
    data = read(name, text)
    assert (data.node_ids, edges_of(data), data.features) == (["a", "b", "c"], right, None)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('<graph xmlns="http://www.cs.rpi.edu/XGMML"><node id="1"/></graph>', "XGMML"),
        ('[{"CXVersion": "2.0"}, {"nodes": []}]', "CX"),
        ('{"type": "node", "id": "0"}\n{"type": "node", "id": "1"}\n', "Neo4j"),
        ("# a\nb 2\n# b\nc 1\n# c\nd 3\n", "LGL"),
    ],
)
def test_a_rare_format_is_refused_by_its_name(read, text, name):
    with pytest.raises(InputError, match=f"{name}.*(?i:graphml)"):
        read("g.txt", text)


def test_a_drawing_is_no_feature_unless_asked_for():
    graph = nx.path_graph(3)
    for i in graph:
        graph.nodes[i].update(x=i / 2, y=1 - i / 4, age=30 + i)
    assert load_graph(graph).feature_names == ["age", "x", "y"]  # They may be places on a map.
    for i in graph:
        graph.nodes[i].update(r=i, g=2 * i, b=7, size=i + 0.5)
    assert load_graph(graph).feature_names == ["age"]
    assert load_graph(graph, use_columns=["size"]).feature_names == ["size"]


def test_a_delta_table_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    pd.DataFrame({"src": [1], "dst": [2]}).to_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(InputError, match="Delta Lake"):
        load_graph(tmp_path)


def test_the_weights_of_an_npz(read):
    arrays = {"edge_index": [[0, 1, 2], [1, 2, 3]], "edge_weight": [2.0, 3, 4]}
    data = read("g.npz", lambda path: np.savez(path, **arrays))
    assert list(edges_of(data).values()) == [2, 3, 4]


@pytest.mark.parametrize("task", [None, "multilabel"])
def test_the_tags_of_a_mat(read, task):
    tags = [[1, 0], [1, 1], [0, 1]]
    variables = {"network": sp.eye(3, k=1).tocsc(), "group": sp.csc_matrix(np.array(tags, float))}
    data = read("g.mat", lambda path: scipy.io.savemat(path, variables), task=task)
    assert data.labels.tolist() == tags


class Pyg:
    edge_index = torch.tensor([list(range(12)), [*range(1, 12), 0]])
    num_nodes = 12
    weight = torch.arange(1.0, 13)
    y = torch.tensor([0, 1] * 4 + [2] * 4)
    train_mask = torch.arange(12) < 8


def test_the_weights_that_pyg_takes_from_networkx():
    assert as_graph_data(Pyg()).adjacency[3, 4] == 4


def as_dgl(data):
    graph = dgl.graph(tuple(data.edge_index))
    graph.ndata.update(label=data.y, train_mask=data.train_mask)
    return graph


@pytest.mark.parametrize("convert", [lambda data: data, pytest.param(as_dgl, marks=needs_dgl)])
def test_only_the_labels_in_the_train_mask_are_fitted(convert):
    graph = convert(Pyg())
    model = SGRL(hidden_dim=8, epochs=0).fit(graph).fit_classifier(graph)
    assert list(model.predict_proba(graph).columns) == [0, 1]


def test_a_frame_of_labels_is_joined_by_its_ids():
    graph = nx.relabel_nodes(nx.barbell_graph(6, 0), lambda i: 100 + i)
    table = pd.DataFrame({"id": range(100, 112), "side": ["left"] * 6 + ["right"] * 6})
    model = SGRL(hidden_dim=16, epochs=0).fit(graph)
    model.fit_classifier(graph, labels=table.sample(frac=1, random_state=0, ignore_index=True))
    assert model.predict(graph).predicted.tolist() == table.side.tolist()


def test_the_advice_for_a_matrix_of_two_kinds_and_for_a_number_as_an_id():
    matrix = sp.csr_array(np.eye(3, 4))
    with pytest.raises(InputError, match=r"load_graph\(matrix\)"):
        SGRL().fit(matrix)
    assert load_graph(matrix).num_nodes == 7
    vectors = pd.DataFrame(np.eye(3) + 1, ["1", "2", "3"])
    with pytest.raises(InputError, match="ask for '3'"):
        most_similar(vectors, 3)
