"""The method of multipliers, or augmented Lagrangian method, with semismooth Newton steps.

A corner has no curvature, so Newton's method cannot take it. Each corner of the loss and of the
penalty is therefore replaced by its Moreau envelope about a multiplier. A round minimises that
smooth function, and then moves the multipliers to its derivatives. The minimisers reach the true
optimum even if the smoothing stays as it is, and sooner as it narrows.

This file has the rules of the rounds, and the line search. `newton` follows them with arrays, for
any objective. `active_set` follows them in one kernel, for the two-class hinges.

Sources: Hestenes (1969), "Multiplier and gradient methods". The envelope is from Moreau (1965),
"Proximité et dualité dans un espace hilbertien". For semismooth Newton steps within the rounds, see
Li, Sun and Toh (2018), "A highly efficient semismooth Newton augmented Lagrangian method for
solving Lasso problems". They apply the method to the dual problem, and we to the primal.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from linsep.certificates.objective import Objective
from linsep.runtime.arrays import Array, Floats
from linsep.runtime.kernels import inner_kernel
from linsep.solvers.request import EXACT_GAP, Candidate, Request

# A minimisation ends when what is left of it is this share of the multipliers' move.
INNER_ACCURACY = 0.05
MOST_INNER_STEPS = 40
MOST_STEPS = 600
# Below this, in scores, rounding decides which rows are on the margin.
LEAST_SMOOTHING = 1e-9
# A first smoothing is at least c‖z‖² over this, so that the ridge still steadies the first steps.
FIRST_STIFFNESS = 100.0
# Around a start, a corner is first rounded off over this share of its reach.
SMOOTHING_SHARE = 0.6
# A weight's corner has this share of the curvature of its column, if every row were at the margin.
# An L1 term's is slight, since all weights start at it and must be able to leave. A bound's is not.
L1_CURVATURE, BOUND_CURVATURE = 1e-3, 3.0
# After a round of at most so many steps, the smoothing is narrowed by this factor.
NARROWINGS = (1, 16.0), (4, 4.0), (10, 2.0)
# Rounds without progress after which the method has done what it can. While the guess at the gap
# is as large as FAR, the objective can be falling fast although the guess is not.
PATIENCE, FAR = 6, 1e-3

# The error in θ is about the square root of the gap, so a round follows even an exact one.
EXTRA_ROUNDS = 1

MOST_PROBES = 60
# A point will do once its slope is this share of the slope at the start.
FLAT_ENOUGH = 0.1
# With no far side known yet, or none near, the length changes by this factor.
LEAP = 8
# The length to probe, between one that is too short and one that is too long.
Bracket = tuple[float, float, float]
FIRST_BRACKET = 0.0, 1.0, math.inf


class Corners(NamedTuple):
    """The envelope of the L1 term and the bounds, at the weights in `columns`.

    With q = θ + centre/σ, its derivative is σ (q - prox(q)), where the prox has the step 1/σ.
    """

    columns: np.ndarray
    centre: Floats
    sigma: Floats
    costs: Floats  # About how fast the loss rises as the weight is moved.
    l1: Floats
    lower: Floats
    upper: Floats


NO_CORNERS = Corners(np.zeros(0, np.intp), np.zeros((1, 0)), *np.zeros((5, 0)))


class MethodOfMultipliers(ABC):
    theta: Floats

    def __init__(self, objective: Objective, request: Request, start: Candidate) -> None:
        smoothing = SMOOTHING_SHARE * start.reach
        smoothing = max(smoothing, LEAST_SMOOTHING) if smoothing < 1 else cold_smoothing(objective)
        self.objective, self.budget, self.aim = objective, request.budget, request.aim
        self.theta, self.smoothing = start.theta.copy(), smoothing
        self.corners = self._first_corners(start)

    @property
    def candidate(self) -> Candidate:
        theta = self.theta.copy()
        if self.corners.columns.size:
            theta[:, self.corners.columns] = self._at_corners(theta)[0]
        return Candidate(theta, self.dual, "newton")

    @property
    def _width(self) -> float:
        """A row with curvature has about c divided by this."""
        return self.smoothing + self.objective.loss.dual_curvature

    def candidates(self, most_steps: int = MOST_STEPS) -> Iterator[Candidate]:
        """One when the guess at the gap reaches the aim, and then one for each later round."""
        early = EXTRA_ROUNDS if self.aim <= EXACT_GAP else 0
        for _ in islice(self.rounds(most_steps), early, None):
            yield self.candidate
        yield self.candidate

    @abstractmethod
    def rounds(self, most_steps: int = MOST_STEPS) -> Iterator[float]:
        """Minimise, and move the multipliers. Yields each guess at the gap that meets the aim."""

    @property
    @abstractmethod
    def dual(self) -> Array: ...

    def _at_corners(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """The proximal point, and the envelope's first and second derivatives."""
        columns, centre, sigma, _, l1, lower, upper = self.corners
        q = theta[:, columns] + centre / sigma
        shrinkage = np.minimum(np.maximum(q, -l1 / sigma), l1 / sigma)
        point = np.minimum(np.maximum(q - shrinkage, lower), upper)
        is_held = (point != q - shrinkage) | (np.abs(q) < l1 / sigma)
        return point, sigma * np.where(is_held, q - point, shrinkage), sigma * is_held

    def _first_corners(self, start: Candidate) -> Corners:
        matrix, penalty = self.objective.matrix, self.objective.penalty
        if penalty.is_smooth:
            return NO_CORNERS
        columns = np.flatnonzero(penalty.has_corner)
        squares = np.where(matrix.mean_squares > 0, matrix.mean_squares, 1)[columns]
        cost = mean_cost(self.objective)
        costs = cost * np.sqrt(squares * min(matrix.n_rows, matrix.width))
        sigma = cost * matrix.n_rows / min(self._width, 1 + self.smoothing) * squares
        sigma *= L1_CURVATURE if penalty.has_l1 else BOUND_CURVATURE
        v = penalty.subgradient(start.theta, matrix.transpose_times(start.dual))
        centre = np.ascontiguousarray((v - penalty.ridge * start.theta)[:, columns])
        limits = (array[columns] for array in (penalty.l1, penalty.lower, penalty.upper))
        return Corners(columns, centre, sigma, costs, *limits)


