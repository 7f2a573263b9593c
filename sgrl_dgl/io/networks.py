"""The formats that NetworkX reads. Their nodes and edges, with their attributes, become tables."""

import io
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl.errors import InputError
from sgrl_dgl.io import arrays
from sgrl_dgl.io.files import File, reading
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import note

_DRAWING = ("viz", "graphics", "LabelGraphics")


@dataclass(frozen=True)
class Network:
    edges: Table  # The sources and the targets, then the attributes.
    nodes: Table  # The ids, then the attributes.

    @classmethod
    def of(cls, path: Path, graph: Any) -> "Network":
        if not graph.number_of_edges():
            raise InputError(f"{path} has no edges")
        ids = Column.of(pd.Index(list(graph), dtype=object, tupleize_cols=False), "id")
        if len(ids.values) < len(graph):
            raise InputError(f"{path}: two nodes have the same id as text, such as 1 and '1'")
        number = dict(zip(graph, ids.codes, strict=True))
        edges = list(graph.edges(data=True))
        ends = [np.array([number[edge[i]] for edge in edges]) for i in (0, 1)]
        source, target = (
            Column(ends[0], ids.values, "source"),
            Column(ends[1], ids.values, "target"),
        )
        defaults = {"weight": 1} if any("weight" in own for *_, own in edges) else {}
        rows = [defaults | graph.graph.get("edge_default", {}) | own for *_, own in edges]
        nodes = [graph.graph.get("node_default", {}) | own for _, own in graph.nodes(data=True)]
        return cls(_table(path, [source, target], rows), _table(path, [ids], nodes))


def frame_of(records: list[dict]) -> pd.DataFrame:
    """With whole numbers kept whole beside gaps, and objects within objects as columns."""
    flat = [
        {k: v for key, value in r.items() for k, v in _leaves(str(key), value)} for r in records
    ]
    return pd.DataFrame(flat, dtype=object)


def _leaves(key: str, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, dict):
        return [(key, value)]
    return [leaf for inner, v in value.items() for leaf in _leaves(f"{key}.{inner}", v)]


def _table(path: Path, first: list[Column], attributes: list[dict]) -> Table:
    left_out = {*_DRAWING, "id", *(column.name for column in first)}
    frame = frame_of([{k: v for k, v in row.items() if k not in left_out} for row in attributes])
    rest = [] if frame.empty else Table.of_frame(path, frame).columns
    return Table(path, first + rest, np.arange(len(attributes)) + 1)


def is_networkx(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("networkx"), "Graph", ()))


def _networkx() -> Any:
    import networkx  # A tenth of a second that a table doesn't need.

    return networkx


def refuse_entities(path: Path, content: bytes) -> None:
    if re.search(rb"<!ENTITY", content.replace(b"\0", b"")):
        raise InputError(f"{path} declares XML entities, which are never resolved; remove them")


def read_xml(file: File) -> Network:
    nx, content = _networkx(), file.content.lstrip()
    if file.encoding:
        content = re.sub(r"^\s*<\?xml.*?\?>", "", file.text).encode()
    refuse_entities(file.path, content)
    plain = content.replace(b"\0", b"")
    with reading(file.path, "GraphML or GEXF"):
        if len(re.findall(rb"<graph[\s>]", plain)) > 1 and b"yfiles" not in plain:
            raise InputError("it holds several graphs; save one")
        if b"<gexf" in plain[:4000]:
            graph = nx.read_gexf(io.BytesIO(content))
        else:
            graph = nx.read_graphml(io.BytesIO(content), force_multigraph=True)
        return Network.of(file.path, _without_own_names(graph))


def _without_own_names(graph: Any) -> Any:
    if all(str(own.get("label", node)) == str(node) for node, own in graph.nodes(data=True)):
        for _, own in graph.nodes(data=True):
            own.pop("label", None)
    return graph


def read_gml(file: File) -> Network:
    """Nodes go by their labels, if those tell them apart, and else by their ids."""
    nx = _networkx()
    with reading(file.path, "GML"):
        # Published files repeat edges without saying so.
        text = re.sub(r"(?im)^\s*graph\s*\[", "graph [ multigraph 1 ", file.text, count=1)
        graph = nx.parse_gml(text, label="id")
        labels = {
            node: str(label) for node, label in graph.nodes(data="label") if label is not None
        }
        if len(set(labels.values())) == len(graph):
            graph = nx.relabel_nodes(graph, labels)
        return Network.of(file.path, _without_own_names(graph))


