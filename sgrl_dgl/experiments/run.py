"""An experiment from its input to a finished folder: the seeds in turn, resumably."""

import contextlib
import dataclasses
import logging
from collections.abc import Collection
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgrl_dgl import memory, ops, storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import as_inputs
from sgrl_dgl.errors import InputError, whole_number
from sgrl_dgl.estimator import SGRL
from sgrl_dgl.evaluation import classifier, links
from sgrl_dgl.evaluation.summary import summaries
from sgrl_dgl.experiments import identity, outputs, scoring
from sgrl_dgl.experiments.extras import Extras
from sgrl_dgl.experiments.folder import METRICS, RunFolder
from sgrl_dgl.experiments.runner import Runner
from sgrl_dgl.experiments.scoring import Protocol, Values
from sgrl_dgl.experiments.watch import CHECKPOINT_SECONDS
from sgrl_dgl.training.budget import check_memory
from sgrl_dgl.training.devices import choose_device
from sgrl_dgl.training.distributed import ALONE, Ranks

log = logging.getLogger(__name__)


@dataclass
class Experiment:
    """`runs` trainings with consecutive seeds. Without a protocol, no labels are scored."""

    data: GraphData
    estimator: SGRL
    protocol: Protocol | None
    runs: int = 1
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    form: str = "npy"
    eval_links: bool = False
    extras: Extras = dataclasses.field(default_factory=Extras)
    ranks: Ranks = ALONE

    def __post_init__(self) -> None:
        """Raises whatever can be known to fail, before any training."""
        outputs.check_format(self.form)
        self.inputs = as_inputs(self.data)
        self.settings = self.estimator._settings(self.inputs)
        self.device = choose_device(self.estimator.device)
        controls = scoring.model_controls(self.estimator, self.inputs)
        check_memory(self.settings, self.inputs, self.device)
        if self.protocol or self.eval_links or self.extras.report:
            check_memory(controls["untrained"], self.inputs, self.device, training=False)
        if self.eval_links:
            links.check_links(self.inputs.matrix)
        self.extras.check(self.protocol)
        self.machine = {
            "device": str(self.device),
            "backend": ops.backend_name(self.device),
            "threads": torch.get_num_threads(),
            "ranks": self.ranks.count,
        }
        self.identity: dict[str, Any] = {
            "dataset": self.data.name,
            "inputs": identity.fingerprints(
                self.data, self.inputs, self.protocol, self.extras.predictions
            ),
            "settings": dataclasses.asdict(self.settings),
            "runs": whole_number("runs", self.runs, 1),
            "format": self.form,
            "protocol": self.protocol.describe(self.data) if self.protocol else None,
            "link_protocol": links.DESCRIPTION if self.eval_links else None,
        }
        trained_on = {name: self.identity["inputs"][name] for name in ("graph", "features")}
        self.runner = Runner(
            self.data,
            self.inputs,
            trained_on | {"--eval-links": self.eval_links},
            controls,
            self.protocol,
            self.eval_links,
            self.form,
            self.checkpoint_seconds,
            self.device,
            self.ranks,
        )

    def run(
        self,
        out: Path,
        resume: bool = False,
        overwrite: bool = False,
        inputs: Collection[Path] = (),
    ) -> dict[str, Any]:
        """Returns what it wrote to metrics.json. `inputs` are the files that were read."""
        folder = RunFolder(out, inputs)
        with folder.claimed():
            ledger = self._stopped_run(folder) if resume else None
            if resume and ledger is None and (out / METRICS).exists():
                return self._completed(folder)
            names = [METRICS, outputs.LOSSES, "model.safetensors", classifier.FILE_NAME]
            names += outputs.embedding_files(self.form) + self.extras.files()
            folder.check_room(names, overwrite or ledger is not None)
            ledger = ledger or self._new_ledger(folder, resume, overwrite)
            log.info("settings: %s", _listed(self.settings.in_use()))
            log.info("running on: %s", _listed(self.machine))
            if len(ledger["finished"]) == self.runs:
                self.ranks.from_leader(None)
            for run in range(len(ledger["finished"]), self.runs):
                settings = dataclasses.replace(self.settings, seed=self.settings.seed + run)
                if self.runs > 1:
                    log.info("run %d of %d, seed %d", run + 1, self.runs, settings.seed)
                last = run + 1 == self.runs
                ledger["finished"].append(self.runner.lead(settings, folder, run, last))
                storage.write_record(folder.ledger, ledger)
                if not last:
                    folder.checkpoint(run).unlink()

            metrics = self._metrics(ledger["finished"])
            self._write_extras(self.extras, folder.staged, metrics, folder)
            folder.publish(METRICS, metrics | {"peak_bytes": memory.process_bytes()})
        return storage.read_record(out / METRICS)

    def _stopped_run(self, folder: RunFolder) -> dict[str, Any] | None:
        """The ledger to go on from. One without progress counts only if it is this run's."""
        with contextlib.suppress(*[] if folder.has_progress() else [InputError]):
            ledger = self._same_run(folder.ledger)
            with storage.understanding(folder.ledger):
                if list(ledger["finished"]):
                    summaries(self._metrics(ledger["finished"]))
            return ledger
        return None

    def _completed(self, folder: RunFolder) -> dict[str, Any]:
        metrics = self._same_run(folder.path / METRICS)
        with storage.understanding(folder.path / METRICS):
            summaries(metrics), f"{metrics['epochs']:d} {metrics['train_seconds']:f}"
            extras = self.extras.missing_from(folder.path, metrics)
        folder.check_room(extras.files())
        log.info("%s holds a finished run; there is nothing to resume", folder.path)
        self.ranks.from_leader(None)
        folder.discard_progress()
        self._write_extras(extras, folder.path, metrics, folder)
        folder.add(metrics)
        return storage.read_record(folder.path / METRICS)

    def _new_ledger(self, folder: RunFolder, resume: bool, overwrite: bool) -> dict[str, Any]:
        if folder.has_progress() and not overwrite:
            raise InputError(
                f"{folder.path} holds an unfinished run; pass --resume to go on with it, "
                "or --overwrite to start again"
            )
        if resume:
            log.info("%s holds no checkpoint; starting from the first epoch", folder.path)
        folder.discard_progress()
        ledger = {**self.identity, **self.machine, "finished": []}
        storage.write_record(folder.ledger, ledger)
        return ledger

    def _same_run(self, path: Path) -> dict[str, Any]:
        stored = identity.same_run(path, self.identity)
        if (machine := {name: stored.get(name, 1) for name in self.machine}) != self.machine:
            log.warning("it was started with %s, so its last digits may differ", _listed(machine))
        return stored

    def _write_extras(
        self, extras: Extras, source: Path, metrics: dict[str, Any], folder: RunFolder
    ) -> None:
        def untrained(nodes: np.ndarray) -> np.ndarray:
            return self.runner.control("untrained", self.settings.seed).embeddings(
                nodes, folder.work
            )

        extras.write(source, folder.staged, self.data, metrics, self.protocol, untrained)

    def _metrics(self, finished: list[dict[str, Any]]) -> dict[str, Any]:
        def pooled(kind: str) -> dict[str, Any]:
            runs: list[dict[str, Values]] = [run.get(kind, {}) for run in finished]
            return {name: scoring.pooled([run[name] for run in runs]) for name in runs[0]}

        return {
            **self.identity,
            **self.machine,
            "epochs": self.settings.epochs,
            **{key: finished[0].get(key) for key in ("model_id", "train_seconds", "embed_seconds")},
            "scores": pooled("scores"),
            "links": pooled("links"),
            "versions": {name: metadata.version(name) for name in ("sgrl_dgl", "torch", "dgl")},
        }


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
