"""The table that the trees read: a node's columns and degree, and its neighbours' means of them."""

import numpy as np
import torch

from sgrl_dgl.features.table_encoder import TableEncoder
from sgrl_dgl.matrices import row_slices, to_dense
from sgrl_dgl.training.model_graph import ModelGraph

HOPS = 2
MAX_FEATURES = 100  # Of more, the trees get only those of a table's narrow columns.
MAX_FEATURES_OF_NARROW_COLUMN = 20
MAX_SUMMARIES = 50  # Of the edges' attributes.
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
    """Return the columns that suit trees. The edges' summaries are numbered after the features."""
    limit = min(MAX_FEATURES, MAX_TABLE_VALUES // (graph.num_nodes * (HOPS + 1)) - 1)
    features = np.empty(0, np.int64)
    if graph.data.encoded is not None:
        features = _narrow_features(graph.data.encoded.encoder, limit)
    names = graph.data.encoded_edges.summary_names
    summaries = np.argsort(["=" in name for name in names], kind="stable")  # Counts of terms last.
    summaries = np.sort(summaries[: min(MAX_SUMMARIES, max(0, limit - len(features)))])
    return np.concatenate([features, graph.data.size.features + summaries])


def _narrow_features(encoder: TableEncoder, limit: int) -> np.ndarray:
    """Return all features if they are few, and otherwise none of words or of long vectors."""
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
    num_features = graph.data.size.features
    columns = []
    for matrix, chosen in (
        (graph.features, features[features < num_features]),
        (graph.edge_summaries, features[features >= num_features] - num_features),
    ):
        if len(chosen):
            assert matrix is not None
            x = graph.local(matrix)
            columns.append(np.vstack([to_dense(x[rows][:, chosen]) for rows in row_slices(x)]))
    columns.append(np.log1p(graph.degrees[graph.local_nodes])[:, None])
    blocks = [np.hstack(columns).astype(np.float32)]
    for _ in range(HOPS):
        blocks.append(neighbour_means(graph, blocks[-1]))
    return np.hstack(blocks)


def column_titles(graph: ModelGraph, features: np.ndarray) -> list[tuple[str, int]]:
    """Return, for each column of `local_table`, the user's column and the number of hops."""
    title_of_feature = {}
    if graph.data.encoded is not None:
        for title, numbers in features_by_column(graph.data.encoded.encoder).items():
            title_of_feature.update(dict.fromkeys(numbers.tolist(), title))
    for number, name in enumerate(graph.data.encoded_edges.summary_names, graph.data.size.features):
        title_of_feature[number] = name.partition("=")[0]  # What follows may be a cell.
    titles = [*(title_of_feature.get(number, str(number)) for number in features.tolist()), DEGREE]
    return [(title, hops) for hops in range(HOPS + 1) for title in titles]


def neighbour_means(graph: ModelGraph, local_rows: np.ndarray) -> np.ndarray:
    """Return each local node's weighted mean of its neighbours' rows, or 0 if it has none."""
    rows = torch.from_numpy(np.ascontiguousarray(local_rows, np.float32))
    return graph.aggregation("mean")(rows).numpy()
