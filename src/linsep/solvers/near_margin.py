"""The hinge loss on tall data: Newton steps on the rows near the margin.

A row well inside the margin has α = c, and one well outside has α = 0. So a sample gives a first
plane, and the rows near its margin are solved with the others held at those values. Now and then a
pass over all the rows finds any that were held wrongly, and picks a closer set.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.runtime.arrays import Floats
from linsep.solvers.balance import rows_inside
from linsep.solvers.newton.compiled import quickest_newton
from linsep.solvers.newton.method import Newton
from linsep.solvers.newton.solver import WARM_SOFTNESS, newton
from linsep.solvers.request import Candidate, Request
from linsep.solvers.sample import is_tall, thinned
from linsep.solvers.shortfalls import evidence_in
from linsep.solvers.working_set import WorkingSet

# With fewer rows than this, a working set saves less than it costs.
ROWS_A_COLUMN = 24
LEAST_ROWS = 5000
SAMPLE_TOL = 2e-2
# A sample's plane is off by about √(d/n), so about √(n d) rows are on the wrong side of its margin.
FIRST_SIZE = 10
# The hinge is first rounded off over the width of the set, within these limits.
LEAST_SOFTNESS, MOST_SOFTNESS = 0.01, 1.0
# Later sets hold this many rows for each one in the rounded-off part of the hinge.
ROWS_A_CURVED_ROW = 4
# A Newton step costs about this many times as much for each of its rows as a pass does.
STEP_COST = 2
# Past either of these, the interior point method is likely to be quicker.
MOST_WIDENINGS = 4
MOST_STEPS = 400


def near_margin(objective: BinaryObjective, request: Request) -> Iterator[Candidate]:
    if not is_tall(objective, ROWS_A_COLUMN, LEAST_ROWS):
        return newton(objective, request)
    working, matrix = WorkingSet(objective, *_first_plane(objective, request)), objective.matrix
    size = int(FIRST_SIZE * math.sqrt(matrix.n_rows * matrix.width))
    if request.start is not None and request.start.pull.any():
        working.resume(size // 2, request.start.pull)
        return _Rounds(working, request, WARM_SOFTNESS).candidates()
    return _Rounds(working, request, _first_softness(working.start_afresh(size))).candidates()


def near_margin_of_start(objective: BinaryObjective, request: Request) -> Iterator[Candidate]:
    """From a start that is nearly the optimum, whose rows on the margin tell how many to take."""
    start = cast(Candidate, request.start)
    working = WorkingSet(objective, *_first_plane(objective, request))
    on_margin = rows_inside(start.pull * objective.signs, objective.caps)
    working.resume(ROWS_A_CURVED_ROW * max(on_margin.size, objective.matrix.width) // 2, start.pull)
    return _Rounds(working, request, WARM_SOFTNESS).candidates()


def _first_plane(objective: BinaryObjective, request: Request) -> tuple[Floats, Floats]:
    """The start's θ, or else a sample's, and the sample's evidence for each of its weights."""
    sample = thinned(objective, request.seed)
    start = request.start or next(near_margin(sample, replace(request, tol=SAMPLE_TOL)))
    return start.theta, evidence_in(sample, start.theta)


def _first_softness(typical_distance: float) -> float:
    return min(max(2 * typical_distance, LEAST_SOFTNESS), MOST_SOFTNESS)


class _Rounds:
    def __init__(self, working: WorkingSet, request: Request, softness: float) -> None:
        self.working, self.objective, self.softness = working, working.objective, softness
        self.request, self.tol, self.budget = request, request.tol, request.budget
        self.widenings = 0

    def candidates(self) -> Iterator[Candidate]:
        last_step, has_new_rows = self.budget.steps + MOST_STEPS, True
        while has_new_rows and self.budget.steps < last_step and not self.budget.exhausted:
            has_new_rows = yield from self._solve(last_step - self.budget.steps)
        yield self.working.candidate

    def _solve(self, most_steps: int) -> Generator[Candidate, None, bool]:
        """Work on the present set. Returns whether there is a new one to work on."""
        working, n_rows = self.working, self.objective.matrix.n_rows
        part, start, held = working.problem()
        method = quickest_newton(part, replace(self.request, start=start), self.softness, held)
        last_pass = self.budget.steps
        for guess in method.rounds(most_steps):
            is_solved = guess <= self.tol / 2 and self._drift(part, method) <= self.tol / 4
            work = STEP_COST * (self.budget.steps - last_pass) * part.matrix.n_rows
            if not (is_solved or work >= n_rows or method.has_run_away):
                continue
            last_pass = self.budget.steps
            wrong, excess = working.look(method.theta)
            if method.has_run_away or 2 * wrong.size > part.matrix.n_rows:
                self.softness = _first_softness(working.widen())
                self.widenings += 1
                return self.widenings <= MOST_WIDENINGS
            working.accept(method.candidate)
            harm = float(self.objective.caps[wrong] @ excess) / method.size
            if is_solved and harm <= self.tol / 4:
                yield working.candidate
                continue
            size = ROWS_A_CURVED_ROW * (method.n_curved + wrong.size)
            if harm > max(guess, self.tol / 4) or 2 * size < part.matrix.n_rows:
                # Newton steps are slow to take in rows that are far outside the rounded part.
                needed = min(float(np.median(excess)), MOST_SOFTNESS) if harm > guess else 0
                self.softness = max(method.softness / 2, needed)
                working.narrow(size, wrong)
                return True
        working.accept(method.candidate)
        return False

    def _drift(self, part: BinaryObjective, method: Newton) -> float:
        """The part of the gap that comes from θ not being the one that the pulls make."""
        if self.tol >= SAMPLE_TOL:
            return 0.0
        penalty, (theta, pull, _) = part.penalty, method.candidate
        alpha = np.clip(pull * part.signs, 0, part.caps)
        force = part.matrix.transpose_times(part.pull(alpha)) + method.held.force
        force -= np.clip(force, -penalty.l1_ratio, penalty.l1_ratio)
        off = penalty.penalised(force - penalty.ridge * theta)
        return float(off @ off) / (2 * penalty.ridge * method.size)
