"""Several relations, edge attributes and a database: `python -m benchmarks.typed`.

It adds to results/typed.json whatever is missing there. The files are read from SGRL_DATA_DIR.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import records
from sgrl_dgl import SGRL, evaluate, load_graph
from sgrl_dgl.studies import markdown

SEEDS = 0, 1, 2
# For each graph: the kind that has labels, and the kinds that its papers are linked to.
PAPERS = {"dblp": ("author", ["author", "term", "venue"]), "acm": ("paper", ["author", "subject"])}
SIZES = {"a": 200_000, "b": 150_000, "c": 100_000, "d": 49_000, "e": 1_000}
RELATIONS = "ab", "ac", "ad", "ae", "bc", "bd", "ce", "aa"
EDGES_PER_RELATION = 625_000
GROUPS = 100


def data_path(name):
    return Path(os.environ["SGRL_DATA_DIR"], name)


def cross_validated(data, score, **options):
    model = SGRL(**options).fit(data).fit_classifier(data)
    return 100 * float(model.cv_scores_.loc["predictions", score])


def papers(name):
    kind, others = PAPERS[name]
    folder = data_path(f"typed/{name}")
    data = load_graph(
        {("paper", other): folder / f"paper_{other}.csv" for other in others},
        {kind: folder / f"{kind}_words.csv.gz"},
        {kind: folder / f"{kind}_labels.csv"},
    )
    parts = pd.read_csv(folder / f"{kind}_split.csv", dtype=str).groupby("split")["id"]
    rows = {part: pd.Index(data.node_ids).get_indexer(f"{kind}:" + ids) for part, ids in parts}
    split = rows.pop("train"), rows.pop("test"), *rows.values()

    def macro_f1(**options):
        vectors = (SGRL(seed=seed, **options).fit_transform(data) for seed in SEEDS)
        return 100 * np.mean([evaluate(z, data.labels, splits=[split]).macro_f1 for z in vectors])

    return {"ours": macro_f1(), "`--without relations`": macro_f1(without="relations")}


def fraud():
    files = (
        data_path("tables/bitcoin-otc/ratings.csv"),
        None,
        data_path("tables/bitcoin-otc/labels.csv"),
    )
    return {
        "ours": cross_validated(load_graph(*files), "auc"),
        "without attributes": cross_validated(
            load_graph(*files, drop_columns=["rating", "time"]), "auc"
        ),
    }


def later_ratings(only_rated_again):
    """The labels are who is rated negatively after the median time."""
    path = data_path("tables/bitcoin-otc/ratings.csv")
    ratings = pd.read_csv(path)
    cutoff = ratings["time"].median()
    so_far = ratings[ratings["time"] <= cutoff].groupby("target")["rating"].mean()
    worst_later = ratings[ratings["time"] > cutoff].groupby("target")["rating"].min()
    if only_rated_again:
        so_far = so_far[so_far.index.isin(worst_later.index)]
    labels = (worst_later.reindex(so_far.index) < 0).astype(int).rename("negative")
    data = load_graph(path, labels=labels.rename_axis("id"), until=cutoff)
    lowest_first = 100 * roc_auc_score(labels, -so_far)
    return {
        "ours": cross_validated(data, "auc"),
        "by mean rating so far, lowest first": lowest_first,
        "highest first": 100 - lowest_first,
    }


def genres():
    path = data_path("tables/chinook/chinook.sqlite")
    return {
        "ours": cross_validated(
            load_graph(path, labels="Track", label_column="GenreId"), "accuracy"
        )
    }


def write_generated(folder):
    """Write each relation, and all of them as one. Four edges in five stay within a group."""
    rng = np.random.default_rng(0)
    first = dict(zip(SIZES, np.cumsum([0, *SIZES.values()]), strict=False))
    joined = []
    for source_kind, target_kind in RELATIONS:
        source = rng.integers(SIZES[source_kind], size=EDGES_PER_RELATION)
        target = rng.integers(SIZES[target_kind], size=EDGES_PER_RELATION)
        stays = rng.random(EDGES_PER_RELATION) < 0.8
        target[stays] += (source % GROUPS - target % GROUPS)[stays]
        np.save(folder / f"{source_kind}{target_kind}.npy", [source, target])
        joined.append([source + first[source_kind], target + first[target_kind]])
    np.save(folder / "all.npy", np.hstack(joined))


def cost():
    """Whole commands, in turn and twice. The faster of each two counts."""
    inputs = {
        "ours": [f"--edges={a}:{b}={a}{b}.npy" for a, b in RELATIONS],
        "as one relation": ["--edges", "all.npy", "--kinds", "node", "node"],
    }
    seconds, gigabytes = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        write_generated(Path(folder))
        for name, flags in [*inputs.items()] * 2:
            command = [
                sys.executable,
                "-m",
                "sgrl_dgl.train",
                *flags,
                "--out",
                "run",
                "--overwrite",
            ]
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True)
            seconds[name] = min(seconds.get(name, np.inf), time.perf_counter() - start)
            gigabytes[name] = (
                json.loads(Path(folder, "run/metrics.json").read_text())["peak_bytes"] / 1e9
            )
    return {"seconds": seconds, "peak GB": gigabytes}


GENERATED = "generated: 5 kinds, 8 relations, 5M edges"
CASES = {
    "dblp": ("macro-F1", functools.partial(papers, "dblp")),
    "acm": ("macro-F1", functools.partial(papers, "acm")),
    "bitcoin-otc, fraud": ("AUC", fraud),
    "bitcoin-otc, rated negatively later": ("AUC", functools.partial(later_ratings, False)),
    "the same, among those rated again": ("AUC", functools.partial(later_ratings, True)),
    "chinook, a track's genre": ("accuracy", genres),
}


def render(results):
    def row(case, score, found):
        others = (f"{name} {value:.1f}" for name, value in found.items() if name != "ours")
        return [case, score, f"{found['ours']:.1f}", ", ".join(others)]

    rows = [row(case, score, results[case]) for case, (score, _) in CASES.items()]
    rows += [row(GENERATED, measure, found) for measure, found in results[GENERATED].items()]
    return {"typed": markdown.table(["case", "score", "ours", "beside"], rows)}


if __name__ == "__main__":
    records.complete("typed", {case: call for case, (_, call) in CASES.items()} | {GENERATED: cost})
