"""The two-class losses of the signed score m = y f, each with its part of the dual.

For every α in a loss's range, c·loss(m) >= gain(α) - α m. That inequality is the whole proof
behind a lower bound. Each gain is concave, and 0 at α = 0.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlog1py, xlogy

from linsep.runtime.arrays import Floats


@dataclass(frozen=True)
class Loss:
    name: str
    formula: str
    value: Callable[[Floats], Floats]  # Never rises with m.
    gain: Callable[[Floats, Floats], Floats]  # Of α and c.
    capped: bool  # The range of α is 0..c if so, and 0..∞ if not.


def _hinge(margins: Floats) -> Floats:
    return np.maximum(1 - margins, 0)


def _logistic(margins: Floats) -> Floats:
    return np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)


def _entropy(alpha: Floats, caps: Floats) -> Floats:
    """-α log(α/c) - (c - α) log(1 - α/c). A share that underflows counts as no gain."""
    share = alpha / caps
    return -caps * (xlogy(share, share) + xlog1py(1 - share, -share))


HINGE = Loss("hinge", "max(0, 1 - y f)", _hinge, lambda alpha, _: alpha, capped=True)
SQUARED_HINGE = Loss(
    "squared_hinge",
    "max(0, 1 - y f)²",
    lambda margins: _hinge(margins) ** 2,
    lambda alpha, caps: alpha * (1 - alpha / caps / 4),
    capped=False,
)
LOGISTIC = Loss("logistic", "log(1 + exp(-y f))", _logistic, _entropy, capped=True)

LOSSES = {loss.name: loss for loss in (HINGE, SQUARED_HINGE, LOGISTIC)}
