"""Logistic regression."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.utils.metaestimators import available_if

from linsep.estimators.penalised import PenalisedClassifier
from linsep.runtime.arrays import Floats


def _has_probabilities(model: "LogisticRegression") -> bool:
    if model.multi_class == "ovo":
        raise AttributeError("One-vs-one gives votes, not probabilities. Use 'joint' or 'ovr'.")
    return True


class LogisticRegression(PenalisedClassifier):
    """Logistic regression that proves how close it is to the optimum.

    It minimises (1-ρ)/2 ‖w‖² + ρ ‖w‖₁ + C Σ weight_i log(1 + exp(-y_i (w·x_i + b))). The
    parameters and attributes are those of `SoftMarginSVM`, without `loss` and the support vectors.

    Parameters
    ----------
    C : `inf` drops the penalty, for two classes. Separated data then has no optimum, and raises
        `SeparationError` with the proof.
    multi_class : "joint" is the softmax. "ovr" and "ovo" solve two-class problems.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        penalize_intercept: bool = False,
        multi_class: Literal["ovr", "ovo", "joint"] = "joint",
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_threads: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.penalize_intercept = penalize_intercept
        self.multi_class = multi_class
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """A column for each class. One-vs-rest scales its sigmoids to sum to 1."""
        return np.exp(self.predict_log_proba(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, accurate also where that underflows."""
        scores = self._plane_scores(X)
        if self.classes_.size == 2:
            return log_expit(np.hstack([-scores, scores]))
        return log_softmax(scores if self._scheme == "joint" else log_expit(scores), axis=1)

    def _loss(self) -> str:
        return "logistic"
