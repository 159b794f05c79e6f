"""Proximal Newton steps in one kernel, for a smooth two-class loss on few columns.

The steps are those of `proximal_newton`, with two savings. The Hessian is kept from step to step,
and from one C to the next, until a new one would repay its work. And each C starts on the line
through the solutions at the two before it.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from linsep.certificates.objective import Objective
from linsep.data.matrix import Matrix
from linsep.data.row_kernels import BLOCK_ROWS, Rows, add_each, add_squares, dot_each
from linsep.data.sparse import SparseMatrix
from linsep.data.view import MOST_COPIED
from linsep.runtime.arrays import UNDERFLOW, Floats, Ints
from linsep.runtime.kernels import fast_kernel, inner_kernel
from linsep.solvers.hessians import factor_work
from linsep.solvers.proximal_newton import (
    MOST_HALVINGS,
    MOST_WORK,
    NAME,
    NEAR_ROUNDING,
    Weights,
    minimise_quadratic,
)
from linsep.solvers.quasi_newton import at_the_class_shares
from linsep.solvers.request import QUOTA, Candidate, Request

# A point that takes more steps than this is left to the general solvers.
MOST_STEPS = 60
# The kernel's guess at the gap is rough, so it goes on to this share of `tol`.
AIM = 0.5
# The objective may seem to rise by this share through rounding alone.
NOISE = 1e-13
# Each step's model is solved to this accuracy.
ACCURACY = 0.01
# Below these odds a series gives log(1 + odds). Together they are twice as quick as log1p.
LEAST_ODDS = 1e-3
# The work of one row's exponential and logarithm.
TRANSCENDENTAL = 100.0


def can_solve(objective: Objective) -> bool:
    loss = objective.loss
    return loss.is_smooth and not loss.is_joint and loss.xp is np and objective.penalty.has_l1


def suits(matrix: Matrix, width: int) -> bool:
    """For so many of its columns. A step must be short, since a kernel cannot be interrupted."""
    if 4 * factor_work(width) > QUOTA:
        return False
    if isinstance(matrix, SparseMatrix):
        return matrix.n_rows * matrix.gram_work <= 4 * QUOTA
    return 8 * matrix.n_rows * width <= MOST_COPIED


def kept_hessian(objective: Objective, request: Request) -> Generator[Candidate, None, Candidate]:
    """At the objective's own C, on a compact matrix. Returns its point if that is not enough."""
    start = (request.start or at_the_class_shares(objective)).theta
    theta, dual, steps, gap = along(objective, np.ones(3), np.repeat(start, 2, axis=0), request)
    request.budget.spend(int(steps[0]))
    found = Candidate(theta, dual, "newton" if objective.penalty.is_smooth else NAME)
    if gap <= (NEAR_ROUNDING if request.exact else request.tol):
        yield found
    return found


class _Data(NamedTuple):
    rows: Rows
    constant: float
    targets: Floats
    costs: Floats
    offsets: Floats
    is_logistic: bool


class _Scratch(NamedTuple):
    descent: Floats  # Minus the loss's gradient, which is v.
    curvature: Floats
    every_row: Ints
    block: Floats
    hessian: Floats
    factor: Floats
    free: Ints
    step: Floats


def along(
    objective: Objective, Cs: Floats, recent: Floats, request: Request
) -> tuple[Floats, Floats, Ints, float]:
    """θ, u and the steps taken, with the costs times each of `Cs`, and about the last one's gap.

    The first two of `Cs` are those of the `recent` points. It stops early if the rest take long.
    """
    matrix, loss, penalty = objective.matrix, objective.loss, objective.penalty
    n_rows, width = matrix.n_rows, matrix.width
    offsets = np.zeros(n_rows) if objective.offsets is None else objective.offsets[0]
    targets, costs, offsets = np.array([loss.targets[0], loss.costs[0], offsets])
    is_logistic = not loss.is_piecewise_quadratic
    data = _Data(matrix.rows, matrix.constant, targets, costs, offsets, is_logistic)
    scratch = _Scratch(
        np.empty(width),
        np.empty(n_rows),
        np.arange(n_rows),
        np.empty((min(BLOCK_ROWS, n_rows), width)),
        np.empty((width, width)),
        np.empty((width, width)),
        np.empty(width, np.intp),
        np.empty(width),
    )
    weights = Weights(np.empty(width), penalty.ridge, penalty.l1, penalty.lower, penalty.upper)
    thetas, duals = np.empty((Cs.size, width)), np.empty((Cs.size, n_rows))
    thetas[:2], steps = recent, np.zeros(Cs.size, np.intp)
    step_work = 2 * matrix.product_work() + TRANSCENDENTAL * n_rows + 8 * width**2
    most_steps = float(min(MOST_STEPS, request.budget.max_steps - request.budget.steps))
    limits = AIM * request.aim, n_rows * matrix.gram_work, step_work, most_steps
    count, gap = newton_along(data, weights, np.log(Cs), Cs, limits, scratch, thetas, duals, steps)
    return thetas[2:count], duals[2:count], steps[2:count], gap


