"""A run of `train`, from its input to a finished folder: the seeds in turn, resumably."""

import contextlib
import dataclasses
import logging
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from sgrl_dgl import _dgl, memory, ops, runs, storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import as_inputs
from sgrl_dgl.data.targets import task_of
from sgrl_dgl.disk import OnDisk
from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.evaluation import controls, links
from sgrl_dgl.evaluation.communities import community_scores
from sgrl_dgl.evaluation.scores import pooled
from sgrl_dgl.evaluation.splits import SplitProtocol
from sgrl_dgl.features.spectral import Spectral
from sgrl_dgl.model import Model, begin, load_model
from sgrl_dgl.runs import (
    CLUSTERS,
    METRICS,
    PREDICTIONS,
    REPORT,
    SPLITS,
    identity,
    outputs,
    parts,
    progress,
    report,
)
from sgrl_dgl.runs.folder import RunFolder
from sgrl_dgl.runs.lookup import StoredEmbeddings
from sgrl_dgl.runs.report.summary import summaries
from sgrl_dgl.shares import ALONE, Ranks
from sgrl_dgl.tasks import communities
from sgrl_dgl.tasks.predict import Classifier, Examples
from sgrl_dgl.training import recipes
from sgrl_dgl.training.budget import BATCH_SIZE, check_memory, needs_batches
from sgrl_dgl.training.checkpoint import State, read_checkpoint
from sgrl_dgl.training.devices import DeviceGraph, choose_device
from sgrl_dgl.training.loop import Trainer
from sgrl_dgl.training.settings import Settings

log = logging.getLogger(__name__)
Record = dict[str, Any]


