"""How good predictions are, beside the baseline of always answering the commonest class.

A confusion matrix has a row for each true class and a column for each predicted one. The
functions that take one also take a stack of them, which is how a threshold is chosen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from linsep.runtime.arrays import Floats, Ints

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "balanced-accuracy": "Balanced accuracy",
    "f1": "F1",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Quality:
    """The outcome on one set of rows, or on each of several folds.

    `positive` is the position of the class that precision, recall, F1 and AUC speak of. If it is
    None, they are means over the classes that have rows.
    """

    classes: list[Any]
    positive: int | None
    rows: int
    confusions: Floats  # One for each fold, in summed row weights.
    aucs: Floats  # One for each fold: scores from different fits cannot be ranked together.

    @property
    def confusion(self) -> Floats:
        return self.confusions.sum(axis=0)

    @property
    def folds(self) -> int:
        return len(self.confusions)

    @property
    def commonest(self) -> int:
        return int(self.confusion.sum(axis=1).argmax())

    def value(self, metric: str) -> float:
        """Over all the rows together. NaN where the rows leave it undefined."""
        if metric == "auc":
            return float(_mean_of_defined(self.aucs))
        return float(metric_of(self.confusion, metric, self.positive))

    def spread(self, metric: str) -> float:
        """The standard deviation over the folds."""
        values = self.aucs if metric == "auc" else metric_of(self.confusions, metric, self.positive)
        defined = values[~np.isnan(values)]
        return float(defined.std(ddof=1)) if defined.size > 1 else np.nan

    def baseline(self, metric: str) -> float:
        if metric == "auc":
            return 0.5
        constant = np.zeros_like(self.confusion)
        constant[:, self.commonest] = self.confusion.sum(axis=1)
        return float(metric_of(constant, metric, self.positive))

    def by_class(self) -> list[dict[str, Any]]:
        matrix = self.confusion
        columns = self.classes, matrix.sum(axis=1), precision(matrix), recall(matrix), f1(matrix)
        keys = "class", "rows", "precision", "recall", "f1"
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

    def figures(self) -> dict[str, Any]:
        """Everything, under the names that `--json` gives."""
        keys = {metric: metric.replace("-", "_") for metric in METRIC_TITLES}
        figures = {
            "rows": self.rows,
            "classes": self.classes,
            "positive": None if self.positive is None else self.classes[self.positive],
            **{key: self.value(metric) for metric, key in keys.items()},
            "precision": float(_headline(precision, self.confusion, self.positive)),
            "recall": float(_headline(recall, self.confusion, self.positive)),
            "baseline": {
                "class": self.classes[self.commonest],
                **{key: self.baseline(metric) for metric, key in keys.items()},
            },
            "by_class": self.by_class(),
            "confusion": self.confusion,
        }
        if self.folds > 1:
            figures["folds"] = self.folds
            figures["spread"] = {key: self.spread(metric) for metric, key in keys.items()}
        return figures


def measure(
    classes: list[Any],
    positive: int | None,
    truth: Ints,
    predicted: Ints,
    scores: Floats,
    weights: Floats,
) -> Quality:
    """`truth` and `predicted` are positions in `classes`, and `scores` has a column a class."""
    k = len(classes)
    confusion = confusion_of(truth, predicted, weights, k)[None]
    judged = range(k) if positive is None else [positive]
    aucs = np.array([_auc(truth == one, scores[:, one], weights) for one in judged])
    return Quality(classes, positive, truth.size, confusion, _mean_of_defined(aucs)[None])


def confusion_of(truth: Ints, predicted: Ints, weights: Floats, k: int) -> Floats:
    return np.bincount(truth * k + predicted, weights, k * k).astype(float).reshape(k, k)


def pool(folds: Sequence[Quality]) -> Quality:
    return Quality(
        folds[0].classes,
        folds[0].positive,
        sum(fold.rows for fold in folds),
        np.concatenate([fold.confusions for fold in folds]),
        np.concatenate([fold.aucs for fold in folds]),
    )


def metric_of(confusion: Floats, metric: str, positive: int | None) -> Floats:
    """Any metric but AUC, which needs the scores."""
    if metric == "accuracy":
        return _ratio(_hits(confusion).sum(axis=-1), confusion.sum(axis=(-2, -1)))
    if metric == "balanced-accuracy":
        return _mean_of_defined(recall(confusion))
    return _headline(f1, confusion, positive)


def precision(confusion: Floats) -> Floats:
    return _ratio(_hits(confusion), confusion.sum(axis=-2))


def recall(confusion: Floats) -> Floats:
    return _ratio(_hits(confusion), confusion.sum(axis=-1))


def f1(confusion: Floats) -> Floats:
    return _ratio(2 * _hits(confusion), confusion.sum(axis=-1) + confusion.sum(axis=-2))


def _headline(
    figure: Callable[[Floats], Floats], confusion: Floats, positive: int | None
) -> Floats:
    """The positive class's figure, or the mean. A class that is never predicted counts as 0."""
    by_class = figure(confusion)
    if positive is not None:
        return by_class[..., positive]
    return _mean_of_defined(np.where(confusion.sum(axis=-1) > 0, np.nan_to_num(by_class), np.nan))


def _auc(is_member: np.ndarray, scores: Floats, weights: Floats) -> float:
    if not (weights[is_member].any() and weights[~is_member].any()):
        return np.nan
    # A class that the model never saw scores -inf, which ranks nothing.
    return roc_auc_score(is_member, np.nan_to_num(scores, neginf=0), sample_weight=weights)


def _hits(confusion: Floats) -> Floats:
    return np.diagonal(confusion, axis1=-2, axis2=-1)


def _mean_of_defined(values: Floats) -> Floats:
    return _ratio(np.nansum(values, axis=-1), np.sum(~np.isnan(values), axis=-1))


def _ratio(part: Any, whole: Any) -> Floats:
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)
