"""`SGRL`, the Python interface."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sgrl_dgl import storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import Inputs, as_inputs, labels_of
from sgrl_dgl.errors import InputError, check_choice
from sgrl_dgl.evaluation import controls, links
from sgrl_dgl.model import Model, begin, load_model
from sgrl_dgl.nn.encoders import EncoderFactory
from sgrl_dgl.tasks import communities
from sgrl_dgl.tasks.communities import Communities
from sgrl_dgl.tasks.predict import Classifier, Examples
from sgrl_dgl.training import recipes
from sgrl_dgl.training.budget import BATCH_SIZE, needs_batches
from sgrl_dgl.training.devices import DeviceGraph, choose_device
from sgrl_dgl.training.loop import ExtraLoss, Trainer

Callback = Callable[[int, dict[str, float]], object]
PathLike = str | os.PathLike[str]


@dataclasses.dataclass(eq=False, repr=False)
class SGRL(BaseEstimator):
    """Self-supervised node embeddings by representation scattering.

    A setting left at None takes the recipe's value; docs/api.md describes them all. After `fit`,
    `settings_` holds the values used, `history_` each epoch's losses and `module_` the networks.
    """

    recipe: str = "auto"
    hidden_dim: int | None = None
    hops: int | None = None
    epochs: int | None = None
    online_lr: float | None = None
    target_lr: float | None = None
    momentum: float | None = None
    seed: int = 0
    device: str = "auto"
    _: dataclasses.KW_ONLY
    encoder: str | EncoderFactory = "gcn"
    layers: int | None = None
    method: str = "sgrl"
    without: str | Sequence[str] = ()
    drop_edges: float | Sequence[float] | None = None
    drop_features: float | Sequence[float] | None = None
    temperature: float | None = None
    batch_size: int | None = None
    fanout: int | Sequence[int] | None = None
    precision: str = "float32"

    @torch.inference_mode(False)
    def fit(
        self,
        graph: Any,
        features: Any = None,
        *,
        callback: Callback | None = None,
        extra_loss: ExtraLoss | None = None,
    ) -> "SGRL":
        """Trains on a graph and its raw features, or on a `GraphData`. Labels are never read.

        `callback(epoch, losses)` runs after each epoch, counted from 1, and may call `transform`.
        `extra_loss(z, nodes)` is added to each step's loss; see docs/extending.md.
        """
        with self._trained(self._inputs(graph, features).encoded(), callback, extra_loss) as placed:
            if placed.batch_size is None:
                self._model.embeddings(placed)  # Raises if the last step went wrong.
        return self

    @torch.inference_mode(False)
    def fit_transform(
        self,
        graph: Any,
        features: Any = None,
        *,
        callback: Callback | None = None,
        out: PathLike | None = None,
        extra_loss: ExtraLoss | None = None,
    ) -> Any:
        """`fit`, then the embeddings of the graph's nodes, as `transform` gives them."""
        _check_out(out, inputs := self._inputs(graph, features).encoded())
        with self._trained(inputs, callback, extra_loss, out) as placed:
            return self._embedded(placed, out)

    def transform(self, graph: Any, features: Any = None, *, out: PathLike | None = None) -> Any:
        """The embeddings of any graph with the same features: float32, [N, hidden_dim].

        With `out`, they are streamed into that .npy file, and come back memory-mapped.
        """
        _check_out(out, inputs := self._inputs(graph, features))
        return self._embedded(self._fitted().place(inputs, self.batch_size), out)

    def fit_classifier(
        self, graph: Any, features: Any = None, *, labels: Any = None, task: str | None = None
    ) -> "SGRL":
        """Fits a linear model on the embeddings of the labelled nodes; these stay as they are.

        `task` is "classification", "regression" or "multilabel". A `GraphData` brings its own, and
        its labels. None, NaN and the class -1 stand for no label.
        """
        model, inputs, names = self._fitted(), self._inputs(graph, features), None
        if labels is None and isinstance(graph, GraphData):
            labels, names, task = graph.labels, graph.class_names, graph.task_for(task)
        labels = labels_of(labels, inputs.ids, inputs.sizes[0], task)
        examples = Examples.of(labels, names, task, inputs.sizes[0], model.settings.hidden_dim)
        rows = model.embeddings(model.place(inputs, self.batch_size), examples.nodes)
        model.classifier = Classifier.fit(rows, examples, model.id)
        return self

    def predict(self, graph: Any, features: Any = None) -> pd.DataFrame:
        """What is `predicted` for each node and, but for a number, its `probability`."""
        return self._predicted(Classifier.predict, graph, features)

    def predict_proba(self, graph: Any, features: Any = None) -> pd.DataFrame:
        """Each node's probability of each class or label."""
        return self._predicted(Classifier.probabilities, graph, features)

    def _predicted(self, answer: Callable[..., Any], graph: Any, features: Any) -> pd.DataFrame:
        if (classifier := (model := self._fitted()).classifier) is None:
            raise NotFittedError("this SGRL has no classifier; call fit_classifier")
        classifier.check(model.id)
        placed = model.place(self._inputs(graph, features), self.batch_size)
        return self._by_id(answer(classifier, model.embed(placed)), graph, placed.inputs)

    def fit_clusters(
        self, graph: Any, features: Any = None, *, clusters: int | str = "auto"
    ) -> "SGRL":
        """Finds so many communities, or with "auto" as many as suit the graph."""
        model, inputs = self._fitted(), self._inputs(graph, features)
        count = communities.checked(clusters, inputs.sizes[0])
        placed = model.place(inputs, self.batch_size)
        z = model.spilled(placed)
        model.communities = Communities.fit(z, inputs.matrix, count, model.settings.seed, model.id)
        return self

    def predict_clusters(self, graph: Any, features: Any = None) -> pd.Series:
        """Each node's community. They are numbered from 0, the largest first."""
        if (fitted := (model := self._fitted()).communities) is None:
            raise NotFittedError("this SGRL has no clusters; call fit_clusters")
        fitted.check(model.id)
        placed = model.place(self._inputs(graph, features), self.batch_size)
        found = fitted.assign(model.embed(placed))
        return self._by_id(pd.Series(found, name="cluster"), graph, placed.inputs)

    def _by_id(self, table: Any, graph: Any, inputs: Inputs) -> Any:
        has_ids = self._gives_frames or isinstance(graph, GraphData | pd.DataFrame)
        return table.set_axis(inputs.ids) if has_ids and inputs.ids is not None else table

    def set_output(self, *, transform: str | None = None) -> "SGRL":
        """With "pandas", the embeddings and the predictions come as frames, indexed by id."""
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas"))
            self._sklearn_output_config = {"transform": transform}  # `clone` copies this name.
        return self

    @property
    def _gives_frames(self) -> bool:
        return getattr(self, "_sklearn_output_config", None) == {"transform": "pandas"}

    def _inputs(self, graph: Any, features: Any) -> Inputs:
        return as_inputs(graph, features, by_id=self._gives_frames)

    @property
    def model_id_(self) -> str:
        """Names the space of the embeddings. Those of two ids can't be compared."""
        return self._fitted().id

    def save(self, path: PathLike) -> None:
        """Writes the model, with any classifier and clusters, over those in the folder `path`."""
        self._fitted().save(Path(path))

    @classmethod
    def load(
        cls, path: PathLike, *, encoder: EncoderFactory | None = None, device: str = "auto"
    ) -> "SGRL":
        """The model in a folder written by `save` or by `python -m sgrl_dgl.train`.

        A model with your own encoder needs the same factory again.
        """
        model = load_model(Path(path), choose_device(device, encoder is not None), encoder)
        settings = recipes.in_use(model.settings)
        loaded = cls(device=device, **settings).set_params(encoder=encoder or settings["encoder"])
        loaded._adopt(model)
        return loaded

    def _chosen(self) -> dict[str, Any]:
        return {name: v for name, v in self.get_params(deep=False).items() if name != "device"}

    def _begin(
        self,
        inputs: Inputs,
        sizes: tuple[int, int, int],
        extra_loss: ExtraLoss | None = None,
        scratch: Path | None = None,
    ) -> tuple[Model, Trainer, DeviceGraph]:
        settings = recipes.resolve(self._chosen(), sizes)
        factory = self.encoder if callable(self.encoder) else None
        device = choose_device(self.device, factory is not None)
        if needs_batches(settings, inputs, device):
            settings = recipes.resolve(self._chosen() | {"batch_size": BATCH_SIZE}, sizes)
        placed = DeviceGraph(inputs, device, settings.batch_size)
        placed.scratch = scratch
        return *begin(settings, placed, factory, extra_loss), placed

    @contextlib.contextmanager
    def _trained(
        self,
        inputs: Inputs,
        callback: Callback | None,
        extra_loss: ExtraLoss | None,
        out: PathLike | None = None,
    ) -> Iterator[DeviceGraph]:
        """If training or the block fails, the earlier fit stays in place."""
        if cause := inputs.why_it_would_collapse():
            warnings.warn(f"the embeddings will say little, since {cause}", stacklevel=5)
        model, trainer, placed = self._begin(
            inputs, inputs.sizes, extra_loss, None if out is None else Path(out).parent
        )
        before = vars(self).copy()

        def after_step(trainer: Trainer) -> None:
            if callback and trainer.step == 0:
                trainer.read_losses()
                callback(trainer.epoch, dict(trainer.history[-1]))

        try:
            self._adopt(model)
            trainer.run(after_step)
            with trainer.report_divergence():
                yield placed
        except BaseException:
            self.__dict__ = before
            raise

    def _embedded(self, placed: DeviceGraph, out: PathLike | None) -> np.ndarray | pd.DataFrame:
        if out is None:
            z = self._model.embeddings(placed)
        else:
            placed.scratch, chunks = Path(out).parent, self._model.embed(placed)
            shape = placed.inputs.sizes[0], self.settings_.hidden_dim
            z = storage.write_rows(Path(out), chunks, shape)
        if not self._gives_frames:
            return z
        frame = pd.DataFrame(z, placed.inputs.ids, [f"z{i}" for i in range(z.shape[1])], copy=False)
        if (sides := placed.inputs.sides) and sides.kinds:
            frame.attrs["kinds"] = sides.kinds
        return frame

    def _adopt(self, model: Model) -> None:
        self._model, self.settings_ = model, model.settings
        self.history_, self.module_ = model.history, model.method

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError("this SGRL is not fitted yet; call fit, or SGRL.load")
        return self._model


