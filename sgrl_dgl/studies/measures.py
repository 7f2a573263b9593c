"""What the studies measure in a cell."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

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
PAPER_TRAIN_FRACTION = 0.2


def embeddings(cell: Cell, variant_options: Options) -> tuple[np.ndarray, Settings]:
    """Train as `train` does, from any checkpoint. Return the embeddings and the settings."""
    run = TrainingRun(cell.data, cell.training_options(variant_options), device=cell.device)
    run.execute(RunFolder(cell.work), resume=cell.work.exists())
    return np.load(cell.work / EMBEDDINGS["npy"]), run.settings


def accuracy(
    cell: Cell, z: FeatureMatrix, train_fraction: float = PAPER_TRAIN_FRACTION
) -> list[float]:
    """Return the probe's accuracy on each split. All variants of a seed get the same splits."""
    labels = SplitProtocol(train_fraction, cell.options["splits"]).split(cell.data, cell.seed)
    return scores.probe_scores(l2_normalise(z[labels.nodes]), labels)["accuracy"]


def all_scores(cell: Cell, z: FeatureMatrix) -> Result:
    """Return the accuracies with 10% and with 20% of the labels, and the scores of clustering."""
    labels = SplitProtocol(PAPER_TRAIN_FRACTION, cell.options["splits"]).split(cell.data, cell.seed)
    scores_at_20 = scores.score(z[labels.nodes], labels, cell.seed)
    return {
        "accuracy_10": accuracy(cell, z, 0.1),
        "accuracy_20": scores_at_20["accuracy"],
        "nmi": scores_at_20["nmi"],
        "homogeneity": scores_at_20["homogeneity"],
    }


def cost(cell: Cell, settings: Settings) -> Result:
    """Return the time and the peak memory of a few epochs, in a process that did nothing else."""
    options = settings_in_use(settings)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_cost, options, cell.data.encode(), cell.device).result()


def _cost(options: Options, data: GraphData, device_name: str) -> Result:
    """Train for a few epochs and embed, in this process. Return the time and the peak memory."""
    device = choose_device(device_name)
    plan = pipeline.plan_training(data, options, device)
    model, trainer = pipeline.start_training(plan)
    seconds = []
    for _ in range(min(TIMED_EPOCHS, plan.settings.epochs)):
        start = time.perf_counter()
        for loss in trainer.train_step().values():
            loss.item()  # It waits for a GPU.
        seconds.append(time.perf_counter() - start)
    model.embed_to_memory(plan.graph)

    peak_bytes: int | None
    if device.type == "cuda":
        peak_bytes = torch.cuda.max_memory_allocated(device)
    else:
        peak_bytes = memory.process_bytes()
    return {
        "start_seconds": trainer.seconds,
        "epoch_seconds": float(np.median(seconds)) if seconds else 0.0,
        "peak_bytes": peak_bytes,
        "threads": torch.get_num_threads(),
    }
