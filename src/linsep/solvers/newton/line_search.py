"""Where a convex function stops falling along a line."""

import math
from collections.abc import Callable

MOST_PROBES = 60
# A point will do once its slope is this share of the slope at the start.
FLAT_ENOUGH = 0.1
# With no far side known yet, or none near, the length changes by this factor.
LEAP = 8


def line_search(probe: Callable[[float], tuple[float, float]], descent: float) -> float:
    """Probe from t = 1 by Newton's method inside a bracket, and return the last slope.

    `probe(t)` gives the slope and the curvature, and remembers its point. The slope at 0 is
    -`descent`.
    """
    low, high, t = 0.0, math.inf, 1.0
    for _ in range(MOST_PROBES):
        slope, curve = probe(t)
        # Past the minimum a slope can be small although the function has long been rising.
        if -FLAT_ENOUGH * descent <= slope <= FLAT_ENOUGH * min(descent, 2 * t * curve):
            break
        low, high = (t, high) if slope < 0 else (low, t)
        t = t - slope / curve if curve > 0 else math.nan
        if not low < t < min(high, LEAP * low if low else high):
            t = min(low * LEAP, (low + high) / 2) if low else high / LEAP
        if high - low <= 1e-9 * low:
            break
    return slope
