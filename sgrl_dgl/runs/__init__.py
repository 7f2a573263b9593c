"""An output folder and its life. These are the names of its files; see docs/formats.md."""

FORMATS = ("npy", "csv", "parquet")
EMBEDDINGS = {form: f"embeddings.{form}" for form in FORMATS}
METRICS, STAMP, NODE_IDS, GRAPH = "metrics.json", "stamp.json", "node_ids.json", "graph.npz"
LOSSES, PREDICTIONS, SPLITS, REPORT = "losses.csv", "predictions.csv", "splits.csv", "report.html"
CLUSTERS, PARTS = "clusters.csv", "parts"
CHECKPOINT_SECONDS = 60


def embedding_files(form: str) -> list[str]:
    return [STAMP, EMBEDDINGS["npy"], EMBEDDINGS[form], NODE_IDS, GRAPH]
