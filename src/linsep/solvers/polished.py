"""The sure way: an interior point to get close, then Newton steps, which land on the optimum.

Small problems go all the way, as exactly as doubles allow, and need no compiled kernel.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from linsep.certificates.losses import HINGE, SQUARED_HINGE
from linsep.solvers.interior.method import InteriorPoint
from linsep.solvers.newton.method import Newton
from linsep.solvers.newton.solver import WARM_SOFTNESS, newton, origin
from linsep.solvers.request import Candidate, Objective, Request

# At this gap an interior point is close enough to tell which rows are on the margin.
HANDOVER_GAP = 1e-10
# The hinge is then rounded off over this much of a score, for a row with the largest α.
POLISH_SOFTNESS = 1e-4
POLISH_STEPS = 30
# Newton steps from a warm start, before the interior point gets its turn.
WARM_STEPS = 40
# The error in θ is about the square root of the gap, so a few rounds follow even this one.
EXACT_GAP = 1e-15
EXTRA_ROUNDS = 2


def polished(objective: Objective, request: Request) -> Iterator[Candidate]:
    if objective.loss is HINGE:
        if request.start is not None:
            method = Newton(objective, request.start, WARM_SOFTNESS, request.budget, exact=True)
            if _run_to_the_end(method.rounds(WARM_STEPS)):
                yield method.candidate
        yield from interior_point(objective, request, exact=True)
    else:
        method = Newton(
            objective, request.start or origin(objective), 1, request.budget, exact=True
        )
        _run_to_the_end(method.rounds())
        yield method.candidate
    if objective.loss is SQUARED_HINGE:
        yield from interior_point(objective, request, exact=True)
    yield from newton(objective, replace(request, start=None))


def interior_point(
    objective: Objective, request: Request, exact: bool = False
) -> Iterator[Candidate]:
    objective = replace(objective, matrix=objective.matrix.compact())
    method = InteriorPoint(objective)
    gaps = method.steps(request.budget)
    for gap in gaps:
        if gap <= request.tol / 2 and not exact:
            yield method.candidate
        if gap <= HANDOVER_GAP:
            break
    close = method.candidate
    softness = POLISH_SOFTNESS / (np.abs(close.pull) / objective.caps).max()
    polish = Newton(objective, close, softness, request.budget, exact=True)
    _run_to_the_end(polish.rounds(POLISH_STEPS))
    yield polish.candidate._replace(solver=close.solver)
    yield close
    for _ in gaps:
        yield method.candidate


def _run_to_the_end(rounds: Iterator[float]) -> bool:
    """Returns whether it got there."""
    if is_exact := any(guess <= EXACT_GAP for guess in rounds):
        list(islice(rounds, EXTRA_ROUNDS))
    return is_exact
