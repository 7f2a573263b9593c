"""The result tables, most of which have a row for each node. docs/formats.md describes them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from sgrl_dgl import runs, storage
from sgrl_dgl.data.graph_data import GraphData, Split
from sgrl_dgl.data.targets import CLASSIFICATION, MULTILABEL, REGRESSION, is_known, task_of
from sgrl_dgl.io.formats import import_extra
from sgrl_dgl.io.ids import are_ascii
from sgrl_dgl.matrices import NodeRows
from sgrl_dgl.runs import csv_files
from sgrl_dgl.tasks.predict import Classifier
from sgrl_dgl.training.loop import History
from sgrl_dgl.training.model_graph import ModelGraph

VALUES_PER_CHUNK = 2**22  # Of the embeddings, for one chunk of a table.
ROWS_PER_TABLE = 2**14  # Of the predictions.
# Makes a table's columns, but for the ids, from a chunk of rows and their nodes.
MakeColumns = Callable[[np.ndarray, slice], pd.DataFrame]


def check_format(table_format: str) -> None:
    """Raise now, rather than after training, if that format can't be written."""
    if table_format == "parquet":
        import_extra("pyarrow.parquet", "Parquet files")


def write_embeddings(folder: Path, z: NodeRows, graph: ModelGraph, table_format: str) -> None:
    """Write the embeddings as a table with ids, unless the format is "npy"."""
    path = folder / runs.EMBEDDINGS[table_format]
    if table_format == "csv":
        _write_node_csv(path, _iter_rows(graph.local(z)), graph, _embedding_columns)
    elif table_format == "parquet":
        chunks = graph.group.stream_to_main(_iter_rows(graph.local(z)))
        tables = _with_ids(chunks, graph.data.node_ids, 0, _embedding_columns)
        graph.on_main(lambda: _write_parquet(path, tables))


def write_predictions(
    folder: Path, classifier: Classifier, z: NodeRows, graph: ModelGraph, data: GraphData
) -> None:
    """Write each node's prediction, beside any label that `data` gives it.

    With a positive class, the rows are sorted by its probability, with the unlabelled nodes first.
    """
    path = folder / runs.PREDICTIONS
    names = [str(name) for name in [*classifier.names, *(data.class_names or ())]]

    def make_columns(logits: np.ndarray, nodes: slice | np.ndarray) -> pd.DataFrame:
        table = classifier.decide(logits)
        if classifier.task == MULTILABEL:
            table["predicted"] = ["|".join(map(str, tags)) for tags in table["predicted"]]
            table["probability"] = [_join_probabilities(row) for row in table["probability"]]
        table = table.round({"probability": 4, "score": 6})
        if data.labels is not None:
            table["given"] = label_texts(data.labels[nodes], data.class_names)
        return table.assign(model_id=classifier.model_id)

    chunks = _joined(classifier.logits(graph.local(z), graph))
    is_answered = classifier.answers_for(graph)
    if classifier.positive is None:
        _write_node_csv(path, chunks, graph, make_columns, names, is_answered)
        return

    logits = graph.gather(np.vstack(list(chunks)))

    def ranked_tables() -> Iterator[pd.DataFrame]:
        assert classifier.positive is not None
        is_labelled = np.zeros(len(logits), bool) if data.labels is None else is_known(data.labels)
        scores = log_softmax(logits, axis=1)[:, classifier.positive.number]
        order = np.lexsort((-scores, is_labelled))
        order = order[is_answered[order]]
        for start in range(0, len(order), ROWS_PER_TABLE):
            nodes = order[start : start + ROWS_PER_TABLE]
            table = make_columns(logits[nodes], nodes)
            table.insert(0, "id", [data.node_ids[node] for node in nodes.tolist()])
            table["score"] = table.pop("score")  # The other columns keep their usual places.
            ranks = pd.Series(start + 1 + np.arange(len(nodes)), dtype="Int64")
            yield table.assign(rank=ranks.mask(is_labelled[nodes]))

    is_ascii = are_ascii(data.node_ids) and are_ascii(names)
    graph.on_main(lambda: csv_files.write_csv(path, ranked_tables(), is_ascii))


def write_communities(folder: Path, community: np.ndarray, z: NodeRows, graph: ModelGraph) -> None:
    """Write the community of every node."""

    def make_columns(rows: np.ndarray, nodes: slice) -> pd.DataFrame:
        return pd.DataFrame({"cluster": community[nodes]})

    _write_node_csv(folder / runs.CLUSTERS, _iter_rows(graph.local(z)), graph, make_columns)