@torch.inference_mode(False)
def evaluate_links(model: SGRL, graph: Any, features: Any = None) -> pd.DataFrame:
    """Trains a copy of `model` without a tenth of the edges, and scores how they are found again.

    The columns are `recall`, at 10, and `auc`. The rows are `suggested`, as by `suggest_links`; the
    cosine alone, `trained` and `untrained`; and `resource_allocation` alone. docs/scoring.md says
    what changes on a graph of two sides, and on one with times.
    """
    whole = model._inputs(graph, features).encoded()
    held = links.held_out(whole, recipes.resolve(model._chosen(), whole.sizes).seed)
    copy, trainer, rest = model._begin(whole.with_edges(held.rest), whole.sizes)
    trainer.run()
    with trainer.report_divergence():
        scores = controls.link_scores(copy, model._chosen(), rest, held)
    return pd.DataFrame(scores).T.map(lambda values: values[0])


def _check_out(out: PathLike | None, inputs: Inputs) -> None:
    """Fails now rather than after training."""
    if out is None:
        return
    if Path(out).is_dir() or not os.access(Path(out).parent, os.W_OK):
        raise InputError(f"out must be a file in a folder that can be written, got {out}")
    array: Any = inputs.features
    while array is not None:  # A view of a mapped file names it only through its bases.
        if (name := getattr(array, "filename", None)) and Path(name).resolve() == Path(
            out
        ).resolve():
            raise InputError(f"out is {out}, the file of the features; name another")
        array = getattr(array, "base", None)
