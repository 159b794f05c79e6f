"""Timing that every benchmark shares."""

import math
import time


def best_of(run, repeats=3, enough=10.0):
    """The best time and the last result. A run of over `enough` seconds is not repeated."""
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        best = min(best, time.perf_counter() - start)
        if best > enough:
            break
    return best, result