def write_splits(folder: Path, splits: list[Split], ids: Sequence[str]) -> None:
    """Write a column for each split, which says "train", "test", "validation" or nothing."""
    node_sets = [nodes for split in splits for nodes in split if nodes is not None]
    used_nodes = np.unique(np.concatenate(node_sets))
    table = {"id": np.array([ids[node] for node in used_nodes], object)}
    for number, split in enumerate(splits, 1):
        column = np.full(len(used_nodes), "", object)
        for role, nodes in zip(Split._fields, split, strict=True):
            if nodes is not None:
                column[used_nodes.searchsorted(nodes)] = role
        table[f"split_{number}"] = column
    csv_files.write_csv(folder / runs.SPLITS, [table], are_ascii(ids))


def loss_table(history: History) -> pd.DataFrame:
    """Return a row of losses for each epoch, from 1."""
    return pd.DataFrame(history, index=range(1, len(history) + 1))


def write_losses(folder: Path, history: History) -> None:
    with storage.atomic_write(folder / runs.LOSSES) as temporary:
        loss_table(history).to_csv(temporary, index_label="epoch")


def _write_node_csv(
    path: Path,
    local_chunks: Iterable[np.ndarray],
    graph: ModelGraph,
    make_columns: MakeColumns,
    other_texts: Sequence[str] = (),
    is_listed: np.ndarray | None = None,
) -> None:
    """Making the text is the slow part, so each process makes that of its local nodes."""
    ids = graph.data.node_ids
    first_node = graph.local_nodes.start
    tables = _with_ids(local_chunks, ids, first_node, make_columns, is_listed)
    blocks: Iterable[bytes] = csv_files.encode_csv(tables, header=first_node == 0)
    if first_node > 0:
        blocks = list(blocks)  # Make them now, while the main process writes its own.
    arrays = graph.group.stream_to_main(np.frombuffer(block, np.uint8) for block in blocks)
    is_ascii = are_ascii(ids) and are_ascii(other_texts)
    graph.on_main(lambda: csv_files.write_encoded(path, (array.data for array in arrays), is_ascii))


def _iter_rows(z: NodeRows) -> Iterator[np.ndarray]:
    step = max(1, VALUES_PER_CHUNK // z.shape[1])
    for start in range(0, z.shape[0], step):
        yield z[start : start + step]


def _joined(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Join small chunks, since each table has a fixed cost."""
    waiting = []
    for chunk in chunks:
        waiting.append(chunk)
        if len(waiting) * len(chunk) >= ROWS_PER_TABLE:
            yield np.vstack(waiting)
            waiting = []
    if waiting:
        yield np.vstack(waiting)


def _with_ids(
    chunks: Iterable[np.ndarray],
    ids: Sequence[str],
    first_node: int,
    make_columns: MakeColumns,
    is_listed: np.ndarray | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield a table for each chunk of consecutive nodes' embeddings, with their ids first."""
    start = first_node
    for rows in chunks:
        nodes = slice(start, start + len(rows))
        table = make_columns(rows, nodes)
        table.insert(0, "id", ids[nodes])
        yield table if is_listed is None else table[is_listed[nodes]]
        start = nodes.stop


def _embedding_columns(rows: np.ndarray, nodes: slice) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[f"z{i}" for i in range(rows.shape[1])], copy=False)


def _write_parquet(path: Path, frames: Iterator[pd.DataFrame]) -> None:
    arrow = import_extra("pyarrow", "Parquet files")
    parquet = import_extra("pyarrow.parquet", "Parquet files")
    tables = (arrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with (
        storage.atomic_write(path) as temporary,
        parquet.ParquetWriter(temporary, first.schema) as writer,
    ):
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _join_probabilities(probabilities: list[float]) -> str:
    return "|".join(f"{probability:.4f}" for probability in probabilities)


def label_texts(labels: np.ndarray, names: list[str] | None) -> np.ndarray:
    """Return the labels as they were given: numbers, class names, or tags that pipes join."""
    if task_of(labels) == REGRESSION:
        return labels
    if task_of(labels) == CLASSIFICATION:
        class_names = names or range(labels.max() + 1)
        return np.array([*class_names, ""], object)[labels]  # The class -1 takes the last.
    tag_names = np.array(names or [str(i) for i in range(labels.shape[1])], object)
    distinct_rows, row_numbers = np.unique(labels, axis=0, return_inverse=True)
    texts = np.array(["|".join(tag_names[row > 0]) for row in distinct_rows], object)
    return texts[row_numbers.ravel()]
