"""The paper's recipe on photo in bfloat16: `python -m benchmarks.precision`.

It is scored as the paper's table scores float32, in results/table.json.
"""

import numpy as np

from benchmarks import records
from sgrl_dgl import SGRL, evaluate, load_dataset
from sgrl_dgl.studies import markdown


def measure():
    data = load_dataset("photo")
    z = SGRL("paper", precision="bfloat16").fit_transform(data)
    scores = {p: evaluate(z, data.labels, p / 100, splits=5).accuracies for p in (10, 20)}
    return {f"accuracy_{percent}": np.round(found, 6).tolist() for percent, found in scores.items()}


def render(results, table):
    float32 = markdown.group_runs(table["results"])["photo"]["paper"][0]
    rows = [
        [name, *(markdown.mean_and_deviation([run], f"accuracy_{p}") for p in (10, 20))]
        for name, run in {"float32": float32, "bfloat16": results["photo"]}.items()
    ]
    return {"precision": markdown.table(["accuracy on photo, %", "10% of labels", "20%"], rows)}


if __name__ == "__main__":
    records.complete("precision", {"photo": measure})
