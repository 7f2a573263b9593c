"""All that it takes to embed a graph, and the one way to train it and to embed with it."""

import dataclasses
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgrl_dgl import storage
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.disk import OnDisk
from sgrl_dgl.errors import InputError, NonFiniteEmbeddings, check_integer
from sgrl_dgl.features.paper import BinaryRows, Preprocessor, ShiftedRows
from sgrl_dgl.features.position import Position, Reader
from sgrl_dgl.features.principal import Principal
from sgrl_dgl.features.role import Role
from sgrl_dgl.features.schema import Schema
from sgrl_dgl.features.spectral import WIDTH, Spectral
from sgrl_dgl.features.structure import NoFeatures, Structure, Unchanged
from sgrl_dgl.matrices import FeatureMatrix, fitting_sample, row_slices, stack_chunks
from sgrl_dgl.messages import arg
from sgrl_dgl.methods.base import Method
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.draws import CPU, seeded
from sgrl_dgl.nn.encoders import Encoder, EncoderFactory, OwnEncoder
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.shares import ALONE, Ranks, Share, Spread, own
from sgrl_dgl.storage import CENTRES, CLASSIFIER, MODEL
from sgrl_dgl.tasks.communities import Communities
from sgrl_dgl.tasks.predict import Classifier
from sgrl_dgl.training import recipes
from sgrl_dgl.training.budget import BATCH_SIZE, check_memory, needs_batches, within_gpu_memory
from sgrl_dgl.training.checkpoint import load_weights, weights
from sgrl_dgl.training.devices import DeviceGraph
from sgrl_dgl.training.layerwise import Layerwise
from sgrl_dgl.training.loop import ExtraLoss, History, Trainer
from sgrl_dgl.training.sampling import SampledBatches
from sgrl_dgl.training.settings import OWN_ENCODER, Settings

Source = Schema | Spectral | NoFeatures  # Gives a graph's raw features, in the model's columns.

PARTS = "source", "preprocessing", "structure"
PER_NODE = PLACES, *_ = "position.places", "position.keys", "position.witnesses", "source.features"
# These names, and the fields of their classes, are in stored models.
STORED_KINDS: dict[str, type] = {
    "schema": Schema,
    "spectral": Spectral,
    "binary_rows": BinaryRows,
    "shifted_rows": ShiftedRows,
    "principal": Principal,
    "no_features": NoFeatures,
    "unchanged": Unchanged,
    "structure": Structure,
    "position": Position,
    "role": Role,
}


