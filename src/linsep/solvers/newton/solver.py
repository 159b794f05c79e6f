"""Newton's method on all the rows at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from linsep.certificates.losses import HINGE
from linsep.solvers.newton.compiled import quickest_newton
from linsep.solvers.newton.method import MOST_STEPS, Newton
from linsep.solvers.request import Candidate, Objective, Request

# At first, σ‖z‖² is at most this, so that the penalty still smooths the first minimisations.
FIRST_STIFFNESS = 100.0
# How widely a hinge is rounded off around a start that is already close.
WARM_SOFTNESS = 0.06


def newton(
    objective: Objective, request: Request, most_steps: int = MOST_STEPS
) -> Iterator[Candidate]:
    objective = replace(objective, matrix=objective.matrix.compact())
    return newton_candidates(_started(objective, request), request.tol, most_steps)


def newton_candidates(
    method: Newton, tol: float, most_steps: int = MOST_STEPS
) -> Iterator[Candidate]:
    for guess in method.rounds(most_steps):
        if guess <= tol:
            yield method.candidate
            method.refine()
            yield method.candidate
    yield method.candidate


def _started(objective: Objective, request: Request) -> Newton:
    if request.start is not None:
        return quickest_newton(objective, request, WARM_SOFTNESS)
    softness = 1.0
    if objective.loss is HINGE:
        spread = objective.matrix.gram_diagonal(objective.caps) / objective.matrix.n_rows
        softness = max(softness, float(np.median(spread)) * spread.size / FIRST_STIFFNESS)
    return quickest_newton(objective, replace(request, start=origin(objective)), softness)


def origin(objective: Objective) -> Candidate:
    theta = np.zeros(objective.plane_shape)
    return Candidate(theta, np.zeros((*theta.shape[:-1], objective.matrix.n_rows)), "none")
