"""The `fast` recipe's accuracy and its ablation: `python -m benchmarks.accuracy`.

It adds to results/accuracy.json whatever is missing there, so it can be stopped and started again.
chameleon_filtered.npz, in gnn-benchmark's layout, is taken from SGRL_DATA_DIR.
"""

import dataclasses
import functools
import json
import os
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

from sgrl_dgl import graphs, load_dataset, load_graph, methods, storage
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.evaluation.scores import classification
from sgrl_dgl.evaluation.splits import split_labels
from sgrl_dgl.inference.probe import l2_normalised
from sgrl_dgl.matrices import as_features
from sgrl_dgl.model import begin
from sgrl_dgl.studies import markdown, published
from sgrl_dgl.training.devices import DeviceGraph

RESULTS = Path(__file__).with_name("results") / "accuracy.json"
FAST, PHOTO = (methods.find("sgrl", recipe).DEFAULTS for recipe in ("fast", "paper"))
SEEDS, SPLITS = (0, 1, 2), 10
GRAPHS = (
    "photo",
    "computers",
    "cs",
    "physics",
    "cora",
    "citeseer",
    "chameleon_filtered",
    "demo (synthetic)",
    "digits",
)


def fast(parts=None, **settings):
    return dataclasses.replace(
        FAST, parts=dataclasses.replace(FAST.parts, **parts or {}), **settings
    )


MAIN = {
    "fast": FAST,
    "untrained encoder": dataclasses.replace(PHOTO, epochs=0),
}
START = "its start, no steps"
ABLATED_ON = ("photo", "cora", "chameleon_filtered")
ABLATIONS = {
    START: fast(epochs=0),
    "without the node's own features": fast({"own_weight": 0.0}),
    "without idf": fast({"idf": False}),
    "without the taper": fast({"taper": 0.0}),
    "without the wider target": fast({"wider_target": False}),
    "without scattering": fast(target_lr=0.0),
    "200 epochs": fast(epochs=200),
    "200 epochs with the predictor, no decay": fast(
        {"predictor": True, "lr_decay": 1.0}, epochs=200
    ),
}


@functools.lru_cache(maxsize=1)
def labelled_graph(name):
    if name == "digits":
        x, y = load_digits(return_X_y=True)
        return graphs.undirected(len(y), *kneighbors_graph(x, 10).nonzero()), x, y
    if name == "chameleon_filtered":
        data = load_graph(Path(os.environ["SGRL_DATA_DIR"], f"{name}.npz"))
    else:
        data = load_dataset(name.split()[0])
    return data.adjacency, as_features(data.features), data.labels


def accuracies(graph, settings):
    """What `evaluate` gives with this seed, without its k-means."""
    matrix, features, y = labelled_graph(graph)
    placed = DeviceGraph(Inputs(matrix, features), torch.device("cpu"), settings.batch_size)
    model, trainer = begin(settings, placed)
    trainer.run()
    labels = split_labels(y, 0.1, None, SPLITS, settings.seed)
    rows = l2_normalised(model.embeddings(placed, labels.nodes))
    return [round(a, 5) for a in classification(rows, labels)["accuracy"]]


def render(results):
    def pooled(graph, variant, seeds):
        return 100 * np.array([results[f"{graph}/{variant}/{seed}"] for seed in seeds])

    def change(graph, variant, base):
        return f"{pooled(graph, variant, [0]).mean() - pooled(graph, base, [0]).mean():+.2f}"

    main = [
        [
            graph,
            *(f"{(a := pooled(graph, v, SEEDS)).mean():.2f} ± {a.std():.2f}" for v in MAIN),
            change(graph, "fast", START),
            published.accuracy("paper", graph),
        ]
        for graph in GRAPHS
    ]
    changes = [[v, *(change(graph, v, "fast") for graph in ABLATED_ON)] for v in ABLATIONS]
    return {
        "accuracy": markdown.table(
            ["graph", *MAIN, "steps add", "published SGRL, 20% of labels"], main
        ),
        "ablation": markdown.table(["change in accuracy", *ABLATED_ON], changes),
    }


def complete(path, work):
    """Makes the calls whose keys the file lacks, and writes it after each, a line a key."""
    results = json.loads(path.read_text()) if path.exists() else {}
    for key, call in work.items():
        if key not in results:
            results[key] = call()
            print(f"{key}: {results[key]}", flush=True)
            lines = ",\n".join(
                f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(results.items())
            )
            storage.write_bytes(path, f"{{\n{lines}\n}}\n".encode())


def cell(graph, variant, seed):
    return accuracies(graph, dataclasses.replace((MAIN | ABLATIONS)[variant], seed=seed))


if __name__ == "__main__":
    cells = [(graph, variant, seed) for graph in GRAPHS for variant in MAIN for seed in SEEDS]
    cells += [(graph, variant, 0) for graph in ABLATED_ON for variant in ABLATIONS]
    cells += [(graph, START, 0) for graph in GRAPHS]
    complete(RESULTS, {"/".join(map(str, c)): functools.partial(cell, *c) for c in cells})