@dataclass
class Model:
    """Built before any step, with the same weights on every device."""

    settings: Settings
    source: Source
    preprocessor: Preprocessor
    structure: Structure | None
    device: torch.device
    factory: EncoderFactory | None = None  # Of a user's own encoder.
    history: History = field(default_factory=list)
    classifier: Classifier | None = None
    communities: Communities | None = None
    stored_id: str = ""  # The `id` that it had when it was loaded.
    method: Method = field(init=False)

    def __post_init__(self) -> None:
        settings, in_dim = self.settings, self.preprocessor.out_dim

        def encoder(batch_norm: bool = False, width: int = settings.hidden_dim) -> torch.nn.Module:
            if self.factory is not None:
                return OwnEncoder(self.factory, in_dim, width)
            return Encoder(in_dim, width, settings.layers, settings.encoder, batch_norm)

        with seeded(CPU, settings.seed, users_code=self.factory is not None):
            method = recipes.method_of(settings).build(settings, self.preprocessor, encoder)
        self.method = method.to(self.device, torch.float32)

    @property
    def id(self) -> str:
        """Names the space of its embeddings: it changes with any weight. See docs/formats.md."""
        return _id(*self._stored())

    def restarted(self, settings: Settings, graph: DeviceGraph) -> "Model":
        """A model before any step, which shares what it can of this one's preprocessing."""
        fitted = self.source, self.preprocessor, self.structure
        if recipes.method_of(settings) is not type(self.method):
            source = self.source
            if isinstance(source, NoFeatures):  # Its stand-in is then fixed to this graph.
                source = Spectral("", self.raw(graph))
            fitted = source, _preprocessor(settings, self.raw(graph), graph), None
            graph.forget()
        return Model(settings, *fitted, self.device, self.factory)

    def raw(self, graph: DeviceGraph) -> FeatureMatrix:
        """What the preprocessor reads."""
        if isinstance(self.source, NoFeatures):
            return graph.share.spread(self._structure_rows(graph)[:, : self.source.width])
        return self.source.features if isinstance(self.source, Spectral) else graph.inputs.features

    def _structure_rows(self, graph: DeviceGraph) -> np.ndarray:
        assert self.structure is not None
        return graph.structure_rows(self.structure, _reader(self.preprocessor, graph.inputs))

    def _completed(self, h: torch.Tensor, graph: DeviceGraph, nodes: Any) -> torch.Tensor:
        """The networks' columns for these nodes, followed by the structure's."""
        if self.structure is None:
            return h
        return torch.cat([h, torch.from_numpy(self._structure_rows(graph)[nodes]).to(h)], 1)

    def place(self, inputs: Inputs, batch_size: int | None, ranks: Ranks = ALONE) -> DeviceGraph:
        """Another graph than the training one, checked and with its columns matched."""
        if batch_size is not None:
            batch_size = check_integer("batch_size", batch_size, 1)
            if "batch_size" not in self.method.READS or self.factory is not None:
                raise InputError(f"this model's method or encoder takes no {arg('batch_size')}")
        settings = dataclasses.replace(self.settings, batch_size=batch_size)
        inputs = dataclasses.replace(inputs, features=self.source.matched(inputs))
        if ranks.count > 1 and "batch_size" not in self.method.READS:
            raise InputError(f"ranks can't share a model of {settings.method}; use one process")
        if ranks.count > 1 or needs_batches(settings, inputs, self.device, training=False):
            settings = dataclasses.replace(settings, batch_size=batch_size or BATCH_SIZE)
        graph = DeviceGraph.on_every_rank(inputs, self.device, settings.batch_size, ranks)
        check_memory(settings, graph.inputs, self.device, training=False)
        return graph

    def on_every_rank(self, graph: DeviceGraph) -> "Model":
        """Of a model that rank 0 has loaded. Its arrays with a row for each node are divided."""
        if graph.ranks.count == 1:
            return self
        record, arrays = self._stored()
        for name in (name for name in PER_NODE if name in arrays):
            is_alike = (rows := len(arrays[name])) == graph.inputs.sizes[0]
            share = graph.share if is_alike else Share.even(graph.ranks, rows)
            arrays[name] = share.scattered(arrays[name])
        return graph.ranks.together(_restored_beside, graph, record, arrays)

    def whole_batch(self, graph: DeviceGraph) -> Batch:
        x = graph.features(self.preprocessor, self.raw(graph))
        return Batch.of_whole(graph.whole, x, self.settings.layers, self.settings.hops)

    @torch.no_grad()
    def embed(self, graph: DeviceGraph, nodes: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The embeddings of `nodes`, or of all, in chunks. A rank gets those of its share."""
        chunks = self._chunks(graph, nodes)
        settings = dataclasses.replace(self.settings, batch_size=graph.batch_size)
        self.method.eval()
        while True:
            with (
                torch.autocast(self.device.type, enabled=False),
                within_gpu_memory(settings, training=False),
            ):
                if (chunk := next(chunks, None)) is None:
                    return
            if not np.isfinite(z := chunk.cpu().numpy()).all():
                cause = "the features or weights are too large for float32"
                raise NonFiniteEmbeddings(f"the embeddings are not finite; {cause}")
            yield z

    def _chunks(self, graph: DeviceGraph, nodes: np.ndarray | None) -> Iterator[torch.Tensor]:
        if graph.batch_size is None:
            some = ... if nodes is None else nodes
            yield self._completed(self.method.embed(self.whole_batch(graph))[some], graph, some)
            return
        if self.structure is not None:  # Now, while no temporary file takes memory.
            self._structure_rows(graph)
        x = graph.stored_features(self.preprocessor, self.raw(graph))
        layerwise = Layerwise(graph.whole, self.settings.hidden_dim, graph.scratch)
        nodes = None if nodes is None else graph.share.among(nodes)
        for some, h in layerwise.chunks(self.method, self.settings.hops, own(x), nodes):
            yield self._completed(h, graph, some)

    def embeddings(self, graph: DeviceGraph, nodes: np.ndarray | None = None) -> np.ndarray:
        """`embed`, as one matrix on rank 0. For several ranks, `nodes` must be in order."""
        rows = graph.share.size if nodes is None else len(graph.share.among(nodes))
        nothing = np.empty((0, self.settings.hidden_dim), np.float32)
        chunks = itertools.chain(self.embed(graph, nodes), [nothing])
        return graph.share.on_leader(stack_chunks(chunks, rows))

    def spilled(self, graph: DeviceGraph) -> np.ndarray:
        """`embed`, in temporary files."""
        z = storage.spill_to_disk(self.embed(graph), graph.share.size, graph.scratch)
        return graph.share.spread(z)

    def save(self, folder: Path) -> None:
        """Replaces any model, classifier and clusters there."""
        record, arrays = self._stored()
        record |= {"format_version": 2, "model_id": _id(record, arrays), "history": self.history}
        companions = {CLASSIFIER: self.classifier, CENTRES: self.communities}
        for companion in filter(None, companions.values()):
            companion.check(record["model_id"])
        for file in (folder / name for name in (MODEL, *companions)):
            if file.exists() and not storage.is_ours(file):
                raise InputError(f"{file} is damaged or not from sgrl_dgl; move it first")
        folder.mkdir(parents=True, exist_ok=True)
        storage.write_arrays(folder / MODEL, "model", record, arrays)
        for name, one in companions.items():
            one.save(folder) if one else (folder / name).unlink(missing_ok=True)

    def _stored(self) -> tuple[dict[str, Any], storage.Arrays]:
        record: dict[str, Any] = {"settings": dataclasses.asdict(self.settings)}
        arrays = storage.prefixed("weights", weights(self.method))
        for name, part in zip(PARTS, (self.source, self.preprocessor, self.structure), strict=True):
            if part is not None:
                record[name] = _packed(name, part, arrays)
        return record, arrays


def begin(
    settings: Settings,
    graph: DeviceGraph,
    factory: EncoderFactory | None = None,
    extra_loss: ExtraLoss | None = None,
) -> tuple[Model, Trainer]:
    """A model that has learned its preprocessing from the graph, and the trainer of its weights."""
    start, ranks = time.perf_counter(), graph.ranks
    check_memory(settings, graph.inputs, graph.device, training=settings.epochs > 0)
    with torch.autocast("cpu", enabled=False):
        source, preprocessor, structure = _fitted(settings, graph)
    model = ranks.adopt(Model(settings, source, preprocessor, structure, graph.device, factory))
    if settings.batch_size is None:
        with within_gpu_memory(settings, training=True):
            batch = model.whole_batch(graph)
        trainer = Trainer(model.method, lambda *_: batch, settings, 1, ranks, extra_loss)
    else:
        x, share = model.raw(graph), (ranks.rank, ranks.count)
        if model.method.projection(settings):  # It is costly, and its result is small.
            x, preprocessor = (
                graph.stored_features(preprocessor, x),
                Unchanged(preprocessor.out_dim),
            )
        batches = SampledBatches(graph.sampler, x, preprocessor, settings, *share)
        trainer = Trainer(model.method, batches, settings, batches.steps, ranks, extra_loss)
    trainer.embed = lambda b: model._completed(model.method.embed(b), graph, b.nodes.cpu().numpy())
    trainer.history, trainer.seconds = model.history, time.perf_counter() - start
    return model, trainer


def load_model(
    folder: Path, device: torch.device, factory: EncoderFactory | None = None, ranks: Ranks = ALONE
) -> Model:
    """For several ranks, its largest array stays on disk until `on_every_rank` divides it."""
    record, arrays = storage.read_arrays(folder / MODEL, "model", [PLACES] * (ranks.count > 1))
    encoder = recipes.restored(record["settings"]).encoder
    if encoder == OWN_ENCODER and factory is None:
        cure = "load it with SGRL.load(path, encoder=factory)"
        raise InputError(f"{folder} was trained with your own encoder; {cure}")
    if encoder != OWN_ENCODER and factory is not None:
        raise InputError(f"{folder} uses the built-in {encoder}; leave `encoder` out")
    model, model_id = (
        _restored(record, arrays, device, factory),
        record.get("model_id") or _id(record, arrays),
    )
    model.history, model.stored_id = record["history"], model_id
    model.classifier = Classifier.load(folder, model_id)
    model.communities = Communities.load(folder, model_id)
    return model


def _restored(
    record: dict[str, Any],
    arrays: storage.Arrays,
    device: torch.device,
    factory: EncoderFactory | None = None,
) -> Model:
    source, preprocessor, structure = (_unpacked(name, record.get(name), arrays) for name in PARTS)
    settings = recipes.restored(record["settings"])
    model = Model(settings, source, preprocessor, structure, device, factory)
    load_weights(model.method, storage.under("weights", arrays))
    return model


def _restored_beside(graph: DeviceGraph, record: dict[str, Any], arrays: storage.Arrays) -> Model:
    return graph.ranks.adopt(_restored(record, arrays, graph.device))


def _id(record: dict[str, Any], arrays: storage.Arrays) -> str:
    return storage.digest(arrays, f"hops {record['settings']['hops']}")[:16]


def _packed(name: str, part: Any, arrays: storage.Arrays) -> dict[str, Any]:
    """Its record. Its arrays are added to `arrays`."""
    record: dict[str, Any] = {}
    for key, value in vars(part).items():
        if isinstance(value, np.ndarray | OnDisk | Spread):
            arrays[f"{name}.{key}"] = value
        elif type(value) in STORED_KINDS.values():
            record[key] = _packed(key, value, arrays)
        else:
            record[key] = value
    return record | {"kind": next(k for k, kind in STORED_KINDS.items() if kind is type(part))}


def _unpacked(name: str, record: dict[str, Any] | None, arrays: storage.Arrays) -> Any:
    if record is None:
        return None
    fields = {k: _unpacked(k, v, arrays) if k in STORED_KINDS else v for k, v in record.items()}
    return STORED_KINDS[fields.pop("kind")](**fields, **storage.under(name, arrays))


def _fitted(
    settings: Settings, graph: DeviceGraph
) -> tuple[Source, Preprocessor, Structure | None]:
    """All that is learned before the first step."""
    method, inputs = recipes.method_of(settings), graph.inputs
    width = method.structure_width(settings, inputs.features is not None)
    source: Source
    if inputs.features is not None:
        source = Schema.fit(inputs, settings.seed)
        preprocessor = _preprocessor(settings, inputs.features, graph)
    elif width:
        source = NoFeatures(min(width, WIDTH))
        preprocessor = Unchanged(source.width)
    else:
        source = graph.ranks.by_leader(lambda: Spectral.fit(inputs, settings.seed))
        preprocessor = _preprocessor(settings, source.features, graph)
    if not width:
        return source, preprocessor, None
    read = _reader(preprocessor, inputs)
    return source, preprocessor, method.structure(settings, inputs, graph.whole, read)


def _reader(preprocessor: Preprocessor, inputs: Inputs) -> Reader | None:
    if (x := own(inputs.features)) is None:
        return None
    pieces = row_slices(x)
    return lambda nodes: np.vstack(
        [preprocessor.transform(x[nodes[p]]) for p in pieces if p.start < max(1, len(nodes))]
    )


def _preprocessor(settings: Settings, x: FeatureMatrix, graph: DeviceGraph) -> Preprocessor:
    """Sampled training learns it from a sample."""

    def learned() -> Preprocessor:
        method = recipes.method_of(settings)
        rows = fitting_sample(x, settings.seed) if settings.batch_size else None
        if rows is None and graph.ranks.count > 1:  # The sample is the whole of so small a graph.
            whole = Neighbourhood(graph.inputs.matrix[:], graph.whole.like)
            return method.preprocessing(settings, x[:], whole, None)
        return method.preprocessing(settings, x, graph.whole, rows)

    with torch.autocast("cpu", enabled=False):
        return graph.ranks.by_leader(learned)
