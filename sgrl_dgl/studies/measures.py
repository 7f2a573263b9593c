"""What the studies measure in a cell."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch

from sgrl_dgl import memory, pipeline
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.devices import choose_device
from sgrl_dgl.evaluation import scores
from sgrl_dgl.evaluation.splits import SplitProtocol
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.methods.recipes import settings_in_use
from sgrl_dgl.runs import EMBEDDINGS
from sgrl_dgl.runs.folder import RunFolder
from sgrl_dgl.runs.training import TrainingRun
from sgrl_dgl.studies.results import Result
from sgrl_dgl.studies.study import Cell
from sgrl_dgl.tasks.probe import l2_normalise
from sgrl_dgl.training.settings import Options, Settings

TIMED_EPOCHS = 5


def embeddings(cell: Cell, variant: dict[str, Any]) -> tuple[np.ndarray, Settings]:
    """From a run like `train`'s, which goes on from its checkpoint."""
    run = TrainingRun(cell.data, cell.chosen(variant), device=cell.device)
    run.execute(RunFolder(cell.work), resume=cell.work.exists())
    return np.load(cell.work / EMBEDDINGS["npy"]), run.settings


def accuracy(cell: Cell, z: FeatureMatrix, percent: int = 20) -> list[float]:
    """On splits that are the same for every variant of a data set and seed."""
    labels = SplitProtocol(percent / 100, cell.options["splits"]).split(cell.data, cell.seed)
    return scores.probe_scores(l2_normalise(z[labels.nodes]), labels)["accuracy"]


def all_scores(cell: Cell, z: FeatureMatrix) -> Result:
    labels = SplitProtocol(0.2, cell.options["splits"]).split(cell.data, cell.seed)
    found = scores.score(z[labels.nodes], labels, cell.seed)
    accuracies = {"accuracy_10": accuracy(cell, z, 10), "accuracy_20": found["accuracy"]}
    return accuracies | {name: found[name] for name in ("nmi", "homogeneity")}


def cost(cell: Cell, settings: Settings) -> Result:
    """Time and peak memory, from a few epochs in a process that has done nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(
            _cost, settings_in_use(settings), cell.data.encode(), cell.device
        ).result()


def _cost(options: Options, data: GraphData, device_name: str) -> Result:
    device = choose_device(device_name)
    plan = pipeline.plan_training(data, options, device)
    model, trainer = pipeline.start_training(plan)
    seconds = []
    for _ in range(min(TIMED_EPOCHS, plan.settings.epochs)):
        start = time.perf_counter()
        for loss in trainer.train_step().values():
            loss.item()  # Waits for a GPU.
        seconds.append(time.perf_counter() - start)
    model.embed_to_memory(plan.graph)
    on_gpu = device.type == "cuda"
    return {
        "start_seconds": trainer.seconds,
        "epoch_seconds": float(np.median(seconds)) if seconds else 0.0,
        "peak_bytes": torch.cuda.max_memory_allocated(device) if on_gpu else memory.process_bytes(),
        "threads": torch.get_num_threads(),
    }
