"""Divides a graph that one process has read whole among all of them."""

import dataclasses

import numpy as np
import pandas as pd

from sgrl_dgl.data.builder import EdgeSet
from sgrl_dgl.data.graph_data import GraphData, Split
from sgrl_dgl.distributed import Group, Partition
from sgrl_dgl.features.edge_encoder import EdgeEncoder, EncodedEdges
from sgrl_dgl.features.table_encoder import EncodedFeatures, TableEncoder
from sgrl_dgl.sides import Sides
from sgrl_dgl.storage import State


def scatter_graph(data: GraphData | None, group: Group) -> GraphData:
    """Return the main process's graph in every process, with its large arrays sharded.

    The others pass None. The features are encoded first. Only the main process keeps the edges'
    times and the notes.
    """
    if group.world_size == 1:
        assert data is not None
        return data
    shared = group.broadcast(None if data is None else _shared_state(data))
    assert shared is not None
    partition = Partition.balanced(group, shared["num_edges"])

    adjacency = partition.scatter(None if data is None else data.edges.adjacency)
    in_out_degrees = partition.scatter(None if data is None else data.edges.in_out_degrees)
    features = None
    if shared["encoder"] is not None:
        encoded = None if data is None else data.encoded
        matrix = partition.scatter(None if encoded is None else encoded.matrix)
        encoder = TableEncoder.from_state_dict(shared["encoder"])
        features = EncodedFeatures(encoder, matrix)

    edge_data = scatter_encoded_edges(None if data is None else data.encoded_edges, partition)
    if data is not None:
        edges = dataclasses.replace(
            data.edges, adjacency=adjacency, partition=partition, in_out_degrees=in_out_degrees
        )
        return dataclasses.replace(data, edges=edges, feature_data=features, edge_data=edge_data)
    sides = None
    if shared["sides"] is not None:
        sides = Sides(shared["sides"], tuple(shared["kinds"]) or None)
    return GraphData(
        name=shared["name"],
        edges=EdgeSet(
            adjacency, partition, in_out_degrees, sides, has_weights=shared["has_weights"]
        ),
        index=pd.Index(shared["node_ids"], dtype=object),
        feature_data=features,
        labels=shared["labels"],
        class_names=shared["class_names"],
        task=shared["task"],
        splits=[Split(*parts) for parts in shared["splits"]] or None,
        edge_data=edge_data,
    )


def scatter_encoded_edges(whole: EncodedEdges | None, partition: Partition) -> EncodedEdges:
    """Return the main process's encoded edges in every process, with their arrays sharded."""
    group = partition.group
    if group.world_size == 1:
        assert whole is not None
        return whole
    whole = whole or EncodedEdges(EdgeEncoder())
    state, names = group.broadcast((whole.encoder.state_dict(), whole.summary_names))
    return EncodedEdges(
        encoder=EdgeEncoder.from_state_dict(state),
        relation_means=partition.scatter(whole.relation_means),
        summaries=partition.scatter(whole.summaries),
        summary_names=names,
    )


def _shared_state(data: GraphData) -> State:
    """Return what every process holds whole: a few values for each node."""
    sides = data.edges.sides
    return {
        "name": data.name,
        "node_ids": list(data.node_ids),
        "num_edges": np.diff(data.edges.adjacency.indptr),
        "has_weights": data.edges.has_weights,
        "sides": None if sides is None else sides.side,
        "kinds": () if sides is None else sides.kinds or (),
        "encoder": None if data.encoded is None else data.encoded.encoder.state_dict(),
        "labels": data.labels,
        "class_names": data.class_names,
        "task": data.task,
        "splits": data.splits or [],
    }
