"""Sampled training, link suggestions and new nodes: `python -m benchmarks.uses`.

It adds to results/uses.json whatever is missing there, so it can be stopped and started again.
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks import accuracy
from sgrl_dgl import SGRL, evaluate_links
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.studies import markdown
from sgrl_dgl.training.recipes import resolve

RESULTS = Path(__file__).with_name("results") / "uses.json"
SAMPLED_ON, LINKED_ON, DRAWS = ("photo", "physics"), ("photo", "cs", "cora"), 10
LINK_ROWS = {
    "suggested": "suggested links",
    "resource_allocation": "resource allocation",
    "trained": "cosine alone",
    "untrained": "untrained encoder's cosine",
}


def sampled(graph):
    matrix, features, _ = accuracy.labelled_graph(graph)
    settings = resolve({"recipe": "fast", "batch_size": 1024}, Inputs(matrix, features).sizes)
    return accuracy.accuracies(graph, settings)


def links(graph):
    return evaluate_links(SGRL("fast"), *accuracy.labelled_graph(graph)[:2]).round(4).to_dict()


def new_nodes(draw):
    """The accuracy on 5% of cora that is added later, and on the other unlabelled nodes."""
    a, x, y = accuracy.labelled_graph("cora")
    rank = np.random.default_rng(draw).permutation(len(y)) / len(y)
    new, known = rank < 0.05, rank > 0.9
    old = np.flatnonzero(~new)
    model = SGRL("fast", seed=draw).fit(a[old][:, old], x[old])
    model.fit_classifier(a[old][:, old], x[old], labels=np.where(known, y, -1)[old])
    right = model.predict(a, x)["predicted"].to_numpy() == y
    return [round(float(right[nodes].mean()), 5) for nodes in (new, ~new & ~known)]


def render(results, full_batch):
    def percent(values):
        return f"{100 * np.mean(values):.2f} ± {100 * np.std(values):.2f}"

    batches = [
        [g, percent(full_batch[f"{g}/fast/0"]), percent(results[f"sampled/{g}"])]
        for g in SAMPLED_ON
    ]
    found = [results[f"links/{graph}"] for graph in LINKED_ON]
    scores = [
        [name, *(f"{one['recall'][row]:.3f} ({one['auc'][row]:.3f})" for one in found)]
        for row, name in LINK_ROWS.items()
    ]
    later = np.transpose([results[f"new nodes/{draw}"] for draw in range(DRAWS)])
    return {
        "sampled": markdown.table(["accuracy, %", "whole graph", "`--batch-size 1024`"], batches),
        "links": markdown.table(["recall@10 (AUC)", *LINKED_ON], scores),
        "new nodes": markdown.table(
            ["", "added later", "the other unlabelled nodes"],
            [["accuracy, %", *map(percent, later)]],
        ),
    }


if __name__ == "__main__":
    work = {f"links/{graph}": functools.partial(links, graph) for graph in LINKED_ON}
    work |= {f"sampled/{graph}": functools.partial(sampled, graph) for graph in SAMPLED_ON}
    work |= {f"new nodes/{draw}": functools.partial(new_nodes, draw) for draw in range(DRAWS)}
    accuracy.complete(RESULTS, work)
