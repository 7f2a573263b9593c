"""What each score is called, and how it is shown."""

import statistics

PERCENT, FRACTION = (100, 2), (1, 4)  # A factor, and the decimals shown.
LABEL_SCORES = {
    "accuracy": ("accuracy", PERCENT),
    "micro_f1": ("micro-F1", PERCENT),
    "macro_f1": ("macro-F1", PERCENT),
    "micro_f1_told": ("micro-F1 told the count", PERCENT),
    "auc": ("AUC", FRACTION),
    "average_precision": ("average precision", FRACTION),
    "r2": ("R²", FRACTION),
    "mae": ("mean absolute error", FRACTION),
    "nmi": ("NMI", FRACTION),
    "homogeneity": ("homogeneity", FRACTION),
}
LINK_SCORES = {
    "ndcg": ("NDCG@10", FRACTION),
    "recall": ("recall@10", FRACTION),
    "auc": ("AUC", FRACTION),
}


def in_words(values: dict[str, list[float]]) -> str:
    """Each label score's mean over the splits and, of the accuracy, its deviation."""
    parts = []
    for name, (title, (factor, decimals)) in LABEL_SCORES.items():
        if name in values:
            shown = [statistics.fmean(values[name]), statistics.pstdev(values[name])]
            figures = (f"{factor * v:.{decimals}f}" for v in shown[: 1 + (name == "accuracy")])
            parts.append(f"{title} {' ± '.join(figures)}" + " %" * (factor == 100))
    return ", ".join(parts)
