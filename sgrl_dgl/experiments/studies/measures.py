"""What the studies measure in a cell."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch

from sgrl_dgl import memory
from sgrl_dgl.data.convert import Inputs, as_inputs
from sgrl_dgl.data.features import FeatureMatrix
from sgrl_dgl.evaluation import scores
from sgrl_dgl.evaluation.splits import Plan
from sgrl_dgl.experiments.outputs import EMBEDDINGS
from sgrl_dgl.experiments.run import Experiment
from sgrl_dgl.experiments.scoring import Protocol
from sgrl_dgl.experiments.studies.results import Result
from sgrl_dgl.experiments.studies.study import Cell
from sgrl_dgl.training.devices import choose_device
from sgrl_dgl.training.job import Job
from sgrl_dgl.training.settings import Settings

TIMED_EPOCHS = 5


def embeddings(cell: Cell, settings: dict[str, Any]) -> tuple[np.ndarray, Settings]:
    """From a run like `train`'s, which goes on from its checkpoint."""
    experiment = Experiment(cell.data, cell.estimator(settings), protocol=None)
    experiment.run(cell.work, resume=cell.work.exists())
    return np.load(cell.work / EMBEDDINGS["npy"]), experiment.settings


def plan(cell: Cell, percent: int = 20) -> Plan:
    """The same for every variant of a data set and seed."""
    return Protocol(percent / 100, cell.options.splits).plan(cell.data, cell.seed)


def accuracy(cell: Cell, z: FeatureMatrix, percent: int = 20) -> list[float]:
    chosen = plan(cell, percent)
    return scores.classification(scores.unit_rows(z[chosen.nodes]), chosen)["accuracy"]


def clustering(cell: Cell, z: FeatureMatrix) -> Result:
    chosen = plan(cell)
    return scores.clustering(scores.unit_rows(z[chosen.nodes]), chosen.y, cell.seed)


def cost(cell: Cell, settings: Settings) -> Result:
    """Time and peak memory, from a few epochs in a process that has done nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_cost, settings, as_inputs(cell.data), cell.device).result()


def _cost(settings: Settings, inputs: Inputs, device_name: str) -> Result:
    device = choose_device(device_name)
    job = Job(settings, inputs, device)
    seconds = []
    for _ in range(min(TIMED_EPOCHS, settings.epochs)):
        start = time.perf_counter()
        for loss in job.trainer.train_step().values():
            loss.item()  # Waits for a GPU.
        seconds.append(time.perf_counter() - start)
    job.embeddings()
    on_gpu = device.type == "cuda"
    return {
        "start_seconds": job.trainer.seconds,
        "epoch_seconds": float(np.median(seconds)) if seconds else 0.0,
        "peak_bytes": torch.cuda.max_memory_allocated(device) if on_gpu else memory.process_bytes(),
        "threads": torch.get_num_threads(),
    }