def mean_cost(objective: Objective) -> float:
    return objective.loss.mean_cost


@inner_kernel
def narrowing(steps: int, smoothing: float) -> float:
    """The easier a round was, the more the next may ask."""
    for most, factor in NARROWINGS:
        if steps <= most and smoothing > LEAST_SMOOTHING:
            return factor
    return 1.0


@inner_kernel
def progressed(guess: float, best: float, idle: int) -> tuple[float, int]:
    """The best guess at the gap, and the number of rounds since it last fell."""
    return (guess, 0) if guess < 0.9 * best or guess > FAR else (best, idle + 1)


def cold_smoothing(objective: Objective) -> float:
    stiffness = mean_cost(objective) * objective.matrix.median_square * objective.matrix.width
    return max(0.1 if objective.loss.is_smooth else 1.0, stiffness / FIRST_STIFFNESS)


def line_search(probe: Callable[[float], tuple[float, float]], descent: float) -> float:
    """Where a convex function stops falling along a line, by Newton's method inside a bracket.

    `probe(t)` gives the slope and the curvature, and remembers its point. The slope at 0 is
    -`descent`. Returns the last slope.
    """
    bracket = FIRST_BRACKET
    for _ in range(MOST_PROBES):
        slope, curve = probe(bracket[1])
        is_done, bracket = narrowed(bracket, slope, curve, descent)
        if is_done:
            break
    return slope


@inner_kernel
def narrowed(bracket: Bracket, slope: float, curve: float, descent: float) -> tuple[bool, Bracket]:
    """Whether the length just probed will do, and the next bracket."""
    low, t, high = bracket
    # Past the minimum a slope can be small although the function has long been rising.
    if -FLAT_ENOUGH * descent <= slope <= FLAT_ENOUGH * min(descent, 2 * t * curve):
        return True, bracket
    low, high = (t, high) if slope < 0 else (low, t)
    t = t - slope / curve if curve > 0 else math.nan
    if not low < t < min(high, LEAP * low if low else high):
        t = min(low * LEAP, (low + high) / 2) if low else high / LEAP
    return high - low <= 1e-9 * low, (low, t, high)
