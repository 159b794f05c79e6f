"""A fitted model as the commands use it: its steps, its estimator and the choices saved with it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from linsep.certificates.certificate import Certificate
from linsep.estimators.base import LinearClassifier
from linsep.report.calibration import calibrated
from linsep.report.metrics import Quality, confusion_of, measure, metric_of
from linsep.report.rows import Rows, distinct, numbered, positions
from linsep.runtime.arrays import Features, Floats, Ints
from linsep.store.choices import Choices, choices_of, with_choices
from linsep.store.steps import split_steps
from linsep.tables.encoder import TableEncoder


@dataclass(frozen=True)
class Scored:
    """What a model made of labelled rows. `truth` and `predicted` are positions in `classes`."""

    classes: list[Any]
    truth: Ints
    predicted: Ints
    scores: Floats  # A column a class: -inf for one that the model never saw.
    weights: Floats

    def quality(self, positive: Any) -> Quality:
        outcome = self.truth, self.predicted, self.scores, self.weights
        return measure(self.classes, self._position(positive), *outcome)

    def value(self, metric: str, positive: Any) -> float:
        """One figure of `quality`. Only AUC has to sort the scores."""
        if metric == "auc":
            return self.quality(positive).value(metric)
        confusion = confusion_of(self.truth, self.predicted, self.weights, len(self.classes))
        return float(metric_of(confusion, metric, self._position(positive)))

    def leads(self) -> Floats:
        """The true class's score minus the best other's. Below 0, another class is ahead."""
        is_true = self.truth[:, None] == np.arange(len(self.classes))
        return self.scores[is_true] - np.where(is_true, -np.inf, self.scores).max(axis=1)

    def _position(self, label: Any) -> int | None:
        return None if label is None else self.classes.index(label)


def positive_class(chosen: Any, classes: list[Any]) -> Any:
    """The class that precision, recall and F1 speak of, or None for their means."""
    return classes[1] if chosen is None and len(classes) == 2 else chosen


class Model:
    """Wraps what `save` takes and `load` gives: an estimator, alone or at the end of a pipeline."""

    estimator: LinearClassifier

    def __init__(self, saved: Any) -> None:
        self.saved = saved
        self.steps, self.estimator = split_steps(saved)
        self.classes: list[Any] = self.estimator.classes_.tolist()

    @property
    def choices(self) -> Choices:
        return choices_of(self.saved)

    @property
    def encoder(self) -> TableEncoder | None:
        return next((step for step in self.steps if isinstance(step, TableEncoder)), None)

    @property
    def first_step(self) -> Any:
        """The one that meets the user's columns."""
        return self.steps[0] if self.steps else self.estimator

    @property
    def positive(self) -> Any:
        return positive_class(self.choices.positive, self.classes)

    @property
    def metric(self) -> str:
        return self.choices.metric or "accuracy"

    @property
    def certificate(self) -> Certificate | None:
        return getattr(self.estimator, "certificate_", None)

    @property
    def has_weights(self) -> bool:
        return hasattr(self.estimator, "coef_")

    @property
    def has_probabilities(self) -> bool:
        return self.choices.calibration is not None or hasattr(self.estimator, "predict_proba")

    @property
    def degree(self) -> int:
        expansions = [step for step in self.steps if isinstance(step, PolynomialFeatures)]
        return math.prod(int(np.max(step.degree)) for step in expansions)

    @property
    def is_scaled(self) -> bool:
        is_scaler = [isinstance(step, StandardScaler) for step in self.steps]
        return any(is_scaler) or bool(self.encoder and self.encoder.scale)

    def column_names(self, columns: Ints) -> list[str]:
        if hasattr(self.first_step, "feature_names_in_"):
            return self.first_step.feature_names_in_[columns].tolist()
        return numbered(columns, self.choices.zero_based)

    def feature_names(self, features: Ints) -> list[str]:
        """Of the columns that the estimator sees, such as `colour=red` and `age^2`."""
        if self.encoder is None and self.degree == 1:
            return self.column_names(features)
        names = self.column_names(np.arange(self.first_step.n_features_in_))
        for step in self.steps:
            names = step.get_feature_names_out(names)
        return np.asarray(names)[features].tolist()

    def choosing(self, **changes: Any) -> "Model":
        return Model(with_choices(self.saved, replace(self.choices, **changes)))

    def encode(self, X: Any) -> Features:
        for step in self.steps:
            X = step.transform(X)
        return X

    def class_scores(self, features: Features) -> Floats:
        """A column a class. Of two classes, the first gets minus the score."""
        scores = self.estimator.decision_function(features)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def probabilities(self, features: Features) -> Floats:
        if self.choices.calibration is not None:
            return calibrated(self.class_scores(features), self.choices.calibration)
        return self.estimator.predict_proba(features)

    def score(self, features: Features, rows: Rows, classes: list[Any] | None = None) -> Scored:
        """By default the classes are the model's, and after them any others that `rows` hold."""
        if classes is None:
            known = set(self.classes)
            classes = self.classes + [one for one in distinct(rows.y) if one not in known]
        scores = np.full((len(rows), len(classes)), -np.inf)
        scores[:, positions(self.estimator.classes_, classes)] = self.class_scores(features)
        predicted = positions(self.estimator.predict(features), classes)
        return Scored(classes, positions(rows.y, classes), predicted, scores, rows.counts)
