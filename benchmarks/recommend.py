"""Recall@20 on Gowalla's published split: `python -m benchmarks.recommend`.

It adds to results/recommend.json whatever is missing there. The files are read from SGRL_DATA_DIR.
"""

import os
import time
from pathlib import Path

import pandas as pd
import torch

from benchmarks import records
from sgrl_dgl import SGRL, load_graph, suggest_links
from sgrl_dgl.studies import markdown

TOP = 20


def timed(call):
    """Return the call's result, and the processor seconds that it took."""
    start = time.process_time()
    result = call()
    return result, round(time.process_time() - start, 1)


def gowalla():
    folder = Path(os.environ["SGRL_DATA_DIR"], "tables/gowalla")
    data = load_graph(folder / "train.csv.gz", kinds=("user", "place"))
    z = SGRL().set_output(transform="pandas").fit_transform(data)
    lists, all_seconds = timed(lambda: suggest_links(z, data, top=TOP, kind="place"))
    _, one_seconds = timed(lambda: suggest_links(z, data, "user:0", top=TOP))

    test = pd.read_csv(folder / "test.csv.gz", dtype=str)
    wanted = pd.DataFrame({"node": "user:" + test["user"], "other": "place:" + test["place"]})
    is_found = wanted.merge(lists, how="left")["rank"].notna()
    return {
        "recall": round(is_found.groupby(wanted["node"]).mean().mean(), 4),
        "all_seconds": all_seconds,
        "one_seconds": one_seconds,
        "threads": torch.get_num_threads(),
    }


def render(results):
    header = ["graph", f"recall@{TOP}", "processor seconds, all users", "one user"]
    rows = [
        [graph, f"{row['recall']:.4f}", f"{row['all_seconds']:.0f}", f"{row['one_seconds']:.0f}"]
        for graph, row in results.items()
    ]
    return {"recommend": markdown.table(header, rows)}


if __name__ == "__main__":
    records.complete("recommend", {"gowalla": gowalla})
