"""Scores of the answers for held-out nodes, with their uncertainty."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sgrl_dgl.data.targets import CLASSIFICATION, MULTILABEL, REGRESSION, task_of
from sgrl_dgl.evaluation.metrics import SplitPredictions, score_predictions
from sgrl_dgl.storage import State
from sgrl_dgl.tasks.predict import Positive
from sgrl_dgl.tasks.probe import best_threshold, min_labels_of, select_labels

# Intervals are so many standard errors wide, each way. Independent errors would make that 99%, but
# the folds share most of their labels. The aim is to hold the truth more than nine times in ten.
Z = 2.58
JACKKNIFE_GROUPS = 20
MAX_CONFUSED_CLASSES = 12
BINS = 8
MIN_BIN_SIZE = 10


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The true labels of the held-out nodes. It scores any method's `outputs` for them.

    Outputs are [n, C] probabilities of classes, [n, C] logits of labels, or [n, 1] numbers. A
    rival's need only rank as those do.
    """

    y: np.ndarray
    groups: list[np.ndarray]  # Masks. A group's threshold is chosen on the other groups.
    positive: int | None

    @property
    def task(self) -> str:
        return task_of(self.y)

    @property
    def lead(self) -> str:
        """The name of the score that stands for the whole."""
        if self.positive is not None:
            return "average_precision"
        return {CLASSIFICATION: "accuracy", MULTILABEL: "micro_f1", REGRESSION: "mae"}[self.task]

    def scores(self, outputs: np.ndarray) -> dict[str, float]:
        """Return all scores, with the lead first, and then its interval as `low` and `high`."""
        scores = self._all_scores(outputs)
        value = scores[self.lead]
        if self.lead == "accuracy":
            low, high = wilson_interval(value, len(self.y))
        else:
            margin = Z * _standard_error(self._jackknife(outputs, self.lead))
            low = max(0, value - margin)
            high = value + margin if self.task == REGRESSION else min(1, value + margin)
        return {self.lead: value, "low": low, "high": high} | scores

    def best(self, candidates: list[np.ndarray]) -> np.ndarray:
        """Return the outputs with the best lead score."""
        rows = np.arange(len(self.y))
        choose = min if self.task == REGRESSION else max
        return choose(candidates, key=lambda outputs: self._scorer(outputs, self.lead)(rows))

    def compare(self, outputs: np.ndarray, rival: np.ndarray) -> State:
        """Return the `score` that tells the two apart best, and the `outcome` for `outputs`."""
        name = self.lead
        if name == "accuracy" and outputs.shape[1] == 2 and len(np.unique(self.y)) == 2:
            name = "auc"  # A rare class hardly moves the accuracy.
        gains = self._jackknife(outputs, name) - self._jackknife(rival, name)
        if self.task == REGRESSION:
            gains = -gains
        outcome = "level"
        if abs(gains.mean()) > 2 * _standard_error(gains):
            outcome = "better" if gains.mean() > 0 else "worse"
        return {"score": name, "outcome": outcome}

    def decisions(self, outputs: np.ndarray) -> np.ndarray:
        """Return each row's class, or its mask of labels."""
        if self.task == MULTILABEL:
            return select_labels(self._margins(outputs), 0, min_labels_of(self.y))
        if self.positive is None:
            return outputs.argmax(axis=1)
        classes = np.empty(len(self.y), int)
        for group in self.groups:
            rule = choose_positive(outputs[~group], self.y[~group], self.positive)
            classes[group] = rule.decide(outputs[group])
        return classes

    def _margins(self, logits: np.ndarray) -> np.ndarray:
        """Return several labels' logits, less the threshold that the other groups choose."""
        margins = logits.copy()
        for group in self.groups:
            margins[group] -= best_threshold(logits[~group], self.y[~group], min_labels_of(self.y))
        return margins

    def _all_scores(self, outputs: np.ndarray) -> dict[str, float]:
        rows = np.arange(len(self.y))
        if self.task == MULTILABEL:
            predictions = SplitPredictions(self._margins(outputs), None, 0, min_labels_of(self.y))
            scores = score_predictions(predictions, self.y, rows)
            return {name: scores[name] for name in ("micro_f1", "macro_f1")}
        if self.positive is None:
            classes = np.arange(outputs.shape[1])
            scores = score_predictions(SplitPredictions(outputs, classes), self.y, rows)
            if len(classes) > 2:  # Rare classes may all lie in folds that were not used.
                return {name: scores[name] for name in ("accuracy", "macro_f1")}
            return scores

        decided = self.decisions(outputs)
        is_positive = self.y == self.positive
        num_found = np.sum(is_positive & (decided == self.positive))
        return {
            "average_precision": self._scorer(outputs, "average_precision")(rows),
            "auc": self._scorer(outputs, "auc")(rows),
            "precision": float(num_found / max(1, np.sum(decided == self.positive))),
            "recall": float(num_found / max(1, is_positive.sum())),
            "accuracy": float(np.mean(decided == self.y)),
        }

    def _scorer(self, outputs: np.ndarray, name: str) -> Callable[[np.ndarray], float]:
        """Return a function from some rows to one score on them."""
        from sklearn import metrics  # Slow to import.

        y = self.y
        if name == "mae":
            return lambda rows: float(np.abs(outputs[rows, 0] - y[rows]).mean())
        if name == "accuracy":
            is_right = outputs.argmax(axis=1) == y
            return lambda rows: float(is_right[rows].mean())
        if name == "micro_f1":
            decided = self.decisions(outputs)
            found = (decided & (y > 0)).sum(axis=1)
            totals = decided.sum(axis=1) + y.sum(axis=1)
            return lambda rows: float(2 * found[rows].sum() / max(1, totals[rows].sum()))

        column = 1 if self.positive is None else self.positive
        is_positive = y == column

        def ranking_score(rows: np.ndarray) -> float:
            truth = is_positive[rows]
            if truth.all() or not truth.any():  # Any ranking is then as good as chance.
                return 0.5 if name == "auc" else float(truth.mean())
            measure = metrics.roc_auc_score if name == "auc" else metrics.average_precision_score
            return float(measure(truth, outputs[rows, column]))

        return ranking_score

    def _jackknife(self, outputs: np.ndarray, name: str) -> np.ndarray:
        """Return the score with each of a few groups of rows left out in turn."""
        score = self._scorer(outputs, name)
        rows = np.arange(len(self.y))
        count = min(JACKKNIFE_GROUPS, len(rows))
        return np.array([score(rows[rows % count != group]) for group in range(count)])

    # What the report draws.

    def confusion(self, outputs: np.ndarray) -> State:
        """Return the largest `classes`, and `counts[true][predicted]`, with all others last."""
        sizes = np.bincount(self.y, minlength=outputs.shape[1])
        if self.positive is not None:
            sizes[self.positive] = len(self.y)
        classes = np.sort(np.argsort(-sizes, kind="stable")[:MAX_CONFUSED_CLASSES])
        position = np.full(len(sizes), len(classes))
        position[classes] = np.arange(len(classes))
        counts = np.zeros((position.max() + 1,) * 2, int)
        np.add.at(counts, (position[self.y], position[self.decisions(outputs)]), 1)
        return {"classes": classes.tolist(), "counts": counts.tolist()}

    def label_counts(self, logits: np.ndarray) -> State:
        """Return the commonest `labels`, and how often each is true, predicted, and both."""
        truth = self.y > 0
        decided = self.decisions(logits)
        labels = np.argsort(-truth.sum(axis=0), kind="stable")[:MAX_CONFUSED_CLASSES]
        counts = np.column_stack([truth.sum(0), decided.sum(0), (truth & decided).sum(0)])
        return {"labels": labels.tolist(), "counts": counts[labels].tolist()}

    def calibration(self, probabilities: np.ndarray) -> list[list[float]]:
        """Return a row for each bin of probabilities: their mean, the share that hold, a count."""
        if self.task == MULTILABEL:
            stated = probabilities.ravel()
            holds = self.y.ravel() > 0
        elif self.positive is not None:
            stated = probabilities[:, self.positive]
            holds = self.y == self.positive
        else:
            stated = probabilities.max(axis=1)
            holds = probabilities.argmax(axis=1) == self.y

        # The bins are equally wide, but one with few rows joins the next.
        bins: list[np.ndarray] = []
        bin_numbers = np.minimum(stated * BINS, BINS - 1).astype(int)
        for number in np.unique(bin_numbers):
            rows = np.flatnonzero(bin_numbers == number)
            if bins and min(len(bins[-1]), len(rows)) < MIN_BIN_SIZE:
                rows = np.concatenate([bins.pop(), rows])
            bins.append(rows)
        return [[float(stated[rows].mean()), float(holds[rows].mean()), len(rows)] for rows in bins]

    def errors(self, outputs: np.ndarray) -> list[list[float]]:
        """Return a row for each bin of predictions: their median, three true deciles, a count."""
        predicted = outputs[:, 0]
        count = int(np.clip(len(predicted) // MIN_BIN_SIZE, 1, BINS))
        bins = []
        for rows in np.array_split(np.argsort(predicted), count):
            truth = np.quantile(self.y[rows], [0.1, 0.5, 0.9]).tolist()
            bins.append([float(np.median(predicted[rows])), *truth, len(rows)])
        return bins


def choose_positive(probabilities: np.ndarray, y: np.ndarray, number: int) -> Positive:
    """Return the rule with the best F1 for the class `number`, on these held-out rows."""
    from sklearn import metrics  # Slow to import.

    truth = y == number
    if not truth.any():
        return Positive(number, 0.5)
    precision, recall, thresholds = metrics.precision_recall_curve(truth, probabilities[:, number])
    f1 = 2 * precision * recall / (precision + recall).clip(1e-12)
    best = int(f1[:-1].argmax())
    return Positive(number, float(thresholds[max(0, best - 1) : best + 1].mean()))


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Return Wilson's interval for a share of so many trials. It holds near 0 and 1 too."""
    weight = Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def _standard_error(jackknife: np.ndarray) -> float:
    return math.sqrt((len(jackknife) - 1) * jackknife.var())