def read_pajek(file: File) -> Network:
    """NetworkX reads only a full list of distinct vertices and then pairs, so it is given that."""
    lines = [line.strip() for line in file.text.split("\n") if line.strip()[:1] not in ("", "%")]
    with reading(file.path, "a Pajek network"):
        sections = [part.split("\n") for part in ("\n" + "\n".join(lines)).split("\n*")[1:]]
        (title, *listed), *links = (s for s in sections if not s[0].lower().startswith("network"))
        nodes, *first_side = map(int, title.split()[1:])
        arrays.check_shape(file.path, (nodes,))
        labels = {str(i + 1): str(i + 1) for i in range(nodes)}
        labels |= dict((shlex.split(line) * 2)[:2] for line in listed)
        if len(set(labels.values())) < nodes:
            note(f"{file.path.name}: its vertices' labels repeat, so their numbers are the ids")
            labels = {number: number for number in labels}
        pairs = []
        for kind, *rows in links:
            if re.match("(?i)(arcs|edges)list", kind):
                pairs += [f"{row.split()[0]} {to}" for row in rows for to in row.split()[1:]]
            elif re.match("(?i)arcs|edges", kind):
                pairs += rows
            elif re.match("(?i)matrix", kind) and not first_side:
                entries = np.array([row.split() for row in rows], float)
                pairs += [f"{i + 1} {j + 1} {entries[i, j]}" for i, j in np.argwhere(entries)]
            else:
                note(f"{file.path.name}: not used: the {len(rows):,} line(s) under *{kind}")
        if bad := [pair for pair in pairs if not labels.keys() >= {*f"{pair} ?".split()[:2]}]:
            raise InputError(f"the edge {bad[0]!r} does not join two of its {nodes} vertices")
        vertices = [f"{number} {shlex.quote(label)}" for number, label in labels.items()]
        graph = _networkx().parse_pajek([f"*vertices {nodes}", *vertices, "*arcs", *pairs])
        return Network.of(file.path, graph)


def read_node_link(file: File, content: dict) -> Network:
    nx = _networkx()
    with reading(file.path, "a graph in node-link JSON"):
        if "elements" in content:
            graph = nx.cytoscape_graph(
                {"data": {}, "directed": True} | content | {"multigraph": False}
            )
            return Network.of(file.path, graph)
        key = next((key for key in ("links", "edges") if key in content), "links")
        if "adjacency" in content:
            return Network.of(file.path, nx.adjacency_graph(content))
        ends = (
            ("from", "to") if content[key] and "from" in content[key][0] else ("source", "target")
        )
        nodes, start = content["nodes"], content[key][0][ends[0]] if content[key] else None
        # The key that the edges refer to; or none, where they count the nodes from 0.
        name = next((k for k in ("id", "key", "name") if any(n.get(k) == start for n in nodes)), "")
        plain = content | {"multigraph": True, "graph": {}}
        plain[key] = [{k: v for k, v in edge.items() if k != "key"} for edge in content[key]]
        graph = nx.node_link_graph(plain, source=ends[0], target=ends[1], name=name, edges=key)
        if len(graph) != len(nodes):
            raise InputError(
                f"it lists {len(nodes):,} nodes, but with its edges has {len(graph):,}"
            )
        return Network.of(file.path, graph)


def read_adjacency_list(file: File) -> Network:
    """A node and then its neighbours on each line, between spaces, commas or colons."""
    nx, lines = _networkx(), file.text.split("\n")
    if comments := sum(line.lstrip().startswith("#") for line in lines):
        note(f"{file.path.name}: skipped {comments:,} comment line(s)")
    rows = [
        re.sub(r"[,;\[\]]|:(?=\s)", " ", line)
        for line in lines
        if line.strip()[:1] not in ("", "#")
    ]
    with reading(file.path, "an adjacency list"):
        if "{" in file.text:
            raise InputError("it is a multi-line adjacency list; save it with nx.write_edgelist")
        return Network.of(file.path, nx.parse_adjlist(rows, comments="\0", create_using=nx.DiGraph))


def read_edge_list(file: File) -> Network:
    """NetworkX's, with a dictionary of attributes after each edge."""
    nx, lines = (
        _networkx(),
        [line for line in file.text.split("\n") if line.strip()[:1] not in ("", "#")],
    )
    if bad := [line for line in lines if not re.fullmatch(r".+[\s,].+[\s,]\{.*\}\s*", line)]:
        raise InputError(f"{file.path}: expected two ids and a dictionary, found {bad[0][:60]!r}")
    separator = re.search(r"(.)\{", lines[0])[1]  # type: ignore[index]
    lines = [
        re.sub(r"np\.\w+\(([^()]*)\)", r"\1", line) for line in lines
    ]  # As NumPy 2 prints them.
    with reading(file.path, "an edge list of NetworkX's"):
        graph = nx.parse_edgelist(lines, None, separator, nx.MultiDiGraph)
        return Network.of(file.path, graph)