# Fills `thetas` from its third row on, and returns how far it got and the gap there. `forming` is
# the work of a Hessian.
@fast_kernel
def newton_along(
    data: _Data,
    weights: Weights,
    places: Floats,
    Cs: Floats,
    limits: tuple[float, float, float, float],
    scratch: _Scratch,
    thetas: Floats,
    duals: Floats,
    steps: Ints,
) -> tuple[int, float]:
    aim, forming, step_work, most_steps = limits
    target, hessian, formed_at = weights.theta, scratch.hessian, 0.0
    gap, spent = math.inf, 0.0
    for point in range(2, Cs.size):
        theta, ahead = thetas[point], places[point] - places[point - 1]
        behind = places[point - 1] - places[point - 2]
        reach = min(ahead / behind, 2.0) if behind > 0 else 0.0
        for k in range(theta.size):
            last = thetas[point - 1, k]
            guess = last + reach * (last - thetas[point - 2, k])
            guess = guess if guess * last > 0 or weights.l1[k] == 0 else 0.0
            theta[k] = target[k] = min(max(guess, weights.lower[k]), weights.upper[k])
        best, gap, halvings, is_fresh = math.inf, math.inf, 0, False
        while halvings < MOST_HALVINGS and spent < MOST_WORK:
            value, total = _evaluate(data, weights, Cs[point], duals[point], scratch)
            spent += step_work
            if not value <= best * (1 + NOISE):
                halvings += 1
                for k in range(theta.size):
                    target[k] = (target[k] + theta[k]) / 2
                continue
            for k in range(theta.size):
                theta[k] = target[k]
            before, gap = gap, _gap_about(weights, scratch.descent, value, hessian, formed_at > 0)
            is_flat = is_fresh and value >= best * (1 - NOISE)  # Even Newton's step gained nothing.
            is_stalled = gap > before / 2 and (gap < NEAR_ROUNDING or is_flat)
            if (gap <= aim and formed_at) or is_stalled or steps[point] >= most_steps:
                break
            # At its present rate, would the old Hessian take more steps than a new one costs?
            is_slow = math.log(gap / aim) > (forming / step_work + 2) * math.log(before / gap)
            is_fresh = halvings > 0 or is_slow or not formed_at
            if is_fresh:
                _form_hessian(data, scratch)
                spent += forming
            else:  # Most of its change is that of the rows' total curvature.
                for k in range(theta.size):
                    for m in range(theta.size):
                        hessian[k, m] *= total / formed_at
            best, formed_at, halvings = value, total, 0
            steps[point] += 1
            factor, free, step = scratch.factor, scratch.free, scratch.step
            spent += minimise_quadratic(
                hessian, scratch.descent, weights, ACCURACY, factor, free, step
            )
        if spent > QUOTA:
            return point + 1, gap
    return Cs.size, gap


# At weights.theta: u, the curvatures and v. Returns the objective and the total curvature.
@inner_kernel
def _evaluate(
    data: _Data, weights: Weights, C: float, dual: Floats, scratch: _Scratch
) -> tuple[float, float]:
    theta, descent, value, total, mass = weights.theta, scratch.descent, 0.0, UNDERFLOW, 0.0
    for k in range(theta.size):
        value += abs(theta[k]) * (weights.ridge[k] / 2 * abs(theta[k]) + weights.l1[k])
        descent[k] = 0.0
    curvatures, b = scratch.curvature, data.constant * theta[-1]
    dot_each(data.rows, scratch.every_row, theta, dual)
    for i in range(dual.size):
        margin, cost = data.targets[i] * (dual[i] + b + data.offsets[i]), C * data.costs[i]
        if data.is_logistic:
            odds = math.exp(-abs(margin))
            likelier = 1 / (1 + odds)
            tail = (
                math.log(1 + odds)
                if odds > LEAST_ODDS
                else odds * (1 - odds * (0.5 - odds * (1 / 3 - odds / 4)))
            )
            loss = tail + max(-margin, 0.0)
            share, curvature = likelier * (odds if margin > 0 else 1.0), odds * likelier * likelier
        else:
            shortfall = max(1 - margin, 0.0)
            loss, share, curvature = shortfall * shortfall, 2 * shortfall, 2.0 * (margin < 1)
        dual[i], curvatures[i] = cost * share * data.targets[i], cost * curvature
        value, total, mass = value + cost * loss, total + curvatures[i], mass + dual[i]
    add_each(data.rows, scratch.every_row, dual, descent)
    descent[-1] = data.constant * mass
    return value, total


@inner_kernel
def _form_hessian(data: _Data, scratch: _Scratch) -> None:
    hessian = scratch.hessian
    for k in range(len(hessian)):
        for m in range(k + 1):
            hessian[k, m] = 0.0
    add_squares(
        data.rows, scratch.every_row, scratch.curvature, data.constant, scratch.block, hessian
    )
    for k in range(len(hessian)):
        for m in range(k):
            hessian[m, k] = hessian[k, m]


# The relative gap that `Objective.bounds` is likely to find. Balancing α moves v along the
# intercept's row of the Hessian. Then, where there is no ridge, α must shrink until v is within l1.
@inner_kernel
def _gap_about(
    weights: Weights, v: Floats, value: float, hessian: Floats, is_formed: bool
) -> float:
    theta, ridge, l1, lower, upper = weights
    is_balanced = is_formed and ridge[-1] + l1[-1] == 0
    shift = v[-1] / (hessian[-1, -1] + UNDERFLOW) if is_balanced else 0.0
    gap, excess = abs(shift * v[-1]), 0.0
    for k in range(theta.size):
        slope = v[k] - ridge[k] * theta[k] - (shift * hessian[-1, k] if is_balanced else 0.0)
        low = -math.inf if theta[k] == lower[k] else l1[k] if theta[k] > 0 else -l1[k]
        high = math.inf if theta[k] == upper[k] else -l1[k] if theta[k] < 0 else l1[k]
        violation = max(low - slope, slope - high, 0.0)
        if ridge[k]:
            gap += violation * violation / (2 * ridge[k])
        elif l1[k]:
            excess = max(excess, violation / l1[k])
            gap += violation * abs(theta[k])
        elif is_formed:
            gap += 4 * violation * math.sqrt(value / (hessian[k, k] + UNDERFLOW))
    return gap / value + excess + UNDERFLOW
