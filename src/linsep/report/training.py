"""From labelled rows to a model, and the honest measure of that whole procedure.

`cross_validate` runs all of `train` on each fold, so the encoder, the choice of C and the choice
of threshold never see the rows that judge them.
"""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import linsep
from linsep.estimators.base import LinearClassifier
from linsep.estimators.polynomial import check_expansion
from linsep.report.calibration import fit_sigmoids
from linsep.report.folds import make_folds
from linsep.report.metrics import Quality, pool
from linsep.report.model import Model, Scored, positive_class
from linsep.report.rows import Rows, positions
from linsep.report.threshold import best_threshold
from linsep.runtime.arrays import Features
from linsep.store.choices import Choices, with_choices
from linsep.tables.encoder import TableEncoder, UnseenCategoryWarning

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Recipe:
    """Everything that decides how rows become a model."""

    estimator: LinearClassifier
    scale: bool = False
    degree: int = 1
    search_C: bool = False
    threshold: float | Literal["auto"] = 0.0
    calibrate: bool = False
    metric: str = "accuracy"
    positive: Any = None
    folds: int = DEFAULT_FOLDS
    seed: int = 0

    def positive_in(self, rows: Rows) -> Any:
        return positive_class(self.positive, rows.classes)


class Validation(NamedTuple):
    quality: Quality
    unfinished: int  # Folds in which some fit ran out of steps or time.


class _HeldOut(NamedTuple):
    """A fold's scores from a model of the other rows, and whether that model's fits all ended."""

    scored: Scored
    finished: bool


def train(recipe: Recipe, rows: Rows, choices: Choices | None = None) -> tuple[Model, Features]:
    """The model, which keeps `choices`, and the rows as its estimator saw them."""
    steps, features = fit_steps(rows.X, recipe.scale, recipe.degree)
    if recipe.search_C:
        estimator = _search(recipe, steps, rows)
    else:
        estimator = starting_point(recipe.estimator, features)
        estimator.fit(features, rows.y, sample_weight=rows.weights)
    choices = replace(choices or Choices(), **_decision_rule(recipe, estimator, rows))
    saved = make_pipeline(*steps, estimator) if steps else estimator
    return Model(with_choices(saved, choices)), features


def cross_validate(recipe: Recipe, rows: Rows) -> Validation:
    """The probabilities enter no metric, so the folds are spared their calibration."""
    folds = list(_held_out(replace(recipe, calibrate=False), rows))
    quality = pool([fold.scored.quality(recipe.positive_in(rows)) for fold in folds])
    return Validation(quality, sum(not fold.finished for fold in folds))


def fit_steps(X: Any, scale: bool, degree: int) -> tuple[list[Any], Features]:
    """The fitted transformers that go before an estimator, and what they make of X."""
    steps: list[Any] = []
    if not sp.issparse(X):
        steps.append(TableEncoder(scale=scale))
    elif scale:
        steps.append(StandardScaler(with_mean=False))  # Centring would make X dense.
    if steps:
        X = steps[0].fit_transform(X)
    expansion, X = expanded(X, degree)
    return steps + expansion, X


def expanded(X: Features, degree: int) -> tuple[list[Any], Features]:
    """The fitted step that adds the columns' products, if there is to be one, and its result."""
    if degree == 1:
        return [], X
    check_expansion(X, degree)
    step = PolynomialFeatures(degree, include_bias=False)
    return [step], step.fit_transform(X)


def starting_point(estimator: LinearClassifier, features: Features) -> LinearClassifier:
    if not getattr(estimator, "warm_start", False):
        return clone(estimator)
    if estimator.n_features_in_ != features.shape[1]:
        raise ValueError(
            f"its columns encode into {features.shape[1]:,} features, but the --warm-start model "
            f"has {estimator.n_features_in_:,}."
        )
    return deepcopy(estimator)


def _search(recipe: Recipe, steps: list[Any], rows: Rows) -> LinearClassifier:
    """The estimator at the best C, fitted on all the rows. Each fold refits `steps` too."""
    classes, positive = rows.classes, recipe.positive_in(rows)

    def merit(fitted: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
        model, held_out = Model(fitted), Rows(X, y, np.arange(len(y)), sample_weight)
        value = model.score(model.encode(X), held_out, classes).value(recipe.metric, positive)
        # A fold that leaves the metric undefined does so for every C, and so favours none.
        return float(np.nan_to_num(value))

    folds = make_folds(rows, recipe.folds, recipe.seed)
    search = linsep.PathCV(make_pipeline(*steps, recipe.estimator), cv=folds, scoring=merit)
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        return search.fit(rows.X, rows.y, sample_weight=rows.weights).best_estimator_[-1]


def _decision_rule(recipe: Recipe, fitted: LinearClassifier, rows: Rows) -> dict[str, Any]:
    """The threshold and the sigmoids, from out-of-fold scores at the C that was settled on."""
    rule = {"metric": recipe.metric, "positive": recipe.positive, "threshold": recipe.threshold}
    if recipe.threshold != "auto" and not recipe.calibrate:
        return rule
    plain = replace(recipe, estimator=fitted, search_C=False, threshold=0.0, calibrate=False)
    folds = [fold.scored for fold in _held_out(plain, rows)]
    scores = np.concatenate([fold.scores for fold in folds])
    truth = np.concatenate([fold.truth for fold in folds])
    weights = np.concatenate([fold.weights for fold in folds])
    if recipe.threshold == "auto":
        positive = rows.classes.index(recipe.positive_in(rows))
        rule["threshold"] = best_threshold(scores[:, 1], truth, weights, recipe.metric, positive)
    if recipe.calibrate:
        own = positions(fitted.classes_, rows.classes)  # A class weight of 0 drops its class.
        rule["calibration"] = fit_sigmoids(scores[:, own], truth[:, None] == own, weights)
    return rule


def _held_out(recipe: Recipe, rows: Rows) -> Iterator[_HeldOut]:
    # Nobody would see a fold's trace, and a warm start may have seen the rows held out.
    off = dict.fromkeys({"trace", "warm_start"} & recipe.estimator.get_params().keys(), False)
    recipe = replace(recipe, estimator=clone(recipe.estimator).set_params(**off))
    for kept, held in make_folds(rows, recipe.folds, recipe.seed):
        held_out = rows.take(held)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            warnings.simplefilter("ignore", UnseenCategoryWarning)  # Rare ones are bound to be.
            model = _train_fold(recipe, rows.take(kept))
            scored = model.score(model.encode(held_out.X), held_out, rows.classes)
        finished = not any(issubclass(one.category, ConvergenceWarning) for one in caught)
        yield _HeldOut(scored, finished)


def _train_fold(recipe: Recipe, rows: Rows) -> Model:
    try:
        return train(recipe, rows)[0]
    except linsep.SeparationError:  # Its proof would be taken for one about all the rows.
        raise ValueError(
            "without one of the folds, a plane separates the classes, so -C inf has no optimum "
            "there. Give -C a finite number."
        ) from None