@dataclass
class TrainingRun:
    """`seeds` trainings with consecutive seeds. Only the first one's files are kept."""

    data: GraphData
    chosen: dict[str, Any]  # `SGRL`'s arguments.
    protocol: SplitProtocol | None = None  # Without one, no labels are scored.
    seeds: int = 1
    form: str = "npy"
    eval_links: bool = False
    extras: tuple[str, ...] = ()  # Of PREDICTIONS, CLUSTERS, SPLITS and REPORT.
    checkpoint_seconds: float = runs.CHECKPOINT_SECONDS
    device: str = "auto"
    ranks: Ranks = ALONE
    load_seconds: float = 0
    clusters: int | str | None = None

    def __post_init__(self) -> None:
        """Raises whatever can be known to fail, before any training."""
        outputs.check_format(self.form)
        data, inputs, device = self.data, as_inputs(self.data), choose_device(self.device)
        if cause := inputs.why_it_would_collapse():
            raise InputError(f"there is nothing to learn, since {cause}")
        self.settings = recipes.resolve(self.chosen, inputs.sizes)
        self.inputs, self.in_batches_by_itself = inputs, False
        self.graph = DeviceGraph.on_every_rank(inputs, device, self.settings.batch_size, self.ranks)
        self._z: Any = None  # The first seed's embeddings, once they are written.
        if needs_batches(self.settings, inputs, device):
            self._go_in_batches()
        check_memory(self.settings, self.graph.inputs, device)
        if self.protocol or self.eval_links or REPORT in self.extras:
            control = controls.untrained_settings(self.chosen, inputs.sizes)
            check_memory(control, self.graph.inputs, device, training=False)
        if self.eval_links:
            links.check_links(inputs)
        if self.clusters is not None:
            self.clusters = communities.checked(self.clusters, inputs.sizes[0])
        if REPORT in self.extras:
            report.require_matplotlib()
        if SPLITS in self.extras and self.protocol is None:
            raise InputError("--write-splits is for scoring, which needs labels and no --no-eval")
        self.machine = {
            "device": str(device),
            "backend": ops.backend_name(device),
            "threads": torch.get_num_threads(),
            "ranks": self.ranks.count,
        }
        digests = identity.fingerprints(data, inputs, self.protocol, PREDICTIONS in self.extras)
        self.identity: Record = {
            "dataset": data.name,
            "inputs": digests,
            "settings": dataclasses.asdict(self.settings),
            "runs": check_integer("runs", self.seeds, 1),
            "format": self.form,
            "in_batches_by_itself": self.in_batches_by_itself,
            "protocol": self.protocol and identity.described(self.protocol, data),
            "link_protocol": links.described(inputs) if self.eval_links else None,
            "task": None if data.labels is None else task_of(data.labels),
        }

    def lead(self, folder: RunFolder, resume: bool = False, overwrite: bool = False) -> Record:
        """Returns what it wrote to metrics.json."""
        with folder.claimed():
            parts.settle(self.graph, folder)
            if resume:
                self._keep_earlier_choices(folder)
            ledger = self._stopped_run(folder) if resume else None
            if resume and ledger is None and (folder.path / METRICS).exists():
                return self._finished_run(folder)
            names = [METRICS, runs.LOSSES, storage.MODEL, *_with_companions(self.extras)]
            folder.check_room(names + runs.embedding_files(self.form), overwrite or bool(ledger))
            ledger = ledger or self._new_ledger(folder, resume, overwrite)
            log.info("settings: %s", _listed(recipes.in_use(self.settings)))
            log.info("running on: %s", _listed(self.machine))
            for number in range(len(finished := ledger["finished"]), self.seeds):
                finished.append(self._one_seed(folder, number))
                storage.write_record(folder.ledger, ledger)
                folder.checkpoint(number).unlink()

            metrics = self._metrics(finished)
            with _timed(metrics, "extras"):
                self._write_extras(self.extras, folder.staged, folder, metrics)
            folder.publish(METRICS, metrics | {"peak_bytes": memory.process_bytes()})
            if overwrite or resume:
                parts.remove_outdated(folder, self.ranks)
        return storage.read_record(folder.path / METRICS)

    def _one_seed(self, folder: RunFolder, number: int) -> Record:
        settings = dataclasses.replace(self.settings, seed=self.settings.seed + number)
        if self.seeds > 1:
            log.info("run %d of %d, seed %d", number + 1, self.seeds, settings.seed)
        (seen, held), checkpoint = self._held_out(settings.seed), folder.checkpoint(number)
        how = settings, seen, read_checkpoint(checkpoint), self.checkpoint_seconds
        model, trainer = self.ranks.together(_trained, *how, checkpoint=checkpoint)
        result: Record = {"train_seconds": trainer.seconds, "model_id": model.id}

        with trainer.report_divergence():
            if held:
                log.info("scoring links")
                with _timed(result, "links"):
                    result["links"] = controls.link_scores(model, self.chosen, seen, held)
                if isinstance(model.source, Spectral):
                    model.source = model.source.for_graph(self.inputs.matrix)
            if settings.batch_size:
                log.info("embedding, layer by layer")
            with _timed(result, "embed"):
                if number == 0:
                    z, manifest = parts.write_vectors(folder, model, self.graph, join=True)
                    self._z, model_id = z, result["model_id"]
                    outputs.write_beside(folder.staged, z, manifest, model_id, self.data, self.form)
                    outputs.write_losses(folder.staged, model)
                    model.save(folder.staged)
                else:
                    z = self.ranks.together(model.spilled, self.graph)
        del trainer, seen

        if self.protocol:
            log.info("scoring; until it ends, the embeddings are safe in %s", folder.staged)
            labels = self.protocol.split(self.data, settings.seed)
            z = z[labels.nodes]  # Frees the mapping.
            with _timed(result, "score"):
                result["scores"] = controls.label_scores(z, model, self.chosen, self.graph, labels)
        self.ranks.together(self.graph.forget)
        return result

    def _held_out(self, seed: int) -> tuple[DeviceGraph, links.HeldOut | None]:
        """What training may see, and what it may not."""
        if not self.eval_links:
            return self.graph, None
        held = links.held_out(self.inputs, seed)
        return self.graph.with_edges(held.rest), held

    def _write_extras(
        self, names: tuple[str, ...], source: Path, folder: RunFolder, metrics: Record
    ) -> None:
        """Stages the results that are made from the finished ones in `source`."""
        if not names:
            return
        data, seed, (z, model_id) = self.data, self.settings.seed, self._stored(source)
        if SPLITS in names and self.protocol:
            splits = self.protocol.split(data, seed).node_splits()
            outputs.write_splits(folder.staged, splits, data.node_ids)
        if PREDICTIONS in names:
            try:
                examples = Examples.of(data.labels, data.class_names, data.task, *z.shape)
            except InputError as error:  # Only --no-eval lets such labels get this far.
                warnings.warn(f"no predictions are written: {error}", stacklevel=2)
            else:
                log.info("fitting the classifier on %s labels", f"{len(examples.nodes):,}")
                classifier = Classifier.fit(z[examples.nodes], examples, model_id)
                classifier.save(folder.staged)
                outputs.write_predictions(folder.staged, classifier, z, data)
        groups = None
        if CLUSTERS in names and self.clusters:
            log.info("finding communities")
            a = self.graph.inputs.matrix
            fitted = communities.Communities.fit(z, a, self.clusters, seed, model_id)
            fitted.save(folder.staged)
            outputs.write_clusters(folder.staged, fitted, z, data.node_ids)
            groups = fitted.assign([z])
            metrics["clusters"] = community_scores(a, groups, data.labels, self.clusters, seed)
        if REPORT in names:
            from sgrl_dgl.runs.report import page

            log.info("drawing the report")
            model, nodes = self._loaded(source), page.shown_nodes(data)
            how = model.on_every_rank(self.graph), self.chosen, self.graph, nodes
            rows = z[nodes], self.ranks.together(controls.untrained_rows, *how)
            if groups is None and model.communities:
                groups = model.communities.assign([z])
            html = page.render(data, metrics, outputs.losses(model), *rows, groups)
            storage.write_bytes(folder.staged / REPORT, html.encode(errors="xmlcharrefreplace"))

    def _stored(self, source: Path) -> tuple[Any, str]:
        """The embeddings there, and their model's id. Other hosts' parts are computed again."""
        path = source / runs.EMBEDDINGS["npy"]
        if self._z is None and not path.exists() and parts.listed(source):
            model = self._loaded(source).on_every_rank(self.graph)
            self._z = self.ranks.together(model.spilled, self.graph)
        if self._z is not None:
            return self._z, storage.read_record(source / runs.STAMP)["model_id"]
        model_id = StoredEmbeddings(source).model_id  # Which checks them.
        return OnDisk.of_npy(path), model_id

    def _loaded(self, source: Path) -> Model:
        return load_model(source, self.graph.device, ranks=self.ranks)

    def _go_in_batches(self) -> None:
        self.chosen, self.in_batches_by_itself = self.chosen | {"batch_size": BATCH_SIZE}, True
        self.settings = recipes.resolve(self.chosen, self.graph.inputs.sizes)
        self.graph.batch_size = BATCH_SIZE

    def _keep_earlier_choices(self, folder: RunFolder) -> None:
        """A run goes on as it began. If its record is damaged, resuming will say so."""
        path = folder.ledger if folder.ledger.exists() else folder.path / METRICS
        with contextlib.suppress(InputError), storage.corrupt_file_errors(path):
            stored = storage.read_record(path)
            if stored.get("in_batches_by_itself") and self.settings.batch_size is None:
                self._go_in_batches()
            self.in_batches_by_itself |= bool(stored.get("in_batches_by_itself"))
            if recipes.is_retired(recipes.restored(stored["settings"])):
                self.settings = recipes.resolve(self.chosen, self.graph.inputs.sizes, retired=True)
        self.identity["settings"] = dataclasses.asdict(self.settings)
        self.identity["in_batches_by_itself"] = self.in_batches_by_itself

    def _stopped_run(self, folder: RunFolder) -> Record | None:
        """The ledger to go on from. One without progress counts only if it is this run's."""
        with contextlib.suppress(*[] if folder.has_progress() else [InputError]):
            ledger = self._same_run(folder.ledger)
            with storage.corrupt_file_errors(folder.ledger):
                if list(ledger["finished"]):
                    summaries(self._metrics(ledger["finished"]))
            return ledger
        return None

    def _finished_run(self, folder: RunFolder) -> Record:
        """Adds the extras that it lacks."""
        metrics = self._same_run(path := folder.path / METRICS)
        with storage.corrupt_file_errors(path):
            summaries(metrics), f"{metrics['epochs']:d} {metrics['train_seconds']:f}"
            had = [n for n in metrics.get("sha256", self.extras) if (folder.path / n).exists()]
        if "sha256" not in metrics:
            identity.check_against_files(folder.path, self.data)
        if CLUSTERS in self.extras and metrics.get("clusters", {}).get("asked") != self.clusters:
            had = [name for name in had if name not in (CLUSTERS, REPORT)]
        missing = tuple(name for name in self.extras if name not in had)
        folder.check_room(_with_companions(missing))
        log.info("%s holds a finished run; there is nothing to resume", folder.path)
        folder.discard_progress()
        self._write_extras(missing, folder.path, folder, metrics)
        folder.add(metrics)
        return storage.read_record(path)

    def _new_ledger(self, folder: RunFolder, resume: bool, overwrite: bool) -> Record:
        if folder.has_progress() and not overwrite:
            raise InputError(
                f"{folder.path} holds an unfinished run; pass --resume to go on with it, "
                "or --overwrite to start again"
            )
        if resume:
            log.info("%s holds no checkpoint; starting from the first epoch", folder.path)
        folder.discard_progress()
        ledger = self.identity | self.machine | {"finished": []}
        storage.write_record(folder.ledger, ledger)
        return ledger

    def _same_run(self, path: Path) -> Record:
        stored = identity.same_run(path, self.identity)
        if (machine := {name: stored.get(name, 1) for name in self.machine}) != self.machine:
            log.warning("it was started with %s, so its last digits may differ", _listed(machine))
        return stored

    def _metrics(self, finished: list[Record]) -> Record:
        metrics = self.identity | self.machine | {"epochs": self.settings.epochs}
        stages = [f"{stage}_seconds" for stage in ("train", "embed", "links", "score")]
        metrics |= {key: finished[0].get(key) for key in ("model_id", *stages)}
        metrics["load_seconds"] = self.load_seconds
        for kind in "scores", "links":
            rows = finished[0].get(kind, {})
            metrics[kind] = {row: pooled([one[kind][row] for one in finished]) for row in rows}
        versions = {name: metadata.version(name) for name in ("sgrl_dgl", "torch")}
        dgl = metadata.version("dgl") if _dgl.installed() else None
        return metrics | {"versions": versions | {"dgl": dgl}}


def _trained(
    settings: Settings,
    graph: DeviceGraph,
    state: State | None,
    every_seconds: float,
    checkpoint: Path | None = None,
) -> tuple[Model, Trainer]:
    model, trainer = begin(settings, graph)
    if state:
        progress.resume(trainer, state)
    progress.train_with_checkpoints(trainer, checkpoint, every_seconds)
    return model, trainer


def _with_companions(extras: tuple[str, ...]) -> list[str]:
    stored = {PREDICTIONS: storage.CLASSIFIER, CLUSTERS: storage.CENTRES}
    return [*extras, *(stored[name] for name in extras if name in stored)]


@contextlib.contextmanager
def _timed(record: Record, stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    record[f"{stage}_seconds"] = time.perf_counter() - start


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
