"""What the search has found, as the fields of a proof, in the user's rows and columns."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.linalg

from linsep.certificates.separation.balance import Balance
from linsep.certificates.separation.integers import as_integers, natural_unit, rounded
from linsep.certificates.separation.question import Question
from linsep.certificates.separation.result import Witness
from linsep.certificates.separation.rows import SignedRows
from linsep.certificates.separation.sides import Sides, sides_of
from linsep.certificates.separation.weights import DeferredWeights, summing_to
from linsep.geometry import Hyperplane
from linsep.runtime.arrays import EPSILON
from linsep.solvers.separation.nearest import Estimate, first_batch


def separator_fields(question: Question, Z: SignedRows, sides: Sides) -> dict[str, Any]:
    assert (sides.signs >= 0).all()
    plane = sides.plane[:-1] if question.joint else sides.plane
    unit, used = natural_unit(plane), np.flatnonzero(plane)
    fractions = np.full(plane.size, Fraction(0))
    fractions[used] = [Fraction(weight, unit) for weight in plane[used]]
    return {
        "separator": tuple(fractions.tolist()),
        "hyperplane": None if question.joint else _hyperplane(Z, sides),
        "rows": question.rows_off(sides.signs),
        "columns": question.user_columns(used),
        "at_rounding_level": sides.at_rounding_level,
    }


def _hyperplane(Z: SignedRows, sides: Sides) -> Hyperplane | None:
    """The plane in floats, if that leaves each row on its side, both exactly and as computed."""
    used = np.flatnonzero(sides.plane)
    unit, theta = natural_unit(sides.plane), np.zeros(Z.width)
    theta[used] = rounded(sides.plane[used], unit)
    if not (np.isfinite(theta).all() and (sides.scores[sides.signs > 0] > 0).all()):
        return None
    ratios = zip(map(float.as_integer_ratio, theta[used].tolist()), sides.plane[used], strict=True)
    unchanged = all(top * unit == weight * bottom for (top, bottom), weight in ratios)
    if unchanged or np.array_equal(sides_of(Z, as_integers(theta)).signs, sides.signs):
        return Hyperplane(theta[:-1], theta[-1])
    return None


def witness_of(question: Question, Z: SignedRows, balance: Balance) -> Witness:
    rows, weights = balance.rows, balance.weights
    exact: Sequence[Fraction]
    if balance.equations is None:
        order = np.argsort(rows)
        rows, exact = rows[order], summing_to(question.weight_total, weights[order].astype(object))
    else:
        block = Z.block(rows, Z.touched(rows))
        places, estimate = np.array(np.nonzero(block)), weights.astype(np.float64)
        exact = DeferredWeights(
            block[block != 0], places, balance.equations, estimate, question.weight_total
        )
    rivals = tuple(question.rivals(rows).tolist()) if question.joint else ()
    return Witness(tuple(question.user_rows(rows).tolist()), exact, rivals)


def margin_at_most(Z: SignedRows, nearest: Estimate | None) -> float:
    """Half the distance between a point of each hull, with room for rounding."""
    rows, weights = nearest or (np.arange(0), np.zeros(0))
    if not (weights > 0).all() or set(Z.signs[rows]) != set(np.unique(Z.signs)):
        rows = first_batch(Z.signs, 2)
        weights = np.ones(rows.size)
    if Z.constant:
        side = (Z.signs[rows] > 0).astype(np.intp)
        weights = weights / np.bincount(side, weights)[side]
    weights = weights / weights.sum()
    block = Z.block(rows, Z.touched(rows))
    reach = np.abs(weights @ block) + 4 * (rows.size + 2) * EPSILON * (weights @ np.abs(block))
    bound = float(scipy.linalg.norm(reach, check_finite=False)) * (1 + reach.size * EPSILON)
    return bound if math.isfinite(bound) else math.inf
