"""These tests are programs that follow the released docs, so they use only the names shown there.

A failure here breaks somebody's program.
"""

import csv
import importlib
import json

import numpy as np
import safetensors

from sgrl_dgl import load_graph
from tests.support import FIXTURES

RUNS = FIXTURES / "format_1_runs"
EDGES, NODES, LABELS = (RUNS / f"{name}.csv" for name in ("edges", "nodes", "labels"))
UNLABELLED = ["--edges", EDGES, "--features", NODES]
LABELLED = [*UNLABELLED, "--labels", LABELS]
TINY = ["--recipe", "paper", "--hidden-dim", 4, "--epochs", 2]
IDS = [f"n{i:02}" for i in range(48)]

EMBEDDING_FILES = {"embeddings.npy", "node_ids.json", "graph.npz", "stamp.json"}
TRAINING_FILES = {*EMBEDDING_FILES, "losses.csv", "model.safetensors", "metrics.json"}
PREDICTION_FILES = {"predictions.csv", "classifier.safetensors"}


def command(name):
    return importlib.import_module(f"sgrl_dgl.{name}")


def status(name, *flags):
    """What a shell would see, whether the command returns it or exits with it."""
    try:
        return command(name).main([str(flag) for flag in flags])
    except SystemExit as stop:
        return stop.code


def run(name, *flags):
    assert status(name, *flags) == 0


def small_data():
    return load_graph(EDGES, NODES, LABELS)


def edge_index():
    return np.array([[IDS.index(node) for node in row] for row in read_csv(EDGES)[1:]]).T


def feature_matrix():
    return np.array([row[1:] for row in read_csv(NODES)[1:]], np.float32)


def files_in(folder):
    return {path.name for path in folder.iterdir()}


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def read_safetensors(path):
    """Its metadata, the JSON object within that, and the names of its arrays."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
        return metadata, json.loads(metadata["sgrl_dgl"]), set(file.keys())


def assert_starts_with(found, frozen):
    assert list(found)[: len(frozen)] == list(frozen)


def assert_holds(found, frozen):
    assert {key: found[key] for key in frozen} == frozen
