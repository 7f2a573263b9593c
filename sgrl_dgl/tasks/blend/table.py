"""The table that the trees read: a node's columns and degree, and its neighbours' means of them."""

import numpy as np
import torch

from sgrl_dgl.features.table_encoder import TableEncoder
from sgrl_dgl.matrices import row_slices, to_dense
from sgrl_dgl.training.model_graph import ModelGraph

HOPS = 2
MAX_FEATURES = 100  # Of more, the trees get only those of a table's narrow columns.
MAX_FEATURES_OF_NARROW_COLUMN = 20
MAX_TABLE_VALUES = 2**27  # The table has a row for every node, and is held in memory.
DEGREE = "number of edges"


def features_by_column(encoder: TableEncoder) -> dict[str, np.ndarray]:
    """Return the features that come from each column. Each feature of a matrix is a column."""
    unclaimed = {name: number for number, name in enumerate(encoder.feature_names)}
    columns = {}
    for title, column in encoder.columns.items():
        numbers = [unclaimed.pop(name) for name in column.names(title) if name in unclaimed]
        if numbers:
            columns[title] = np.array(numbers)
    for name, number in unclaimed.items():
        columns.setdefault(name, np.array([number]))
    return columns


def choose_features(graph: ModelGraph) -> np.ndarray:
    """Return the features that suit trees: all if they are few, but no words or long vectors."""
    if graph.data.encoded is None:
        return np.empty(0, np.int64)
    encoder = graph.data.encoded.encoder
    limit = min(MAX_FEATURES, MAX_TABLE_VALUES // (graph.num_nodes * (HOPS + 1)) - 1)
    if len(encoder.feature_names) <= limit:
        return np.arange(len(encoder.feature_names))

    chosen: list[int] = []
    for title, numbers in features_by_column(encoder).items():
        if title in encoder.columns and len(numbers) <= MAX_FEATURES_OF_NARROW_COLUMN:
            chosen.extend(numbers)
    if len(chosen) > limit:  # As with a column for each word. Any few of them would be arbitrary.
        return np.empty(0, np.int64)
    return np.array(sorted(chosen), np.int64)


def local_table(graph: ModelGraph, features: np.ndarray) -> np.ndarray:
    """Return a row for each local node: these features and its degree, and then each hop's mean."""
    own = np.log1p(graph.degrees[graph.local_nodes])[:, None]
    if len(features):
        assert graph.features is not None
        x = graph.local(graph.features)
        values = np.vstack([to_dense(x[rows][:, features]) for rows in row_slices(x)])
        own = np.hstack([values, own])
    blocks = [own.astype(np.float32)]
    for _ in range(HOPS):
        blocks.append(neighbour_means(graph, blocks[-1]))
    return np.hstack(blocks)


def column_titles(graph: ModelGraph, features: np.ndarray) -> list[tuple[str, int]]:
    """Return, for each column of `local_table`, the user's column and the number of hops."""
    title_of_feature = {}
    if graph.data.encoded is not None:
        for title, numbers in features_by_column(graph.data.encoded.encoder).items():
            title_of_feature.update(dict.fromkeys(numbers.tolist(), title))
    titles = [*(title_of_feature.get(number, str(number)) for number in features.tolist()), DEGREE]
    return [(title, hops) for hops in range(HOPS + 1) for title in titles]


def neighbour_means(graph: ModelGraph, local_rows: np.ndarray) -> np.ndarray:
    """Return each local node's weighted mean of its neighbours' rows, or 0 if it has none."""
    rows = torch.from_numpy(np.ascontiguousarray(local_rows, np.float32))
    return graph.aggregation("mean")(rows).numpy()
