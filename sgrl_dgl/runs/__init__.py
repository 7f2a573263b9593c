"""An output folder and its life. These are the names of its files; see docs/formats.md.

A file is published only if `RESULTS` in folder.py lists it too.

The commands' flags need them, so nothing heavy is imported here.
"""

FORMATS = ("npy", "csv", "parquet")  # Of the embeddings. The .npy file is always written.
EMBEDDINGS = {table_format: f"embeddings.{table_format}" for table_format in FORMATS}
NODE_IDS = "node_ids.json"
GRAPH = "graph.npz"
PARTS = "parts"  # The folder of the embeddings that each rank wrote on its own host.
STAMP = "stamp.json"  # The manifest that ties the files above to their model.

METRICS = "metrics.json"  # The manifest of a finished training run.
LOSSES = "losses.csv"
PREDICTIONS = "predictions.csv"
CLUSTERS = "clusters.csv"
SPLITS = "splits.csv"
REPORT = "report.html"

CHECKPOINT_SECONDS = 60  # The default time between two checkpoints.


def embedding_files(table_format: str) -> list[str]:
    """Return the names of the files that hold, or go beside, embeddings in this format."""
    return [STAMP, EMBEDDINGS["npy"], EMBEDDINGS[table_format], NODE_IDS, GRAPH]
