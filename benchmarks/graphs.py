"""The real graphs on which the default recipe is measured. docs/results.md gives their sources.

All but the named data sets are read from SGRL_DATA_DIR.
"""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from sgrl_dgl import load_dataset, load_graph


@dataclass(frozen=True)
class Source:
    files: tuple = ()  # The edges, the features and the labels. With none, it is a named data set.
    score: str = "accuracy"  # Or "AUC" or "micro-F1".
    options: dict = field(default_factory=dict)


def _table(name, *files, score="accuracy", **options):
    return Source(tuple(file and f"tables/{name}/{file}" for file in files), score, options)


SUITE = {
    "cora": Source(),
    "citeseer": Source(),
    "photo": Source(),
    "computers": Source(),
    "chameleon_filtered": Source(("chameleon_filtered.npz",)),
    "acm": Source(("suite/acm.npz",)),
    "dblp_citations": Source(("suite/dblp_citations.npz",)),
    "blogs": Source(("suite/blogs.npz",)),
    "campus": Source(("suite/campus.npz",), "AUC"),
    "tolokers": _table(
        "tolokers", "edges.csv.gz", "nodes.tsv", "nodes.tsv", score="AUC", label_column="banned"
    ),
    "usa-airports": _table(
        "usa-airports", "usa-airports.edgelist", None, "labels-usa-airports.txt"
    ),
    "lastfm": _table("lastfm", "edges.csv", None, "target.csv"),
    "ppi": _table("ppi", "edges.tsv", None, "labels.csv", score="micro-F1"),
}
UNTUNED = {  # No choice was made on these.
    "cs": Source(),
    "physics": Source(),
    "m10": _table("m10", "edges.csv", "nodes.csv", "nodes.csv", label_column="label"),
    "twitch-engb": _table("twitch-engb", "edges.csv", "features.csv", "target.csv", score="AUC"),
}
LARGE = {
    "com-dblp": _table("com-dblp", "com-dblp.ungraph.txt.gz", None, "labels.csv", score="micro-F1")
}
GRAPHS = SUITE | UNTUNED | LARGE


@functools.lru_cache(maxsize=1)
def labelled_graph(name):
    """A `GraphData`, and its classes; or [N, labels] of 0 and 1, where a node has several."""
    source = GRAPHS[name]
    if not source.files:
        return (data := load_dataset(name)), data.labels
    files = [file and Path(os.environ["SGRL_DATA_DIR"], file) for file in source.files]
    task = "multilabel" if source.score == "micro-F1" else None
    data = load_graph(*files, **source.options, task=task)
    return data, data.labels.clip(0) if task else data.labels
