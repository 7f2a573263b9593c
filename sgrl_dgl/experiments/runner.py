"""One seed of an experiment: its training on every rank, its embeddings and its scores."""

import dataclasses
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgrl_dgl import storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.data.spectral import Spectral
from sgrl_dgl.errors import InputError
from sgrl_dgl.evaluation.links import HeldOut, hold_out
from sgrl_dgl.evaluation.splits import Plan
from sgrl_dgl.experiments import outputs, scoring
from sgrl_dgl.experiments.folder import RunFolder
from sgrl_dgl.experiments.links import link_scores
from sgrl_dgl.experiments.scoring import Protocol, Values
from sgrl_dgl.experiments.watch import resume, train_watched
from sgrl_dgl.training.checkpoint import State, read_checkpoint
from sgrl_dgl.training.distributed import Ranks
from sgrl_dgl.training.job import Job, Preparation, prepare
from sgrl_dgl.training.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """All that a rank needs to train, since hosts may share no files."""

    settings: Settings
    preparation: Preparation
    state: State | None
    trained_on: dict[str, Any]
    last: bool


@dataclass(frozen=True)
class Runner:
    data: GraphData
    inputs: Inputs
    trained_on: dict[str, Any]  # What must be the same on every rank.
    controls: dict[str, Settings]
    protocol: Protocol | None
    eval_links: bool
    form: str
    checkpoint_seconds: float
    device: torch.device
    ranks: Ranks

    def lead(self, settings: Settings, folder: RunFolder, run: int, last: bool) -> dict[str, Any]:
        """Only the first run's files are kept."""
        (inputs, held), checkpoint = self._held_out(settings.seed), folder.checkpoint(run)
        state = read_checkpoint(checkpoint) if checkpoint.exists() else None
        start = time.perf_counter()
        order = Order(settings, prepare(settings, inputs), state, self.trained_on, last)
        job = self._train(
            self.ranks.from_leader(order), inputs, checkpoint, time.perf_counter() - start
        )
        model, history = job.model, job.trainer.history
        result: dict[str, Any] = {"train_seconds": job.trainer.seconds, "model_id": model.id}

        chunks = job.chunks(scratch=folder.work)
        if held:
            log.info("scoring links")
            control = self.control("untrained", settings.seed, inputs).chunks(scratch=folder.work)
            result["links"] = link_scores(
                held, *(self._spilled(c, folder) for c in (chunks, control))
            )
            if isinstance(model.source, Spectral):
                model.source = model.source.for_graph(self.inputs.matrix)
            chunks = model.transform(self.inputs, settings.batch_size, scratch=folder.work)
        del job

        if settings.batch_size:
            log.info("embedding, layer by layer")
        start = time.perf_counter()
        if run == 0:
            z = outputs.write_embeddings(
                folder.staged, chunks, model, self.data, self.inputs.matrix, self.form
            )
            outputs.write_losses(folder.staged, history)
            model.save(folder.staged, history)
        else:
            z = self._spilled(chunks, folder)
        result["embed_seconds"] = time.perf_counter() - start

        if self.protocol:
            log.info("scoring")
            plan = self.protocol.plan(self.data, settings.seed)
            z = z[plan.nodes]  # Frees the mapping.
            result["scores"] = self._scores(z, plan, settings.seed, folder.work)
        return result

    def follow(self) -> None:
        """What every rank but the leader does."""
        while order := self.ranks.from_leader():
            if differing := [k for k, v in order.trained_on.items() if self.trained_on[k] != v]:
                raise InputError(
                    f"rank {self.ranks.rank} differs from rank 0 in its {', '.join(differing)}; "
                    "give every host the same files and flags"
                )
            self._train(order, self._held_out(order.settings.seed)[0], None)
            if order.last:
                return

    def control(self, name: str, seed: int, inputs: Inputs | None = None) -> Job:
        settings = dataclasses.replace(self.controls[name], seed=seed)
        return Job(settings, inputs or self.inputs, self.device)

    def _held_out(self, seed: int) -> tuple[Inputs, HeldOut | None]:
        """What training may see, and what it may not."""
        if not self.eval_links:
            return self.inputs, None
        held = hold_out(self.inputs.matrix, seed)
        return dataclasses.replace(self.inputs, matrix=held.rest), held

    def _train(
        self, order: Order, inputs: Inputs, checkpoint: Path | None, spent: float = 0
    ) -> Job:
        job = Job(order.settings, inputs, self.device, None, self.ranks, order.preparation)
        job.trainer.seconds += spent
        if order.state:
            resume(job.trainer, order.state)
        train_watched(job.trainer, checkpoint, self.checkpoint_seconds)
        return job

    def _scores(self, rows: np.ndarray, plan: Plan, seed: int, scratch: Path) -> dict[str, Values]:
        scores = {"trained": scoring.score(rows, plan, seed)}
        for name in self.controls:
            scores[name] = scoring.score(
                self.control(name, seed).embeddings(plan.nodes, scratch), plan, seed
            )
        return scores | scoring.plain_controls(self.inputs, plan, seed)

    def _spilled(self, chunks: Iterator[np.ndarray], folder: RunFolder) -> np.ndarray:
        return storage.spilled(chunks, len(self.data.node_ids), folder.work)
