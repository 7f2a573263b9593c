"""All that it takes to embed a graph, and the one way to train it and to embed with it."""

import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgrl_dgl import storage
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError, NotFinite, whole_number
from sgrl_dgl.features.paper import BinaryRows, Preprocessor, ShiftedRows
from sgrl_dgl.features.principal import Principal
from sgrl_dgl.features.schema import Schema
from sgrl_dgl.features.spectral import Spectral
from sgrl_dgl.inference.classifier import Classifier, load_classifier
from sgrl_dgl.matrices import FeatureMatrix, fitting_sample, gathered
from sgrl_dgl.messages import arg
from sgrl_dgl.methods.base import Method
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.draws import CPU, seeded
from sgrl_dgl.nn.encoders import Encoder, EncoderFactory, OwnEncoder
from sgrl_dgl.storage import CLASSIFIER, MODEL
from sgrl_dgl.training import recipes
from sgrl_dgl.training.budget import check_memory
from sgrl_dgl.training.checkpoint import load_weights, weights
from sgrl_dgl.training.devices import DeviceGraph
from sgrl_dgl.training.distributed import ALONE, Ranks
from sgrl_dgl.training.layerwise import Layerwise
from sgrl_dgl.training.loop import ExtraLoss, History, Trainer
from sgrl_dgl.training.sampling import SampledBatches
from sgrl_dgl.training.settings import OWN_ENCODER, Settings

Source = Schema | Spectral  # Gives a graph's raw features, in the model's columns.

# These names, and the fields of their classes, are in stored models.
STORED_KINDS: dict[str, type] = {
    "schema": Schema,
    "spectral": Spectral,
    "binary_rows": BinaryRows,
    "shifted_rows": ShiftedRows,
    "principal": Principal,
}


@dataclass
class Model:
    """Built before any step, with the same weights on every device."""

    settings: Settings
    source: Source
    preprocessor: Preprocessor
    device: torch.device
    factory: EncoderFactory | None = None  # Of a user's own encoder.
    history: History = field(default_factory=list)
    classifier: Classifier | None = None
    method: Method = field(init=False)

    def __post_init__(self) -> None:
        settings, in_dim = self.settings, self.preprocessor.out_dim

        def encoder(batch_norm: bool = False) -> Encoder | OwnEncoder:
            if self.factory is not None:
                return OwnEncoder(self.factory, in_dim, settings.hidden_dim)
            shape = in_dim, settings.hidden_dim, settings.layers
            return Encoder(*shape, settings.encoder, batch_norm)

        with seeded(CPU, settings.seed, users_code=self.factory is not None):
            method = recipes.method_of(settings).build(settings, self.preprocessor, encoder)
        self.method = method.to(self.device, torch.float32)

    @property
    def id(self) -> str:
        """Names the space of its embeddings: it changes with any weight. See docs/formats.md."""
        return _id(*self._stored())

    def restarted(self, settings: Settings, graph: DeviceGraph) -> "Model":
        """A model before any step, which shares what it can of this one's preprocessing."""
        same = recipes.method_of(settings) is type(self.method)
        preprocessor = self.preprocessor if same else _preprocessor(settings, self.source, graph)
        return Model(settings, self.source, preprocessor, self.device, self.factory)

    def place(self, inputs: Inputs, batch_size: int | None) -> DeviceGraph:
        """Another graph than the training one, checked and with its columns matched."""
        if batch_size is not None:
            batch_size = whole_number("batch_size", batch_size, 1)
            if "batch_size" not in self.method.READS or self.factory is not None:
                raise InputError(f"this model's method or encoder takes no {arg('batch_size')}")
        settings = dataclasses.replace(self.settings, batch_size=batch_size)
        inputs = dataclasses.replace(inputs, features=self.source.matched(inputs))
        check_memory(settings, inputs, self.device, training=False)
        return DeviceGraph(inputs, self.device, batch_size)

    def whole_batch(self, graph: DeviceGraph) -> Batch:
        x = graph.features(self.preprocessor, _raw(self.source, graph))
        return Batch.of_whole(graph.whole, x, self.settings.layers, self.settings.hops)

    @torch.no_grad()
    def embed(
        self, graph: DeviceGraph, nodes: np.ndarray | None = None, scratch: Path | None = None
    ) -> Iterator[np.ndarray]:
        """The embeddings of `nodes`, or of all, in chunks. Temporary files go into `scratch`."""
        chunks = self._chunks(graph, nodes, scratch)
        self.method.eval()
        while True:
            with torch.autocast(self.device.type, enabled=False):
                if (chunk := next(chunks, None)) is None:
                    return
            if not np.isfinite(z := chunk.cpu().numpy()).all():
                cause = "the features or weights are too large for float32"
                raise NotFinite(f"the embeddings are not finite; {cause}")
            yield z

    def _chunks(
        self, graph: DeviceGraph, nodes: np.ndarray | None, scratch: Path | None
    ) -> Iterator[torch.Tensor]:
        if graph.batch_size is None:
            yield self.method.embed(self.whole_batch(graph))[... if nodes is None else nodes]
        else:
            yield from Layerwise(graph.sampler, graph.batch_size, scratch).chunks(
                self.method, self.settings.hops, self.preprocessor, _raw(self.source, graph), nodes
            )

    def embeddings(
        self, graph: DeviceGraph, nodes: np.ndarray | None = None, scratch: Path | None = None
    ) -> np.ndarray:
        """`embed`, as one matrix."""
        rows = graph.inputs.sizes[0] if nodes is None else len(nodes)
        return gathered(self.embed(graph, nodes, scratch), rows)

    def save(self, folder: Path) -> None:
        """Replaces any model and classifier there."""
        record, arrays = self._stored()
        record |= {"format_version": 2, "model_id": _id(record, arrays), "history": self.history}
        if self.classifier:
            self.classifier.check(record["model_id"])
        for file in folder / MODEL, folder / CLASSIFIER:
            if file.exists() and not storage.is_ours(file):
                raise InputError(f"{file} is damaged or not from sgrl_dgl; move it first")
        folder.mkdir(parents=True, exist_ok=True)
        storage.write_arrays(folder / MODEL, "model", record, arrays)
        if self.classifier:
            self.classifier.save(folder)
        else:
            (folder / CLASSIFIER).unlink(missing_ok=True)

    def _stored(self) -> tuple[dict[str, Any], storage.Arrays]:
        record: dict[str, Any] = {"settings": dataclasses.asdict(self.settings)}
        arrays = storage.prefixed("weights", weights(self.method))
        for name, part in {"source": self.source, "preprocessing": self.preprocessor}.items():
            held = {key: v for key, v in vars(part).items() if isinstance(v, np.ndarray)}
            record[name] = {key: v for key, v in vars(part).items() if key not in held}
            record[name]["kind"] = next(k for k, kind in STORED_KINDS.items() if kind is type(part))
            arrays |= storage.prefixed(name, held)
        return record, arrays


