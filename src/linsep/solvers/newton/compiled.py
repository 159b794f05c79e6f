"""Newton's step for the plain hinge on narrow sparse rows, as one kernel.

There a step's arithmetic costs less than the few dozen NumPy calls that the general method makes
for it. Those calls also hold the GIL, which keeps folds and classes from running side by side.
"""

import math
from functools import cached_property
from typing import Any, cast

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.losses import HINGE
from linsep.matrix.sparse import Arrays, SparseMatrix, add_half_gram, add_rows, write_scores
from linsep.runtime.arrays import Floats
from linsep.runtime.kernels import fast_kernel, kernel
from linsep.solvers.newton.line_search import FIRST_BRACKET, MOST_PROBES, narrowed
from linsep.solvers.newton.method import LEAST_CURVATURE, Newton, Progress
from linsep.solvers.newton.terms import Ramp
from linsep.solvers.request import Objective
from linsep.solvers.systems.cholesky import CLEAR_PIVOT, DAMPINGS

# Past either of these, LAPACK's factor and the threaded products gain more than the calls cost.
WIDEST = 200
MOST_STORED = 1 << 20
# Typed, since for a literal 0 Numba would compile each product a second time.
FIRST_ROW: Any = np.int64(0)


def method_for(objective: Objective) -> type[Newton]:
    matrix = objective.matrix
    is_narrow = matrix.width <= WIDEST and matrix.n_stored <= MOST_STORED
    is_plain = objective.loss is HINGE and not objective.penalty.l1_ratio
    suits = isinstance(objective, BinaryObjective) and isinstance(matrix, SparseMatrix)
    return CompiledNewton if is_narrow and is_plain and suits else Newton


class CompiledNewton(Newton):
    """Once rounding blurs a factor, the general method takes over, since it can refine one."""

    _is_blurred = False

    @cached_property
    def _gram(self) -> tuple[Floats, Floats, Floats]:
        """Half of ZᵀDZ, the D that it was made with, and the largest that its diagonal has been."""
        n_rows, width = self.scores.size, self.theta.size
        return np.zeros((width, width)), np.zeros(n_rows), np.zeros(width)

    def _step(self) -> Progress:
        if not self._is_blurred:
            matrix, ramp = cast(SparseMatrix, self.objective.matrix), cast(Ramp, self._loss)
            theta, pull = self.theta.copy(), np.empty(self.scores.size)
            progress = _step(
                (matrix.arrays, matrix.constant),
                (ramp.anchor, ramp.stiffness, ramp.low, ramp.high, ramp.centre),
                (self.scores, *self._rows, pull),
                (theta, self._force, self._ridge, self.held.force + np.zeros(theta.size)),
                self._gram,
            )
            self._is_blurred = math.isnan(progress[0])
            if not self._is_blurred:
                self.theta, self.pull, self._columns = theta, pull, self._penalty_at(theta)
                return Progress(*progress)
        return super()._step()


# Solve (diag(ridge) + ZᵀDZ) δ = force - ridge·θ, search along δ, and move everything there.
# The last of `rows` becomes the dual point u - DZδ. A decrement of NaN says that nothing moved.
@kernel
def _step(
    matrix: tuple[Arrays, float],
    ramp: tuple[Floats, ...],
    rows: tuple[Floats, ...],
    columns: tuple[Floats, ...],
    gram: tuple[Floats, Floats, Floats],
) -> tuple[float, float, float]:
    arrays, constant = matrix
    scores, curvature = rows[0], rows[2]
    theta, force, ridge, held = columns
    direction, move = np.empty(theta.size), np.empty(scores.size)
    for j in range(theta.size):
        direction[j] = force[j] - ridge[j] * theta[j]
    most = _update_gram(arrays, constant, curvature, gram, move)
    # A free intercept has no curvature of its own, so it is lent a little.
    decrement = _solve(gram, ridge, LEAST_CURVATURE * most if most else ramp[1][0], direction)
    if not 0 < decrement < math.inf:
        return math.nan, 0.0, 0.0
    write_scores(arrays, FIRST_ROW, scores.size, direction, constant * direction[-1], move)
    first_slope = own_curve = 0.0
    for j in range(theta.size):
        first_slope += (ridge[j] * theta[j] - held[j]) * direction[j]
        own_curve += ridge[j] * direction[j] * direction[j]
    bracket, t, slope = FIRST_BRACKET, 1.0, 0.0
    for _ in range(MOST_PROBES):
        t = bracket[1]
        slope, curve = _probe(ramp, scores, move, t)
        slope += first_slope + t * own_curve
        is_done, bracket = narrowed(bracket, slope, curve + own_curve, decrement)
        if is_done:
            break
    for j in range(theta.size):
        theta[j] += t * direction[j]
    travel = _advance(ramp, rows, move, t)
    add_rows(arrays, FIRST_ROW, scores.size, constant, move, force)
    return decrement, min(abs(slope), decrement) if t == 1 else decrement, travel


