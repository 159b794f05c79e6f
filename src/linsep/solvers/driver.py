"""The one loop that judges every solver's candidates, and decides when a fit is done."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from linsep.certificates.certificate import Status, relative_gap
from linsep.certificates.objective import Objective
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import Array, Floats
from linsep.runtime.workers import SERIAL
from linsep.solvers import dual_descent
from linsep.solvers.feasibility import balanced, repaired
from linsep.solvers.planes import user_planes, variations, with_settled_intercepts
from linsep.solvers.request import Candidate, Request, origin
from linsep.solvers.select import candidates, is_solved_exactly, shared_start

# An exact solve tries other roundings of the plane until the gap is this.
EXACT_AIM = 1e-9
# Within this factor of `tol`, a few more sweeps of descent cost less than a repair.
NEAR_MISS = 10
# With fewer entries than this, a problem holds the GIL for most of its time.
LEAST_FOR_THREADS = 15_000


@dataclass
class Solution:
    """The best planes and the best multipliers so far for one problem, with their proved bounds."""

    planes: Floats
    alpha: Array
    objective: float = math.inf
    lower_bound: float = 0.0
    solver: str = "none"
    status: Status = "precision"
    steps: int = 0

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)


def solve(objective: Objective, requests: Sequence[Request]) -> list[Solution]:
    """Each of the objective's problems. Their first candidates are judged in one pass over X."""
    matrix, stored = objective.matrix, objective
    # The solvers compress such rows, so the proof reads that copy too.
    if matrix.is_mostly_centre and not requests[0].budget.exhausted:
        stored = replace(objective, matrix=matrix.compact())
    problems = [*map(stored.problem, range(len(requests)))]
    workers = SERIAL if matrix.n_stored < LEAST_FOR_THREADS else matrix.workers
    if is_solved_exactly(problems[0]):
        requests = [request.exactly() for request in requests]
    if len(problems) == 1 or isinstance(matrix, SparseMatrix):  # No product is shared.
        pairs = zip(problems, requests, strict=True)
        return workers.map(lambda pair: certify(pair[0], candidates(*pair), pair[1]), pairs)
    # A solver may overflow on the way. Such a candidate gets no bound, and so is passed over.
    with np.errstate(all="ignore"):
        starts, are_good = shared_start(objective, requests)
        requests = [
            one if start is one.start else replace(one, start=start)
            for one, start in zip(requests, starts, strict=True)
        ]
        streams = list(map(candidates, problems, requests))
        firsts = starts if are_good else workers.map(next, streams)
        bests = _first_judgement(stored, firsts, requests[0])

    def finish(j: int) -> Solution:
        return certify(problems[j], streams[j], requests[j], bests[j])

    if all(map(_is_enough, bests, requests)):
        return list(map(concluded, bests, requests))
    return workers.map(finish, range(len(problems)))


def certify(
    objective: Objective,
    offers: Iterable[Candidate],
    request: Request,
    judged: Solution | None = None,
) -> Solution:
    """Take one problem's candidates until the gap is within `tol` or none is left."""
    best, budget = judged, request.budget
    later = () if judged and budget.exhausted else offers
    found_in_turn = (_first_judgement(objective, [offer], request)[0] for offer in later)
    with np.errstate(all="ignore"):
        for found in chain([judged] if judged else [], found_in_turn):
            best = _better(best, found)
            for other in _other_roundings(objective, found, best, request):
                best = _better(best, other)
                if _is_enough(best, request):
                    break
            budget.report(f"proved gap {best.gap:.1e}")
            if best.gap <= request.tol or budget.cancelled.is_set():
                break
        if best is None or best.gap > request.tol:
            start = origin(objective)
            planes = objective.uncentred(start.theta)
            best = _better(best, Solution(planes, start.dual, objective.bounds(planes).upper[0]))
    return concluded(best, request)


def concluded(best: Solution, request: Request) -> Solution:
    if best.gap <= request.tol:
        best.status = "certified"
    elif request.budget.exhausted:
        best.status = "budget"
    best.steps = request.budget.steps
    return best


def _is_enough(best: Solution, request: Request) -> bool:
    return best.gap <= (min(request.tol, EXACT_AIM) if request.exact else request.tol)


def _first_judgement(
    objective: Objective, offers: Sequence[Candidate], request: Request
) -> list[Solution]:
    xp = objective.loss.xp
    theta, duals, solvers, _ = zip(*offers, strict=True)
    alpha = balanced(objective, xp.concat(duals) if len(duals) > 1 else duals[0])
    planes = user_planes(
        objective, with_settled_intercepts(objective, np.concatenate(theta), alpha)
    )
    is_untouched = request.budget.out_of_time and not xp.any(alpha != 0)
    upper, lower = objective.bounds(planes, None if is_untouched else alpha, request.budget)
    if not lower.all():  # Multipliers that prove nothing may have overflowed.
        alpha = xp.where(xp.isfinite(alpha), alpha, xp.zeros_like(alpha))
    return [
        Solution(planes[own], alpha[own, :], float(upper[j]), float(lower[j]), solvers[j])
        for j, own in enumerate(objective.loss.planes_by_problem)
    ]


def _other_roundings(
    objective: Objective, found: Solution, best: Solution, request: Request
) -> Iterator[Solution]:
    """The same candidate with its multipliers repaired, and then with its plane varied."""
    if (
        _is_enough(best, request)
        or not math.isfinite(found.objective)
        or request.budget.out_of_time
    ):
        return
    theta, lower = objective.centred(found.planes), best.lower_bound
    allowed = (min(request.tol, EXACT_AIM) if request.exact else request.tol) * found.objective
    is_near_miss = found.solver == dual_descent.NAME and found.gap <= NEAR_MISS * request.tol
    if is_near_miss and not request.budget.exhausted:
        return
    if (alpha := repaired(objective, theta, found.alpha, allowed, request.budget)) is not None:
        lower = max(
            lower, bound := float(objective.bounds(found.planes, alpha, request.budget).lower[0])
        )
        yield replace(found, alpha=alpha, lower_bound=bound)
    for varied in variations(objective, theta, found.objective, lower, request.tol):
        planes = user_planes(objective, varied)
        yield replace(found, planes=planes, objective=float(objective.bounds(planes).upper[0]))


def _better(best: Solution | None, other: Solution) -> Solution:
    """The lower objective and the higher lower bound, whichever has each."""
    if best is None:
        return other
    primal = other if other.objective < best.objective else best
    dual = other if other.lower_bound > best.lower_bound else best
    return replace(primal, alpha=dual.alpha, lower_bound=dual.lower_bound)
