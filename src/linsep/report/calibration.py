"""Platt's sigmoid, which turns a score s into the probability 1 / (1 + e^-(a s + b))."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from linsep.runtime.arrays import Floats, Mask

# The gradient of the mean loss at which to stop: far below what any count of rows can resolve.
GRADIENT_TOLERANCE = 1e-9


def fit_sigmoids(scores: Floats, is_member: Mask, weights: Floats) -> Floats:
    """(a, b) for each class against the rest, from out-of-fold scores with a column a class."""
    sigmoids = []
    for column, members in zip(scores.T, is_member.T, strict=True):
        scored = np.isfinite(column)  # A fold that lacked the class has no score for it.
        sigmoids.append(_fit_sigmoid(column[scored], members[scored], weights[scored]))
    return np.array(sigmoids)


def calibrated(scores: Floats, sigmoids: Floats) -> Floats:
    """Each class's sigmoid, divided by their sum. For two classes that sum is 1 already."""
    return softmax(log_expit(scores * sigmoids[:, 0] + sigmoids[:, 1]), axis=1)


def _fit_sigmoid(scores: Floats, is_member: Mask, weights: Floats) -> tuple[float, float]:
    """Logistic regression on Platt's softened targets, which keep the slope finite.

    They are (n₊ + 1) / (n₊ + 2) for the n₊ members and 1 / (n₋ + 2) for the others.
    """
    members, others = weights[is_member].sum(), weights[~is_member].sum()
    targets = np.where(is_member, (members + 1) / (members + 2), 1 / (others + 2))
    centre, spread = scores.mean(), scores.std() or 1.0
    design = np.column_stack([(scores - centre) / spread, np.ones(scores.size)])
    shares = weights / weights.sum()

    def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        odds = design @ line
        loss = shares @ (np.logaddexp(0, odds) - targets * odds)
        return loss, (shares * (expit(odds) - targets)) @ design

    slope, offset = minimize(loss_and_gradient, np.zeros(2), jac=True, tol=GRADIENT_TOLERANCE).x
    return slope / spread, offset - slope * centre / spread
