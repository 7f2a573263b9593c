"""Random graphs and tables, in random dialects, are read as they were meant or are refused."""

import csv
import gzip
import io
import random

import pytest

from sgrl_dgl import InputError
from sgrl_dgl.matrices import to_dense
from tests.support import edges_of

SYLLABLES = ["ka", "lo", "mi", "ré", "su", "ta", "vo", "ña"]
ID_STYLES = {
    "numbers": lambda i: str(i),
    "sparse": lambda i: str(1000 + 37 * i),
    "padded": lambda i: f"{i:04}",
    "prefixed": lambda i: f"doc:{i}",
    "words": lambda i: SYLLABLES[i % 8] + SYLLABLES[i // 8] + "n",
    "names": lambda i: f"{SYLLABLES[i % 8].title()}, {SYLLABLES[i // 8].title()} J.",
    "tags": lambda i: f"#t{i}",
}
END_NAMES = [("source", "target"), ("From", "To"), ("node1", "node2"), ("gene A", "gene B")]
CASES_PER_SEED = 25


def saved(rng, header, rows):
    """The table's bytes, in a random dialect."""
    separator = rng.choice(",;\t| ")
    text = io.StringIO()
    text.write(rng.choice(["", "", "# made up\n", "% a\n% b\n", "\n"]))
    writer = csv.writer(
        text,
        delimiter=separator,
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    if header and separator != " " and rng.random() < 0.2:
        text.write("Export\n")
    writer.writerows([header] * bool(header) + rng.sample(rows, len(rows)))
    text = text.getvalue() + rng.choice(["", "\n"])
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return gzip.compress(content) if rng.random() < 0.2 else content


def edge_table(rng, weights):
    """A header or None, the rows, and whether those have the weights."""
    layout = rng.choice(["s t", "s t", "s t w", "n s t", "s r t", "s t when", "s t w when", "t s"])
    has_header = rng.random() < 0.6 or layout == "s t w when"
    source, target = rng.choice(END_NAMES)
    names = {"s": source, "t": target, "w": "weight", "n": "edge", "r": "type", "when": "time"}
    rows = []
    for n, ((s, t), w) in enumerate(weights.items()):
        when = 1_600_000_000 + 977 * n
        cells = {"s": s, "t": t, "w": w, "n": n, "r": rng.choice(["is", "has"]), "when": when}
        rows.append([cells[key] for key in layout.split()])
    header = [names[key] for key in layout.split()] if has_header else None
    return header, rows, "w" in layout.split()


def try_one(read, rng):
    """Return whether a random input was read, which is then checked."""
    ids = list(map(rng.choice(list(ID_STYLES.values())), range(rng.randint(12, 60))))
    ring = zip(ids, ids[1:] + ids[:1], strict=True)
    pairs = {frozenset(pair): pair for pair in [*ring, *(rng.sample(ids, 2) for _ in ids)]}
    weights = {tuple(pair): rng.choice([0.5, 2, 3.25]) for pair in pairs.values()}
    header, rows, is_weighted = edge_table(rng, weights)
    nodes = {id_: [rng.randint(2, 90) + 0.25, rng.choice(["red", "tan"])] for id_ in ids}
    node_header = rng.choice([None, ["id", "size", "label"], ["who", "size", "label"]])
    table = "n.txt", saved(rng, node_header, [[id_, *row] for id_, row in nodes.items()])
    try:
        data = read("e.txt", saved(rng, header, rows), features=table, labels=table)
    except InputError:
        return False
    expected = {frozenset(pair): w if is_weighted else 1 for pair, w in weights.items()}
    assert {frozenset(pair): w for pair, w in edges_of(data).items()} == expected
    labels = [data.class_names[label] for label in data.labels]
    found = zip(data.node_ids, to_dense(data.features).tolist(), labels, strict=True)
    assert {id_: [*x, label] for id_, x, label in found} == nodes
    return True


@pytest.mark.parametrize("seed", range(4))
def test_a_dialect_gives_the_same_graph_or_an_error(read, seed):
    rng = random.Random(seed)
    num_read = sum(try_one(read, rng) for _ in range(CASES_PER_SEED))
    assert num_read >= 0.6 * CASES_PER_SEED
