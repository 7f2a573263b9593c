"""Applies a saved model to a graph, and writes the embeddings and any predictions."""

from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import as_inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.estimator import SGRL
from sgrl_dgl.experiments import outputs
from sgrl_dgl.experiments.folder import METRICS, RunFolder
from sgrl_dgl.training.model import FILE_NAME


def embed_into(folder: RunFolder, model: SGRL, data: GraphData, form: str, overwrite: bool) -> None:
    outputs.check_format(form)
    with folder.claimed():
        if folder.ledger.exists() or any((folder.path / n).exists() for n in (METRICS, FILE_NAME)):
            raise InputError(f"{folder.path} holds a model or a training run; change --out")
        names = outputs.embedding_files(form) + [outputs.PREDICTIONS] * bool(model._classifier)
        folder.check_room(names, overwrite)
        folder.discard_progress()
        inputs = as_inputs(data)
        chunks = model._chunks(inputs, scratch=folder.work)
        z = outputs.write_embeddings(
            folder.staged, chunks, model._fitted(), data, inputs.matrix, form
        )
        if model._classifier:
            outputs.write_predictions(folder.staged, model._classifier, z, data)
        folder.publish(outputs.STAMP, {"model_id": model.model_id_})
