"""Decide a working set of integer points, where floats alone could not.

Floats fail where the points that matter lie almost in a subspace. An exact change of coordinates
that stretches the thin directions lets them see it, so that is tried a few times. The last resort
is Lawson and Hanson's method in exact arithmetic, which is slow but always ends.
"""

import numpy as np

from linsep.certificates.separation.balance import Balance, exact_balance
from linsep.certificates.separation.elimination import independent, primes
from linsep.certificates.separation.integers import (
    Exact,
    as_integers,
    bit_lengths,
    in_lowest_terms,
    rounded,
)
from linsep.certificates.separation.rows import Tick
from linsep.runtime.arrays import Floats, Ints
from linsep.solvers.separation.exact_cone import exact_steps, ticking_product
from linsep.solvers.separation.nearest import NearestPoint

# After this many, the exact method takes over.
MOST_STRETCHES = 12
# A stretch must be whole numbers, so it is rounded to this many bits after the point.
STRETCH_BITS = 16
# One stretch stops short of 2⁵³, where it would magnify its own rounding as much as the points.
LARGEST_STRETCH = 2.0**40
# Points this thin in some direction are stretched before floats are asked about them.
THIN = 1e-4
# Weights that come this near to balancing are worth an exact try.
NEARLY_BALANCED = 1e-9


def settle(points: Exact, tick: Tick) -> Balance | Exact:
    """Weights that balance some of the points, or else a plane that scores them all above 0."""
    zeros = np.flatnonzero(~(points != 0).any(axis=1))
    if zeros.size:
        return Balance(zeros[:1], np.ones(1, dtype=object))
    columns = independent(points, next(primes())).columns
    # The first change brings every column to one size.
    bits = bit_lengths(abs(points[:, columns]).max(axis=0))
    changes = [np.diag(1 << (bits.max(initial=0) - bits).astype(object))]
    current = points[:, columns] * changes[0].diagonal()
    support: Ints = np.arange(1)
    for _ in range(MOST_STRETCHES if columns.size else 0):
        floats = rounded(current, np.maximum(abs(current).max(axis=1, keepdims=True), 1))
        if np.linalg.cond(floats) < 1 / THIN:
            nearest = NearestPoint(columns.size, tick)
            nearest.add(np.arange(len(points)), floats, np.arange(columns.size))
            if (found := _confirm(points, columns, changes, nearest, tick)) is not None:
                return found
            support = nearest.cone.ids
            floats = floats[support]
        changes.append(_stretch(floats))
        current = ticking_product(current, changes[-1], tick)
    for step in exact_steps(points, support, tick):
        if step.scores.min() > 0:
            return step.plane
    return Balance(step.rows, in_lowest_terms(step.weights))


def _confirm(
    points: Exact, columns: Ints, changes: list[Exact], nearest: NearestPoint, tick: Tick
) -> Balance | Exact | None:
    """The answer of floats, taken back through the changes, if it holds for the exact points."""
    cone = nearest.cone
    direction = as_integers(np.nan_to_num(nearest.direction()))
    for change in reversed(changes):
        direction = change @ direction
    plane = np.zeros(points.shape[1], dtype=object)
    plane[columns] = direction
    if (points @ plane > 0).all():
        return plane
    if cone.distance < NEARLY_BALANCED:
        return exact_balance(cone.ids, points[cone.ids], cone.weights, tick)
    return None


def _stretch(floats: Floats) -> Exact:
    """Coordinates in which these points reach equally far in every direction, or nearly."""
    _, sizes, directions = np.linalg.svd(floats, full_matrices=len(floats) < floats.shape[1])
    sizes = np.pad(sizes, (0, len(directions) - sizes.size))
    stretched = directions.T / np.maximum(sizes / sizes[0], 1 / LARGEST_STRETCH)
    return as_integers(np.rint(stretched * 2.0**STRETCH_BITS))
