"""A run of `embed`: a stored model on a graph, into a folder."""

import logging

from sgrl_dgl import pipeline, runs, storage
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import collect_notes
from sgrl_dgl.model import Model
from sgrl_dgl.runs import node_tables
from sgrl_dgl.runs.folder import RunFolder
from sgrl_dgl.runs.manifest import Manifest
from sgrl_dgl.runs.vectors import VectorWriter

log = logging.getLogger(__name__)


def embed_into(
    folder: RunFolder,
    model: Model,
    data: GraphData,
    *,
    batch_size: int | None,
    table_format: str,
    overwrite: bool,
) -> None:
    """Write the graph's embeddings, and the answers of any classifier and communities."""
    node_tables.check_format(table_format)
    graph = pipeline.plan_embedding(model, data, batch_size)
    with folder.claim_if(graph.group.is_main):
        graph.on_main(lambda: _make_room(folder, model, table_format, overwrite))
        writer = VectorWriter(folder, graph)
        with collect_notes() as notes:
            z = writer.write(model, model.stored_id, table_format, join_parts=False)
        for line in notes:
            log.info("  %s", line)
        graph.clear_caches()
        if model.classifier is not None:
            node_tables.write_predictions(folder.staged, model.classifier, z, graph, data)
        if model.communities is not None:
            node_tables.write_communities(folder.staged, model.communities, z, graph)
        graph.on_main(lambda: _publish(folder))
        if overwrite:
            writer.remove_outdated_parts()


def _publish(folder: RunFolder) -> None:
    """Publish the staged results, with their stamp as the manifest that lists them all."""
    stamp = Manifest.read(folder.staged / runs.STAMP)
    folder.publish(runs.STAMP, stamp.record)


def _make_room(folder: RunFolder, model: Model, table_format: str, overwrite: bool) -> None:
    """Raise unless the results may be written there."""
    training_files = folder.ledger, folder.path / runs.METRICS, folder.path / storage.MODEL
    if any(file.exists() for file in training_files):
        raise InputError(f"{folder.path} holds a model or a training run; change --out")
    names = runs.embedding_files(table_format)
    if model.classifier is not None:
        names.append(runs.PREDICTIONS)
    if model.communities is not None:
        names.append(runs.CLUSTERS)
    folder.check_can_write(names, overwrite)
    folder.discard_progress()
