"""The one loop that judges every solver's candidates, and decides when a fit is done."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from linsep.certificates.certificate import Status, relative_gap
from linsep.runtime.arrays import Floats
from linsep.solvers.balance import balanced_dual
from linsep.solvers.planes import planes_to_try
from linsep.solvers.request import Candidate, Objective, Request

# On a small problem, other roundings of the plane are cheap, and are tried until the gap is this.
SMALL_AIM = 1e-9


@dataclass
class Solution:
    """The best plane and the best dual point so far, with their proved bounds."""

    plane: Floats
    dual: Floats
    objective: float = math.inf
    lower_bound: float = 0.0
    solver: str = "none"
    status: Status = "precision"
    steps: int = 0

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)


def certify(objective: Objective, candidates: Iterable[Candidate], request: Request) -> Solution:
    """Take candidates until the gap is within `tol` or none is left."""
    origin = np.zeros(objective.plane_shape)
    best = Solution(origin, np.zeros((*origin.shape[:-1], objective.matrix.n_rows)))
    # A solver may overflow on the way. Such a candidate gets no bound, and so is passed over.
    with np.errstate(all="ignore"):
        for candidate in candidates:
            _judge(objective, candidate, request.tol, best)
            request.budget.report(f"proved gap {best.gap:.1e}")
            if best.gap <= request.tol or request.budget.cancelled.is_set():
                break
        if best.gap > request.tol and (at_origin := objective.upper_bound(origin)) < best.objective:
            best.plane, best.objective = origin, at_origin
    return concluded(best, request)


def concluded(best: Solution, request: Request) -> Solution:
    if best.gap <= request.tol:
        best.status = "certified"
    elif request.budget.exhausted:
        best.status = "budget"
    best.steps = request.budget.steps
    return best


def _judge(objective: Objective, candidate: Candidate, tol: float, best: Solution) -> None:
    dual = balanced_dual(objective, candidate.pull)
    if objective.admits(dual) and (bound := objective.lower_bound(dual)) > best.lower_bound:
        best.dual, best.lower_bound = dual, bound
    aim = min(tol, SMALL_AIM) if objective.matrix.is_small else tol
    for plane in planes_to_try(objective, candidate.theta, dual, tol):
        if (bound := objective.upper_bound(plane)) < best.objective:
            best.plane, best.objective, best.solver = plane, bound, candidate.solver
        # No rounding of this plane can close a gap as wide as the square root of `tol`.
        if not aim < best.gap < math.sqrt(tol) and best.gap < 1:
            return
