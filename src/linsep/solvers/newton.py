"""The steps of the method of multipliers, in array operations: for any loss, penalty and storage.

They are semismooth Newton steps: see `multipliers` for the sources.

The dual point offered is the one before the last step plus that step's linear correction. Its Zᵀu
matches the new θ exactly, which on unscaled columns is worth many steps.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from linsep.certificates.objective import Objective
from linsep.data.matrix import CALL
from linsep.runtime.arrays import EPSILON, Array, Floats, inner
from linsep.runtime.budget import OutOfTime
from linsep.solvers.multipliers import (
    INNER_ACCURACY,
    MOST_INNER_STEPS,
    MOST_STEPS,
    PATIENCE,
    MethodOfMultipliers,
    line_search,
    mean_cost,
    narrowing,
    progressed,
)
from linsep.solvers.request import Candidate, Request, likely_objective
from linsep.solvers.systems import System, step_work

# An unknown with no curvature of its own gets this share of one row's, to keep the system definite.
LEAST_CURVATURE = 1e-10
# What a step in array operations costs for each score, and in Python.
ARRAY_SCORE, ARRAY_STEP = 200, 120 * CALL


def array_step_work(objective: Objective, solving: float) -> float:
    """That of a whole step, whose system takes this much."""
    matrix, k = objective.matrix, objective.loss.n_planes
    return solving + 4 * matrix.product_work(k) + ARRAY_SCORE * k * matrix.n_rows + ARRAY_STEP


class Newton(MethodOfMultipliers):
    """It stops after `most_work`, of which a factor's is not counted."""

    def __init__(
        self,
        objective: Objective,
        request: Request,
        start: Candidate,
        system: type[System] | None = None,
        most_work: float = math.inf,
    ) -> None:
        super().__init__(objective, request, start)
        loss = self._loss = objective.loss
        self._dual = self._centre = loss.dual(loss.multipliers(start.dual))
        self._system, self._work_left = system or step_work(objective)[1], most_work
        self._scores = objective.scores(self.theta)
        self._cost = mean_cost(objective)
        self._evaluate()

    @property
    def dual(self) -> Array:
        return self._dual

    def rounds(self, most_steps: int = MOST_STEPS) -> Iterator[float]:
        best, idle = math.inf, 0
        with suppress(OutOfTime):
            while most_steps > 0 and self._work_left > 0:
                steps, gap, size = self._minimise()
                most_steps -= max(steps, 1)
                guess = (gap + self._corners_gap()) / size
                if not math.isfinite(guess):
                    return
                self.budget.report_gap(guess)
                if guess <= self.aim:
                    yield guess
                best, idle = progressed(guess, best, idle)
                if idle == PATIENCE or self.budget.exhausted:
                    return
                self._move_multipliers(narrowing(steps, self.smoothing))

    def _corners_gap(self) -> float:
        """A candidate's weights are the proximal point's. This is what moving there may cost."""
        if not self.corners.columns.size:
            return 0.0
        point, slope, _ = self._at_corners(self.theta)
        distance = np.abs(self.theta[:, self.corners.columns] - point)
        return float((distance * (np.abs(slope) + self.corners.l1 + self.corners.costs)).sum())

    def _minimise(self) -> tuple[int, float, float]:
        """Returns the steps, the gap and the objective. Without corners, a round is one step."""
        has_corners = self._loss.is_piecewise_quadratic or self.corners.columns.size
        steps, left, size = 0, math.inf, self._size()
        while steps < MOST_INNER_STEPS and self.budget.spend():
            steps += 1
            decrement, left = self._step()
            is_settled = left <= 1e-6 * decrement or decrement <= EPSILON * size
            if not has_corners or is_settled or not decrement > INNER_ACCURACY * self._travel():
                break
        return steps, self._loss.gap(self._scores, self._rows.dual) + left, self._size()

    def _step(self) -> tuple[float, float]:
        """Returns the Newton decrement, and a guess at the next one."""
        theta, scores, before = self.theta, self._scores, self._rows
        descent = self._v - self._slope
        system = self._system(self.objective, before.curvature, self._diagonal(), self.budget)
        direction, move, correction = system.solve(descent)
        self._work_left -= array_step_work(self.objective, system.work)
        decrement = float(np.vdot(descent, direction))
        if not 0 < decrement < math.inf:
            self._dual = before.dual
            return 0.0, 0.0 if decrement <= 0 else math.nan
        lengths = []

        def probe(t: float) -> tuple[float, float]:
            lengths.append(t)
            self.theta, self._scores = theta + t * direction, scores + t * move
            self._differentiate()
            slope = np.vdot(self._slope, direction) - inner(self._rows.dual, move)
            curve = inner(self._loss.hessian_times(self._rows.curvature, move), move)
            return float(slope), float(curve + np.vdot(self._curve * direction, direction))

        slope = line_search(probe, decrement)
        self._v += self.objective.matrix.transpose_times(self._rows.dual - before.dual)
        self._dual = before.dual + correction
        return decrement, min(abs(slope), decrement) if len(lengths) == 1 else decrement

    def _move_multipliers(self, factor: float) -> None:
        self.smoothing /= factor
        if self.corners.columns.size:
            self.corners.centre[:] = self._at_corners(self.theta)[1]
            self.corners.sigma[:] *= factor
        self._centre = self._rows.dual
        self._evaluate()

    def _evaluate(self) -> None:
        self._differentiate()
        self._v = self.objective.matrix.transpose_times(self._rows.dual)

    def _differentiate(self) -> None:
        """The loss at the scores, and the penalty at θ."""
        self._rows = self._loss.derivatives(self._scores, self._centre, self.smoothing)
        ridge = self.objective.penalty.ridge
        self._slope, self._curve = ridge * self.theta, np.tile(ridge, (len(self.theta), 1))
        if (columns := self.corners.columns).size:
            _, slope, curve = self._at_corners(self.theta)
            self._slope[:, columns] += slope
            self._curve[:, columns] += curve

    def _diagonal(self) -> Floats:
        xp, penalty = self._loss.xp, self.objective.penalty
        has_curvature = self._loss.curved_rows(self._rows.curvature).shape[0]
        most = float(xp.max(self._rows.curvature))
        lent = LEAST_CURVATURE * most if has_curvature else self._cost / self._width
        if penalty.is_strongly_convex:
            self._curve[:, -1] += lent * (penalty.ridge[-1] == 0)
            return self._curve
        squares = self.objective.matrix.mean_squares
        return self._curve + lent * np.where(squares > 0, squares, 1) * (penalty.ridge == 0)

    def _travel(self) -> float:
        """How far the multipliers would now move, squared, in the units of the objective."""
        travel = 0.0
        if self._loss.is_piecewise_quadratic:
            change = self._rows.dual - self._centre
            travel = self.smoothing * inner(change, change / self._loss.costs)
        if self.corners.columns.size:
            change = self._at_corners(self.theta)[1] - self.corners.centre
            travel += inner(change, change / self.corners.sigma)
        return travel

    def _size(self) -> float:
        total = float(self._loss.xp.sum(self._loss.xp.abs(self._rows.dual)))
        return likely_objective(self.objective, total / (2 if self._loss.is_joint else 1))
