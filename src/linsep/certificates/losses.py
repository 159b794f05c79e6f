"""The two-class losses of the signed score m = y f, each with its part of the dual.

For every α in a loss's range, c·loss(m) >= gain(α) - α m. That inequality is the whole proof
behind a lower bound. Each gain is concave, and 0 at α = 0.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linsep.runtime.arrays import Floats

# Below the logarithm of the least positive double.
LOG_FLOOR = -800.0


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
    with np.errstate(divide="ignore"):  # The floors turn 0·log 0 into 0, and never raise the gain.
        logs = np.maximum(np.log(share), LOG_FLOOR), np.maximum(np.log1p(-share), LOG_FLOOR)
    return -caps * (share * logs[0] + (1 - share) * logs[1])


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
