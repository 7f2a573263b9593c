"""`SGRL`, the Python interface."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sgrl_dgl import storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import Inputs, as_inputs
from sgrl_dgl.errors import InputError, whole_number
from sgrl_dgl.evaluation import classifier
from sgrl_dgl.evaluation.classifier import Classifier, Examples
from sgrl_dgl.nn.encoders import EncoderFactory
from sgrl_dgl.training import recipes
from sgrl_dgl.training.devices import choose_device
from sgrl_dgl.training.job import Job
from sgrl_dgl.training.loop import Trainer
from sgrl_dgl.training.model import History, Model, gathered, load_model
from sgrl_dgl.training.settings import Settings

Callback = Callable[[int, dict[str, float]], object]
PathLike = str | os.PathLike[str]


class SGRL(BaseEstimator):
    """Self-supervised node embeddings by representation scattering.

    A setting left at None takes the recipe's value; docs/api.md describes them all. After `fit`,
    `settings_` holds the values used, `history_` each epoch's losses and `module_` the networks.
    """

    _classifier: Classifier | None

    def __init__(
        self,
        recipe: str = "auto",
        hidden_dim: int | None = None,
        hops: int | None = None,
        epochs: int | None = None,
        online_lr: float | None = None,
        target_lr: float | None = None,
        momentum: float | None = None,
        seed: int = 0,
        device: str = "auto",
        *,
        encoder: str | EncoderFactory = "gcn",
        layers: int | None = None,
        method: str = "sgrl",
        without: str | Sequence[str] = (),
        drop_edges: float | Sequence[float] | None = None,
        drop_features: float | Sequence[float] | None = None,
        temperature: float | None = None,
        batch_size: int | None = None,
        fanout: int | Sequence[int] | None = None,
    ) -> None:
        self.recipe = recipe
        self.hidden_dim = hidden_dim
        self.hops = hops
        self.epochs = epochs
        self.online_lr = online_lr
        self.target_lr = target_lr
        self.momentum = momentum
        self.seed = seed
        self.device = device
        self.encoder = encoder
        self.layers = layers
        self.method = method
        self.without = without
        self.drop_edges = drop_edges
        self.drop_features = drop_features
        self.temperature = temperature
        self.batch_size = batch_size
        self.fanout = fanout

    def fit(self, graph: Any, features: Any = None, *, callback: Callback | None = None) -> "SGRL":
        """Trains on a graph and its raw features, or on a `GraphData`. Labels are never read.

        `callback(epoch, losses)` runs after each epoch, counted from 1, and may call `transform`.
        """
        with self._trained(as_inputs(graph, features), callback) as job:
            if self.batch_size is None:
                job.embeddings()  # Raises if the last step went wrong.
        return self

    def fit_transform(
        self,
        graph: Any,
        features: Any = None,
        *,
        callback: Callback | None = None,
        out: PathLike | None = None,
    ) -> np.ndarray:
        """`fit`, then the embeddings of the graph's nodes, as `transform` gives them."""
        inputs = as_inputs(graph, features)
        folder = _folder_of(out, inputs)
        with self._trained(inputs, callback) as job:
            return self._delivered(job.chunks(scratch=folder), inputs, out)

    def transform(
        self, graph: Any, features: Any = None, *, out: PathLike | None = None
    ) -> np.ndarray:
        """The embeddings of any graph with the same features: float32, [N, hidden_dim].

        With `out`, they are streamed into that .npy file, and come back memory-mapped.
        """
        inputs = as_inputs(graph, features)
        return self._delivered(self._chunks(inputs, scratch=_folder_of(out, inputs)), inputs, out)

    def fit_classifier(self, graph: Any, features: Any = None, *, labels: Any = None) -> "SGRL":
        """Fits logistic regression on the embeddings of the labelled nodes; these stay as they are.

        A `GraphData` brings its own labels. None, NaN and -1 stand for no label.
        """
        inputs, names = as_inputs(graph, features), None
        if labels is None and isinstance(graph, GraphData):
            labels, names = graph.labels, graph.class_names
        width = self._fitted().settings.hidden_dim
        examples = Examples.of(labels, names, inputs.matrix.shape[0], width)
        rows = gathered(self._chunks(inputs, examples.nodes), len(examples.nodes))
        self._classifier = Classifier.fit(rows, examples, self.model_id_)
        return self

    def predict(self, graph: Any, features: Any = None) -> pd.DataFrame:
        """Each node's `predicted` class and its `probability`, under its id if it has one."""
        model_id = self.model_id_
        if self._classifier is None:
            raise NotFittedError("this SGRL has no classifier; call fit_classifier")
        self._classifier.check(model_id)
        table = self._classifier.predict(self._chunks(as_inputs(graph, features)))
        return table.set_axis(graph.node_ids) if isinstance(graph, GraphData) else table

    @property
    def model_id_(self) -> str:
        """Names the space of the embeddings. Those of two ids can't be compared."""
        return self._fitted().id

    def save(self, path: PathLike) -> None:
        """Writes the model and any classifier into the folder `path`, replacing those there."""
        model, folder = self._fitted(), Path(path)
        if self._classifier:
            self._classifier.check(model.id)
        for file in folder / "model.safetensors", folder / classifier.FILE_NAME:
            if file.exists() and not storage.is_ours(file):
                raise InputError(f"{file} is damaged or not from sgrl_dgl; move it, or change path")
        folder.mkdir(parents=True, exist_ok=True)
        model.save(folder, self.history_)
        if self._classifier:
            self._classifier.save(folder)
        else:
            (folder / classifier.FILE_NAME).unlink(missing_ok=True)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        encoder: EncoderFactory | None = None,
        device: str = "auto",
    ) -> "SGRL":
        """The model in a folder written by `save` or by `python -m sgrl_dgl.train`.

        A model with your own encoder needs the same factory again.
        """
        model, history = load_model(Path(path), choose_device(device, encoder is not None), encoder)
        settings = model.settings.in_use()
        loaded = cls(device=device, **settings).set_params(encoder=encoder or settings["encoder"])
        loaded._adopt(model, history)
        loaded._classifier = classifier.load_classifier(Path(path), model.id)
        return loaded

    def _settings(self, inputs: Inputs) -> Settings:
        chosen = {name: v for name, v in self.get_params(deep=False).items() if name != "device"}
        columns = 0 if inputs.features is None else inputs.features.shape[1]
        return recipes.resolve(chosen, (inputs.matrix.shape[0], inputs.matrix.nnz // 2, columns))

    @contextlib.contextmanager
    def _trained(self, inputs: Inputs, callback: Callback | None) -> Iterator[Job]:
        """If training or the block fails, the earlier fit stays in place."""
        job, before = self._job(self._settings(inputs), inputs), vars(self).copy()

        def after_step(trainer: Trainer) -> None:
            if callback and trainer.step == 0:
                trainer.read_losses()
                callback(trainer.epoch, dict(trainer.history[-1]))

        try:
            self._adopt(job.model, job.trainer.history)
            job.trainer.run(after_step)
            yield job
        except BaseException:
            self.__dict__ = before
            raise

    def _delivered(
        self, chunks: Iterator[np.ndarray], inputs: Inputs, out: PathLike | None
    ) -> np.ndarray:
        shape = inputs.matrix.shape[0], self._fitted().settings.hidden_dim
        return (
            gathered(chunks, shape[0])
            if out is None
            else storage.write_rows(Path(out), chunks, shape)
        )

    def _job(self, settings: Settings, inputs: Inputs) -> Job:
        factory = self.encoder if callable(self.encoder) else None
        return Job(settings, inputs, choose_device(self.device, factory is not None), factory)

    def _chunks(
        self, inputs: Inputs, nodes: np.ndarray | None = None, scratch: Path | None = None
    ) -> Iterator[np.ndarray]:
        size = None if self.batch_size is None else whole_number("batch_size", self.batch_size, 1)
        return self._fitted().transform(inputs, size, nodes, scratch)

    def _adopt(self, model: Model, history: History) -> None:
        self._model, self.settings_, self.history_ = model, model.settings, history
        self.module_ = model.method
        self._classifier = None

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError("this SGRL is not fitted yet; call fit, or SGRL.load")
        return self._model


def _folder_of(out: PathLike | None, inputs: Inputs) -> Path | None:
    """Fails now rather than after training."""
    if out is None:
        return None
    if Path(out).is_dir() or not os.access(folder := Path(out).parent, os.W_OK):
        raise InputError(f"out must be a file in a folder that can be written, got {out}")
    array: Any = inputs.features
    while array is not None:  # A view of a mapped file names it only through its bases.
        if (
            getattr(array, "filename", None)
            and Path(array.filename).resolve() == Path(out).resolve()
        ):
            raise InputError(f"out is {out}, the file of the features; name another")
        array = getattr(array, "base", None)
    return folder
