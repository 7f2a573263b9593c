"""Recommendations, numbers, tags and communities, by the command: `python -m benchmarks.jobs`.

It adds to results/jobs.json whatever is missing there. The files are read from SGRL_DATA_DIR.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import records
from sgrl_dgl.studies import markdown

LASTFM = "--edges {t}/lastfm/edges.csv --labels {t}/lastfm/target.csv --no-eval --clusters"
CORA = (
    "--edges {t}/cora/cora.cites --features {t}/cora/cora.content --labels {t}/cora/cora.content "
    "--no-eval --clusters"
)
PHOTO = "--dataset photo --recipe fast --no-eval --clusters"
# For each case: the part of metrics.json, the score, and the flags of `train`.
CASES = {
    "movielens": (
        "links",
        "ndcg",
        "--edges {t}/movielens/ratings.csv --kinds user movie --time-column timestamp "
        "--features movie={t}/movielens/movies.csv --eval-links",
    ),
    "twitch-ptbr, log views": (
        "scores",
        "r2",
        "--edges {t}/twitch-ptbr/PTBR_edges.csv --features views.csv --labels views.csv "
        "--label-column views --task regression",
    ),
    "ppi": (
        "scores",
        "micro_f1",
        "--edges {t}/ppi/edges.tsv --labels {t}/ppi/labels.csv --task multilabel",
    ),
    "com-dblp at width 256": (
        "scores",
        "micro_f1",
        "--edges {t}/com-dblp/com-dblp.ungraph.txt.gz --labels {t}/com-dblp/labels.csv "
        "--task multilabel --hidden-dim 256 --splits 3",
    ),
    "lastfm, 18 communities": ("clusters", "nmi", f"{LASTFM} 18"),
    "lastfm, auto": ("clusters", "nmi", f"{LASTFM} auto"),
    "cora, 7 communities": ("clusters", "nmi", f"{CORA} 7"),
    "photo, auto": ("clusters", "nmi", f"{PHOTO} auto"),
    "cora, auto": ("clusters", "nmi", f"{CORA} auto"),
}
SCORES = {"ndcg": "NDCG@10", "r2": "R²", "micro_f1": "micro-F1", "nmi": "NMI"}
ALTERNATIVES = {
    **{f"svd_{rank}": f"SVD of rank {rank}" for rank in (16, 32, 64)},
    "resource_allocation": "paths",
    "popularity": "popularity",
    "boosting": "gradient boosting",
    "label_propagation": "label propagation",
    "leiden": "plain Leiden",
}


def measure(part, score, flags):
    tables = Path(os.environ["SGRL_DATA_DIR"], "tables").resolve()
    with tempfile.TemporaryDirectory() as folder:
        streamers = pd.read_csv(tables / "twitch-ptbr/PTBR_target.csv", index_col="new_id")
        streamers = streamers.drop(columns="id").assign(views=np.log1p(streamers["views"]))
        streamers.to_csv(Path(folder, "views.csv"), index_label="id")
        flags = [word.format(t=tables) for word in flags.split()]
        command = [sys.executable, "-m", "sgrl_dgl.train", *flags, "--out", "run"]
        subprocess.run(command, cwd=folder, check=True)
        rows = json.loads(Path(folder, "run/metrics.json").read_text())[part]
    return {name: round(row[score], 4) for name, row in rows.items() if isinstance(row, dict)}


def render(results):
    rows = []
    for case, (_, score, _) in CASES.items():
        found = results[case]
        others = (f"{name} {found[key]:.3f}" for key, name in ALTERNATIVES.items() if key in found)
        ours = found.get("suggested", found["trained"])
        rows.append([case, SCORES[score], f"{ours:.3f}", ", ".join(others)])
    return {"jobs": markdown.table(["case", "score", "ours", "the alternatives"], rows)}


if __name__ == "__main__":
    records.complete(
        "jobs", {case: functools.partial(measure, *how) for case, how in CASES.items()}
    )
