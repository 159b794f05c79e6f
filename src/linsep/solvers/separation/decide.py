"""From a question to its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linsep.certificates.separation.question import Question
from linsep.certificates.separation.result import Separability, Verdict
from linsep.certificates.separation.rows import never_stop
from linsep.certificates.separation.sides import Sides
from linsep.runtime.arrays import Features, Floats, Ints
from linsep.runtime.budget import Budget
from linsep.solvers.separation.evidence import margin_at_most, separator_fields, witness_of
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
            result = replace(result, verdict="separable", **separator_fields(question, Z, found))
            return replace(result, single_columns=question.single_columns())
        result = replace(result, witness=witness_of(question, Z, found))
        if not weak:
            return replace(result, verdict="inseparable")
        overlap, sides = refine(Z, found)
        evidence = {} if sides is None else separator_fields(question, Z, sides)
        spanning = result.witness if overlap is found else witness_of(question, Z, overlap)
        verdict: Verdict = "weakly_separable" if evidence else "overlapping"
        return replace(result, verdict=verdict, overlap=spanning, **evidence)
    except OutOfTime as stop:
        untimed = replace(Z, tick=never_stop)
        widest = 0.0 if result.witness else margin_at_most(untimed, stop.nearest)
        return replace(result, margin_bounds=(0.0, widest))
