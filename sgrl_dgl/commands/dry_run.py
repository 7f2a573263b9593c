"""What `--dry-run` prints after the input's notes: the readers' decisions, and the memory."""

import dataclasses
import math

from sgrl_dgl import memory
from sgrl_dgl.io.decisions import Decision
from sgrl_dgl.methods import recipes
from sgrl_dgl.training.budget import MemoryBudget
from sgrl_dgl.training.model_graph import ModelGraph
from sgrl_dgl.training.settings import Settings


def print_decisions(decisions: list[Decision]) -> None:
    """Print how the input was read, and why."""
    if decisions:
        print("decisions:")
    for decision in decisions:
        print(f"  {decision}")


def print_expected_memory(settings: Settings, graph: ModelGraph, training: bool) -> None:
    """Print the memory that training, or only embedding, would add, and end the dry run."""
    settings = dataclasses.replace(settings, batch_size=graph.batch_size)
    budget = MemoryBudget(recipes.method_class(settings), settings, graph, training)
    if graph.device.type == "cuda":
        on_gpu = budget.tensor_bytes() + budget.gpu_copy_bytes()
        needed = f"{_megabytes(budget.host_bytes())}, and {_megabytes(on_gpu)} on {graph.device}"
    else:
        needed = _megabytes(budget.host_bytes() + budget.tensor_bytes())
    work = "training" if training else "embedding"
    if graph.batch_size:
        work += f" in batches of {graph.batch_size:,} nodes"
    available = _megabytes(memory.available_bytes())
    print(f"memory: {available} are available, and {work} would take about {needed}")
    print("This was a dry run, so nothing was written.")


def _megabytes(num_bytes: float) -> str:
    return f"{math.ceil(num_bytes / 1e6):,} MB"
