"""Small problems, solved as exactly as doubles allow, with no compiled kernel."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from linsep.certificates.losses import HINGE
from linsep.solvers.interior.method import InteriorPoint, interior_point
from linsep.solvers.newton.method import MOST_STEPS, Newton
from linsep.solvers.newton.solver import newton, origin
from linsep.solvers.request import Candidate, Objective, Request

# At this gap an interior point is close enough to tell which rows are on the margin.
HANDOVER_GAP = 1e-10
# The hinge is then rounded off over this much of a score, for a row with the largest α.
POLISH_SOFTNESS = 1e-4
# The error in θ is about the square root of the gap, so the last rounds aim far below ε.
EXACT_GAP = 1e-15
EXTRA_ROUNDS = 2
POLISH_STEPS = 30


def polished(objective: Objective, request: Request) -> Iterator[Candidate]:
    """Newton steps land exactly on the optimum once they know the rows on the margin."""
    start, softness = request.start or origin(objective), 1.0
    if objective.loss is HINGE:
        start = _close_to_optimum(objective, request)
        softness = POLISH_SOFTNESS / (np.abs(start.pull) / objective.caps).max()
    method = Newton(objective, start, softness, request.budget, exact=True)
    rounds = method.rounds(POLISH_STEPS if objective.loss is HINGE else MOST_STEPS)
    if any(guess <= EXACT_GAP for guess in rounds):
        list(islice(rounds, EXTRA_ROUNDS))
    if objective.loss is HINGE:
        yield method.candidate._replace(solver=start.solver)
        yield start
        yield from interior_point(objective, request)
    else:
        yield method.candidate
    yield from newton(objective, replace(request, start=None))


def _close_to_optimum(objective: Objective, request: Request) -> Candidate:
    method = InteriorPoint(objective)
    any(gap <= HANDOVER_GAP for gap in method.steps(request.budget))
    return method.candidate
