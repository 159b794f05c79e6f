"""From a question to its verdict, with the evidence in the user's rows and columns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.linalg

from linsep.certificates.separation.balance import Balance
from linsep.certificates.separation.integers import as_integers, natural_unit, rounded
from linsep.certificates.separation.question import Question
from linsep.certificates.separation.result import Separability, Witness
from linsep.certificates.separation.rows import SignedRows, never_stop
from linsep.certificates.separation.sides import Sides, sides_of
from linsep.certificates.separation.weights import DeferredWeights, summing_to
from linsep.geometry import Hyperplane
from linsep.runtime.arrays import EPSILON, Features, Floats, Ints
from linsep.runtime.budget import Budget
from linsep.solvers.separation.nearest import first_batch
from linsep.solvers.separation.stop import OutOfTime, tick_of
from linsep.solvers.separation.strict import separate
from linsep.solvers.separation.weak import refine


def decide_two_classes(
    X: Features,
    signs: Floats,
    classes: Any,
    budget: Budget,
    *,
    weak: bool = False,
    through_origin: bool = False,
    names: Sequence[str] | None = None,
) -> Separability:
    """For checked features. `classes` holds the label of the sign -1, then that of +1."""
    labels, pair = (signs > 0).astype(np.intp), tuple(np.asarray(classes).tolist())
    return decide(Question(X, labels, pair, None, through_origin, names), budget, weak)


def renumbered(proof: Separability, kept: Ints | None) -> Separability:
    """The proof for data whose rows `kept` are the ones that it was found on."""
    if kept is None:
        return proof

    def moved(rows: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(kept[list(rows)].tolist())

    witness, overlap = (
        w and replace(w, rows=moved(w.rows)) for w in (proof.witness, proof.overlap)
    )
    return replace(proof, rows=moved(proof.rows), witness=witness, overlap=overlap)


@np.errstate(all="ignore")  # Floats only suggest, so an overflow among them can do no harm.
def decide(question: Question, budget: Budget, weak: bool = False) -> Separability:
    """The verdict is "undecided" only if the budget's time runs out."""
    Z = question.signed_rows(tick_of(budget))
    result = Separability(
        "undecided",
        question.classes,
        question.chance(),
        scheme=question.scheme,
        through_origin=question.through_origin,
    )
    try:
        found = separate(Z)
        if isinstance(found, Sides):
            assert found.signs.all()
            result = replace(result, verdict="separable", **_separator(question, Z, found))
            return replace(result, single_columns=question.single_columns())
        result = replace(result, witness=_witness(question, Z, found))
        if not weak:
            return replace(result, verdict="inseparable")
        overlap, sides = refine(Z, found)
        evidence = {} if sides is None else _separator(question, Z, sides)
        spanning = result.witness if overlap is found else _witness(question, Z, overlap)
        verdict: Any = "weakly_separable" if evidence else "overlapping"
        return replace(result, verdict=verdict, overlap=spanning, **evidence)
    except OutOfTime as stop:
        widest = 0.0 if result.witness else _margin_bound(replace(Z, tick=never_stop), stop)
        return replace(result, margin_bounds=(0.0, widest))


def _separator(question: Question, Z: SignedRows, sides: Sides) -> dict[str, Any]:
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


def _witness(question: Question, Z: SignedRows, balance: Balance) -> Witness:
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


def _margin_bound(Z: SignedRows, stop: OutOfTime) -> float:
    """Half the distance between a point of each hull, with room for rounding."""
    rows, weights = stop.nearest or (np.arange(0), np.zeros(0))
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
