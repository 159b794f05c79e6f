"""The hinge loss on tall data: Newton steps on the rows near the margin.

A row well inside the margin has α = c, and one well outside has α = 0. So a sample gives a first
plane, the rows near its margin are solved with the others held at those values, and a pass over
all the rows finds any that were held wrongly. Those join the working set for the next round.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.runtime.arrays import Floats, Mask
from linsep.solvers.newton.method import Held, Newton
from linsep.solvers.newton.solver import newton
from linsep.solvers.request import Candidate, Request
from linsep.solvers.sample import is_tall, thinned

# With fewer rows than this, a working set saves less than it costs.
ROWS_A_COLUMN = 24
LEAST_ROWS = 4000
# A sample's plane is off by about √(d/n), so about √(n d) rows are on the wrong side of its margin.
WORKING_SET_FACTOR = 6
SAMPLE_TOL = 1e-2
FIRST_SOFTNESS = 0.3
MOST_ROUNDS = 30


def near_margin(objective: BinaryObjective, request: Request) -> Iterator[Candidate]:
    if not is_tall(objective, ROWS_A_COLUMN, LEAST_ROWS):
        yield from newton(objective, request)
        return
    if request.start is None:
        sample = thinned(objective, request.seed)
        theta = next(near_margin(sample, replace(request, tol=SAMPLE_TOL))).theta
    else:
        theta = request.start.theta
    working = WorkingSet(objective, theta, request)
    for _ in range(MOST_ROUNDS):
        if request.budget.exhausted:
            break
        yield from working.solve()
        if working.is_spent:
            break
    yield working.candidate


class WorkingSet:
    def __init__(self, objective: BinaryObjective, theta: Floats, request: Request) -> None:
        self.objective, self.request, self.theta = objective, request, theta
        n_rows, width = objective.matrix.n_rows, objective.matrix.width
        self.shortfall = self._shortfall(theta)
        self.size = int(WORKING_SET_FACTOR * math.sqrt(n_rows * width))
        self.is_spent = False
        self._limit = objective.caps * objective.signs
        self._capped = np.zeros(n_rows, bool)
        self._held_force = np.zeros(width)
        self._choose()

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.theta, self.pull, "newton on a working set")

    def solve(self) -> Iterator[Candidate]:
        """One round. It yields for as long as no row outside the working set objects."""
        objective, tol = self.objective, self.request.tol
        rows = np.flatnonzero(self.working)
        held = self._hold(~self.working & (self.shortfall > 0))
        part = objective.take(rows, objective.caps[rows])
        start = Candidate(self.theta, self.pull[rows], "")
        method = Newton(part, start, self.softness, self.request.budget, held)
        for guess in method.rounds():
            if self._has_run_away(method, held):
                return self._widen()
            if guess > tol / 2:
                continue
            shortfall = self._shortfall(method.theta)
            wrong = np.flatnonzero((self._capped != (shortfall > 0)) & ~self.working)
            if wrong.size > rows.size // 2:
                return self._widen()
            self.theta, self.pull[rows], _ = method.candidate
            self.softness = method.softness
            if objective.caps[wrong] @ np.abs(shortfall[wrong]) > tol / 4 * method._size():
                self.working[wrong] = True
                return
            yield self.candidate
        self.is_spent = True

    def _choose(self) -> None:
        distance = np.abs(self.shortfall)
        if 2 * self.size >= distance.size:
            self.working = np.ones(distance.size, bool)
        else:
            stride = max(self.size // 1000, 1) | 1
            rank = self.size // stride
            self.working = distance <= np.partition(distance[::stride], rank)[rank]
        self.pull = self._limit * (self.shortfall > 0)
        self.softness = FIRST_SOFTNESS

    def _widen(self) -> None:
        self.is_spent = bool(self.working.all())
        self.size *= 3
        self._choose()

    def _hold(self, capped: Mask) -> Held:
        change = self._limit * (capped.view(np.int8) - self._capped.view(np.int8))
        self._held_force += self.objective.matrix.transpose_times(change)
        self._capped = capped
        return Held(self._held_force, float(self.objective.caps @ capped))

    def _has_run_away(self, method: Newton, held: Held) -> bool:
        """The held rows count as a linear loss. If that is far below 0, they were held wrongly."""
        return held.mass - self._held_force @ method.theta < -1e-9 * held.mass

    def _shortfall(self, theta: Floats) -> Floats:
        """1 - y f."""
        shortfall = self.objective.matrix.times(theta)
        shortfall *= self.objective.signs
        return np.subtract(1, shortfall, out=shortfall)
