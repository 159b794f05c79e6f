"""The nearest point of a hull by Lawson and Hanson's method in exact arithmetic.

    minimise ‖θ‖² + (Σu - 1)² over u >= 0, where θ = Σ u_i z_i

Each step lowers that sum, so no set of rows comes twice and the method ends. It is slow, and so
the last resort.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from linsep.certificates.separation.elimination import independent, primes, solve
from linsep.certificates.separation.integers import Exact, product
from linsep.certificates.separation.rows import Tick
from linsep.runtime.arrays import Ints

# Rows multiplied exactly between two looks at the clock.
ROWS_AT_ONCE = 128


class Step(NamedTuple):
    """Positive weights on some rows, their sum θ, and each z·θ. Those rows score `level`."""

    rows: Ints
    weights: Exact
    plane: Exact
    scores: Exact
    level: int


def exact_steps(points: Exact, start: Ints, tick: Tick) -> Iterator[Step]:
    """In the last step, θ is 0 or no point scores below the level.

    With G the Gram matrix of the (z, 1) in use, the best weights of any sign solve G u = 1. If some
    are not positive, walk towards them until a row drops out. Otherwise the lowest scorer enters.
    """
    lifted = np.hstack([points, np.ones((len(points), 1), dtype=object)])
    rows = start[independent(lifted[start], next(primes())).rows]
    weights = np.zeros(rows.size, dtype=object)
    while True:
        gram = ticking_product(lifted[rows], lifted[rows].T, tick)
        solved, denominator = solve(gram, np.ones((rows.size, 1), dtype=object), tick)
        numerators = solved[:, 0]
        goal, blocked = numerators * Fraction(1, denominator), np.flatnonzero(numerators <= 0)
        if blocked.size:
            shares = [weights[i] and weights[i] / (weights[i] - goal[i]) for i in blocked]
            weights = weights + min(shares) * (goal - weights)
            spent = blocked[weights[blocked] == 0]
            rows, weights = np.delete(rows, spent), np.delete(weights, spent)
            continue
        plane = numerators @ points[rows]
        step = Step(rows, numerators, plane, points @ plane, denominator - numerators.sum())
        yield step
        if step.scores.min() >= step.level:
            return
        rows, weights = np.append(rows, np.argmin(step.scores)), np.append(goal, 0)


def ticking_product(left: Exact, right: Exact, tick: Tick) -> Exact:
    parts = []
    for start in range(0, len(left), ROWS_AT_ONCE):
        tick()
        parts.append(product(left[start : start + ROWS_AT_ONCE], right))
    return np.vstack(parts)
