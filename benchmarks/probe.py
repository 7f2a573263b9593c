"""The probe's solver against scikit-learn's `LogisticRegressionCV`: `python -m benchmarks.probe`.

It adds to results/probe.json whatever is missing there. Both sides choose C by five folds, on one
thread, and scikit-learn tries only the values that we start with.
"""

import functools
import time
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import threadpool_limits

from benchmarks import records
from sgrl_dgl import SGRL, load_dataset
from sgrl_dgl.evaluation.splits import split_labels
from sgrl_dgl.studies import markdown
from sgrl_dgl.tasks import probe

GRAPHS = "cora", "photo", "physics"
SPLITS = 3


def ours(x, y):
    fitted = probe.fit_probe(x, y)
    return lambda z: fitted.classes[fitted.logits(z).argmax(axis=1)]


def scikit_learn(x, y):
    grid = probe.C_BASE ** np.array(probe.FIRST_POWERS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return LogisticRegressionCV(Cs=grid, cv=probe.FOLDS, max_iter=1000).fit(x, y).predict


def measure(graph):
    """Return each side's processor seconds for a split, and its accuracy in percent."""
    data = load_dataset(graph)
    labels = split_labels(data.labels, None, None, SPLITS, 0)
    z = probe.l2_normalise(SGRL(recipe="fast", epochs=50).fit_transform(data))[labels.nodes]
    results = {ours: [], scikit_learn: []}
    with threadpool_limits(1):
        for split in labels.splits:
            for fit, rounds in results.items():
                start = time.process_time()
                predict = fit(z[split.train], labels.y[split.train])
                seconds = time.process_time() - start
                rounds.append(
                    [seconds, 100 * np.mean(predict(z[split.test]) == labels.y[split.test])]
                )
    return [np.mean(rounds, axis=0).round(3).tolist() for rounds in results.values()]


def render(results):
    rows = []
    for graph in GRAPHS:
        rows.append([graph, *(f"{value:.2f}" for side in results[graph] for value in side)])
    header = ["graph", "ours, s", "accuracy", "scikit-learn, s", "accuracy"]
    return {"probe": markdown.table(header, rows)}


if __name__ == "__main__":
    records.complete("probe", {graph: functools.partial(measure, graph) for graph in GRAPHS})