def begin(
    settings: Settings,
    graph: DeviceGraph,
    factory: EncoderFactory | None = None,
    extra_loss: ExtraLoss | None = None,
    ranks: Ranks = ALONE,
) -> tuple[Model, Trainer]:
    """A model that has learned its preprocessing from the graph, and the trainer of its weights."""
    start, inputs, fitted = time.perf_counter(), graph.inputs, None
    check_memory(settings, inputs, graph.device, training=settings.epochs > 0)
    if ranks.rank == 0:
        with torch.autocast("cpu", enabled=False):
            source = (Spectral if inputs.features is None else Schema).fit(inputs, settings.seed)
        fitted = source, _preprocessor(settings, source, graph)
    source, preprocessor = ranks.from_leader(fitted)
    model = Model(settings, source, preprocessor, graph.device, factory)
    if settings.batch_size is None:
        batch = model.whole_batch(graph)
        trainer = Trainer(model.method, lambda *_: batch, settings, 1, ranks, extra_loss)
    else:
        x, share = _raw(source, graph), (ranks.rank, ranks.count)
        batches = SampledBatches(graph.sampler, x, preprocessor, settings, *share)
        trainer = Trainer(model.method, batches, settings, batches.steps, ranks, extra_loss)
    trainer.history, trainer.seconds = model.history, time.perf_counter() - start
    return model, trainer


def load_model(folder: Path, device: torch.device, factory: EncoderFactory | None = None) -> Model:
    record, arrays = storage.read_arrays(folder / MODEL, "model")
    settings = recipes.restored(record["settings"])
    if settings.encoder == OWN_ENCODER and factory is None:
        cure = "load it with SGRL.load(path, encoder=factory)"
        raise InputError(f"{folder} was trained with your own encoder; {cure}")
    if settings.encoder != OWN_ENCODER and factory is not None:
        raise InputError(f"{folder} uses the built-in {settings.encoder}; leave `encoder` out")
    source, preprocessor = (
        STORED_KINDS[record[name].pop("kind")](**record[name], **storage.under(name, arrays))
        for name in ("source", "preprocessing")
    )
    classifier = load_classifier(folder, _id(record, arrays))
    model = Model(settings, source, preprocessor, device, factory, record["history"], classifier)
    load_weights(model.method, storage.under("weights", arrays))
    return model


def _id(record: dict[str, Any], arrays: storage.Arrays) -> str:
    return storage.digest(arrays, f"hops {record['settings']['hops']}")[:16]


def _raw(source: Source, graph: DeviceGraph) -> FeatureMatrix:
    return source.features if isinstance(source, Spectral) else graph.inputs.features


def _preprocessor(settings: Settings, source: Source, graph: DeviceGraph) -> Preprocessor:
    """Sampled training learns it from a sample."""
    x = _raw(source, graph)
    rows = fitting_sample(x, settings.seed) if settings.batch_size else None
    with torch.autocast("cpu", enabled=False):
        return recipes.method_of(settings).preprocessing(settings, x, graph.whole, rows)
