"""Decide a working set of integer points, where floats alone could not.

Floats fail where the points that matter lie almost in a subspace. An exact change of coordinates
that stretches the thin directions lets them see it, so that is tried a few times. The last resort
is Lawson and Hanson's method in exact arithmetic, which is slow but always ends.
"""

from fractions import Fraction

import numpy as np

from linsep.certificates.separation.balance import Balance, exact_balance
from linsep.certificates.separation.elimination import independent, primes, solve
from linsep.certificates.separation.integers import (
    Exact,
    as_integers,
    bit_lengths,
    in_lowest_terms,
    product,
    rounded,
)
from linsep.certificates.separation.rows import Tick
from linsep.runtime.arrays import Floats, Ints
from linsep.solvers.separation.nearest import NearestPoint

MOST_STRETCHES = 8
# One stretch stops short of 2⁵³, where it would magnify its own rounding as much as the points.
LARGEST_STRETCH = 2.0**40
# Rows multiplied exactly between two looks at the clock.
ROWS_AT_ONCE = 128


def settle(points: Exact, tick: Tick) -> Balance | Exact:
    """Weights that balance some of the points, or else a plane that scores them all above 0."""
    zeros = np.flatnonzero(~(points != 0).any(axis=1))
    if zeros.size:
        return Balance(zeros[:1], np.ones(1, dtype=object))
    columns = independent(points, next(primes()))[1]
    support = np.arange(1)
    if columns.size:
        bits = bit_lengths(abs(points[:, columns]).max(axis=0))
        changes = [np.diag(1 << (bits.max() - bits).astype(object))]
        current = points[:, columns] * changes[0].diagonal()
        for _ in range(MOST_STRETCHES):
            floats = rounded(current, np.maximum(abs(current).max(axis=1, keepdims=True), 1))
            nearest = NearestPoint(columns.size, tick)
            nearest.add(np.arange(len(points)), floats, np.arange(columns.size))
            support = nearest.cone.ids
            if (found := _confirm(points, columns, changes, nearest, tick)) is not None:
                return found
            changes.append(_stretch(floats[support]))
            current = _slow_product(current, changes[-1], tick)
    return _lawson_hanson(points, support, tick)


def _confirm(
    points: Exact, columns: Ints, changes: list[Exact], nearest: NearestPoint, tick: Tick
) -> Balance | Exact | None:
    cone = nearest.cone
    if cone.reached:
        return exact_balance(cone.ids, points[cone.ids], cone.weights, tick)
    direction = as_integers(np.nan_to_num(nearest.direction()))
    for change in reversed(changes):
        direction = change @ direction
    plane = np.zeros(points.shape[1], dtype=object)
    plane[columns] = direction
    return plane if (points @ plane > 0).all() else None


def _stretch(support: Floats) -> Exact:
    """Coordinates in which these points reach equally far in every direction, or nearly."""
    _, sizes, directions = np.linalg.svd(support)
    sizes = np.pad(sizes, (0, len(directions) - sizes.size))
    stretched = directions.T / np.maximum(sizes / sizes[0], 1 / LARGEST_STRETCH)
    return as_integers(np.rint(stretched * 2.0**16))


def _slow_product(left: Exact, right: Exact, tick: Tick) -> Exact:
    parts = []
    for start in range(0, len(left), ROWS_AT_ONCE):
        tick()
        parts.append(product(left[start : start + ROWS_AT_ONCE], right))
    return np.vstack(parts)


def _lawson_hanson(points: Exact, support: Ints, tick: Tick) -> Balance | Exact:
    """Minimise ‖θ‖² + (Σu - 1)² over u >= 0, with θ = Σ u_i z_i.

    Each step lowers it, so no support comes twice. At the minimum θ is 0 or separates.
    """
    lifted = np.hstack([points, np.ones((len(points), 1), dtype=object)])

    def least_squares(rows: Ints) -> tuple[Exact, int]:
        gram = _slow_product(lifted[rows], lifted[rows].T, tick)
        numerators, denominator = solve(gram, np.ones((rows.size, 1), dtype=object), tick)
        return numerators[:, 0], denominator

    support = support[independent(lifted[support], next(primes()))[0]]
    weights = np.zeros(support.size, dtype=object)
    while True:
        numerators, denominator = least_squares(support)
        goal = numerators * Fraction(1, denominator)
        blocked = np.flatnonzero(numerators <= 0)
        if blocked.size:
            shares = [weights[i] and weights[i] / (weights[i] - goal[i]) for i in blocked]
            weights = weights + min(shares) * (goal - weights)
            spent = blocked[weights[blocked] == 0]
            support, weights = np.delete(support, spent), np.delete(weights, spent)
            continue
        plane = numerators @ points[support]
        if not plane.any():
            return Balance(support, in_lowest_terms(numerators))
        scores = points @ plane
        if (scores > 0).all():
            return plane
        support, weights = np.append(support, np.argmin(scores)), np.append(goal, 0)
