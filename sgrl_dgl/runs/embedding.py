"""A run of `embed`: a stored model on a graph, into a folder."""

import logging

from sgrl_dgl import runs, storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.data.convert import as_inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import collect_notes
from sgrl_dgl.model import Model
from sgrl_dgl.runs import outputs, parts
from sgrl_dgl.runs.folder import RunFolder
from sgrl_dgl.shares import Ranks

log = logging.getLogger(__name__)


def embed_into(
    folder: RunFolder,
    model: Model,
    data: GraphData,
    batch_size: int | None,
    form: str,
    overwrite: bool,
    ranks: Ranks,
) -> None:
    outputs.check_format(form)
    with folder.claimed():
        marks = folder.ledger, folder.path / runs.METRICS, folder.path / storage.MODEL
        if any(file.exists() for file in marks):
            raise InputError(f"{folder.path} holds a model or a training run; change --out")
        names = runs.embedding_files(form) + [runs.PREDICTIONS] * bool(model.classifier)
        names += [runs.CLUSTERS] * bool(model.communities)
        folder.check_room(names, overwrite)
        folder.discard_progress()
        with collect_notes() as notes:
            graph = model.place(as_inputs(data), batch_size, ranks)
        parts.settle(graph, folder)
        for line in notes:
            log.info("  %s", line)
        z, manifest = parts.write_vectors(folder, model.on_every_rank(graph), graph, join=False)
        ranks.together(graph.forget)
        outputs.write_beside(folder.staged, z, manifest, model.stored_id, data, form)
        if model.classifier:
            outputs.write_predictions(folder.staged, model.classifier, z, data)
        if model.communities:
            outputs.write_clusters(folder.staged, model.communities, z, data.node_ids)
        folder.publish(runs.STAMP, storage.read_record(folder.staged / runs.STAMP))
        if overwrite:
            parts.remove_outdated(folder, ranks)
