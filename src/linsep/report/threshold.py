"""The score from which to predict the second of two classes, chosen to maximise a metric."""

import numpy as np

from linsep.report.metrics import metric_of
from linsep.runtime.arrays import Floats, Ints

# Metrics closer than this differ only by the rounding of summed weights.
TIE = 1e-12


def best_threshold(
    scores: Floats, truth: Ints, weights: Floats, metric: str, positive: int
) -> float:
    """Try 0, a cut between each two neighbouring scores, and one beyond each end.

    Of equally good cuts the nearest to 0 wins, so the fitted boundary moves only for a gain.
    """
    order = np.argsort(scores)
    ordered, distinct = scores[order], np.unique(scores)
    reach = np.ptp(distinct) / distinct.size or 1.0
    between = (distinct[:-1] + distinct[1:]) / 2
    cuts = np.r_[0.0, distinct[0] - reach, between, distinct[-1] + reach]

    weight_by_class = np.eye(2)[truth[order]] * weights[order, None]
    running = np.vstack([np.zeros(2), weight_by_class.cumsum(axis=0)])
    below = running[np.searchsorted(ordered, cuts)]
    values = metric_of(np.stack([below, running[-1] - below], axis=-1), metric, positive)

    best = cuts[values >= np.nanmax(values) - TIE]
    return float(best[np.abs(best).argmin()])
