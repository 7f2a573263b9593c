"""The figures of He et al., NeurIPS 2024. Their code trains the probe on 20% of the labels."""

DATASETS = ("wikics", "computers", "photo", "cs", "physics")
MEASURED = ("photo", "computers", "cs", "physics")  # The default of `table` and `ablation`.
NUM_SEEDS = 20  # Each published figure is the mean of so many runs.


def _by_dataset(*values: float) -> dict[str, float]:
    """Return the values, given in the order of DATASETS, by data set."""
    return dict(zip(DATASETS, values, strict=True))


# In percent, by variant and then by data set.
ACCURACY = {
    "paper": _by_dataset(79.40, 90.23, 93.95, 94.15, 96.23),
    "without TCM": _by_dataset(78.55, 89.54, 93.58, 94.08, 96.19),
    "without EMA": _by_dataset(79.36, 90.03, 93.92, 93.89, 96.16),
    "k = 0": {"photo": 93.54},
    "k = 1": {"photo": 93.95},
    "k = 3": {"photo": 93.83},
    "k = 5": {"photo": 93.76},
    "k = 7": {"photo": 93.73},
    "DGI": {"photo": 91.61},
    "GRACE": {"photo": 92.46},
    "BGRL": {"photo": 93.07},
}
ACCURACY["SGRL"] = ACCURACY["paper"]

# The clustering scores are those of the best epoch, which was chosen with labels.
NMI = _by_dataset(0.4188, 0.5380, 0.6788, 0.7961, 0.7232)
HOMOGENEITY = _by_dataset(0.4369, 0.5705, 0.6786, 0.8216, 0.7366)


def accuracy(variant: str, dataset: str) -> str:
    """Return the published accuracy for a table, or an empty text if there is none."""
    value = ACCURACY.get(variant, {}).get(dataset)
    return "" if value is None else f"{value:.2f}"