# Add the rows whose curvature changed, or start afresh if most did. Returns the largest curvature.
@kernel
def _update_gram(
    arrays: Arrays, constant: float, curvature: Floats, gram: tuple[Floats, ...], change: Floats
) -> float:
    half, used, peak = gram
    n_changed, n_curved, most = 0, 0, 0.0
    for i in range(used.size):
        change[i], used[i] = curvature[i] - used[i], curvature[i]
        n_changed += change[i] != 0
        n_curved += curvature[i] != 0
        most = max(most, curvature[i])
    afresh = 2 * n_changed > n_curved
    if afresh:
        half.fill(0.0)
        peak.fill(0.0)
    add_half_gram(arrays, FIRST_ROW, used.size, constant, used if afresh else change, half)
    for j in range(peak.size):
        peak[j] = max(peak[j], 2 * half[j, j])
    return most


# With LLᵀ the Hessian, x becomes L⁻ᵀL⁻¹x. Returns ‖L⁻¹x‖², or NaN if a pivot is blurred.
@fast_kernel
def _solve(gram: tuple[Floats, ...], ridge: Floats, lent: float, x: Floats) -> float:
    half, _, peak = gram
    factor, inverse, decrement = np.empty(half.shape), np.empty(x.size), 0.0
    for i in range(x.size):
        for j in range(i):
            entry = half[i, j] + half[j, i]
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            factor[i, j] = entry * inverse[j]
        damping = DAMPINGS[0] * peak[i]
        pivot, rest = 2 * half[i, i] + (ridge[i] if ridge[i] else lent) + damping, x[i]
        for k in range(i):
            pivot -= factor[i, k] * factor[i, k]
            rest -= factor[i, k] * x[k]
        if not pivot > CLEAR_PIVOT * damping:
            return math.nan
        inverse[i] = 1 / math.sqrt(pivot)
        x[i] = rest * inverse[i]
        decrement += x[i] * x[i]
    for i in range(x.size - 1, -1, -1):
        x[i] = solved = x[i] * inverse[i]
        for k in range(i):
            x[k] -= factor[i, k] * solved
    return decrement


# At f = scores + t·move the pull is u = clip(anchor - σ f, low, high). The loss then has the slope
# -Σ u·move, and the curvature Σ σ·move² over the rows that were not clipped.
@fast_kernel
def _probe(ramp: tuple[Floats, ...], scores: Floats, move: Floats, t: float) -> tuple[float, float]:
    anchor, stiffness, low, high, _ = ramp
    slope = curve = 0.0
    for i in range(scores.size):
        free = anchor[i] - stiffness[i] * (scores[i] + t * move[i])
        pull = min(max(free, low[i]), high[i])
        slope -= pull * move[i]
        curve += stiffness[i] * (pull == free) * move[i] * move[i]
    return slope, curve


# The rows go to that f, and `move` becomes the change in u. Returns Σ (u - centre)² / σ.
@kernel
def _advance(ramp: tuple[Floats, ...], rows: tuple[Floats, ...], move: Floats, t: float) -> float:
    anchor, stiffness, low, high, centre = ramp
    scores, pulls, curvature, corrected = rows
    travel = 0.0
    for i in range(scores.size):
        corrected[i] = pulls[i] - curvature[i] * move[i]
        scores[i] += t * move[i]
        free = anchor[i] - stiffness[i] * scores[i]
        pull = min(max(free, low[i]), high[i])
        move[i], pulls[i], curvature[i] = pull - pulls[i], pull, stiffness[i] * (pull == free)
        if pull != centre[i]:
            travel += (pull - centre[i]) ** 2 / stiffness[i]
    return travel
