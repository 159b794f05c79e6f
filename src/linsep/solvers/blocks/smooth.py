"""A smooth loss on blocks. No row is gathered.

Reading a block costs more than its Hessian does, so every pass forms that, and the steps of
`quasi_newton` are Newton's own. The dual point is u before the last step plus that step's linear
correction, whose Zᵀu matches the new θ.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from linsep.certificates.objective import Objective
from linsep.data.blocks.block_set import Block, Pass, Steps
from linsep.runtime.arrays import EPSILON, Floats, Ints
from linsep.runtime.budget import UNLIMITED
from linsep.solvers.blocks.job import BlockProblem, Job
from linsep.solvers.hessians import factored
from linsep.solvers.quasi_newton import QuasiNewton, penalty_diagonal

SOLVER = "newton on blocks"
MOST_PASSES = 200
# Proofs that may fail to halve the gap before rounding is taken to be the cause.
PATIENCE = 4


class _Quadratic(NamedTuple):
    """Of the loss at some θ: its value, Zᵀu, and its Hessian."""

    value: Floats
    v: Floats
    gram: Floats


def solve_smooth(job: Job, theta: Floats) -> Steps[bool]:
    """Returns whether it ran out of passes."""
    budget, tol = job.request.budget, max(job.request.tol, EPSILON)
    method, diagonal = QuasiNewton(job.sample.penalty, theta[None], 1), penalty_diagonal(job.sample)
    idle, gap = 0, 1.0  # The proofs since the gap was last halved, and what it was then.
    for passes in range(MOST_PASSES):
        model = yield Pass(partial(_quadratic, job.problem, method.trial))
        if is_accepted := method.observe(model.value, model.v).all() or not passes:
            method.renew(factored(model.gram, diagonal, UNLIMITED).times, is_exact=True)
        method.propose()
        share = float(method.decrement[0] / method.value[0])
        budget.report_gap(share)
        is_last = not (budget.spend() and 0 < share < math.inf) or np.array_equal(
            method.trial, method.theta
        )
        # The squared hinge clips the α of rows that the step takes past the margin. That unbalances
        # about the same share of u as the step gains of the objective, and D pays for it squared.
        is_clipped = job.sample.loss.is_piecewise_quadratic and share**2 * model.gram.trace() > tol
        if is_last or (is_accepted and share <= tol and not is_clipped):
            if (yield from _judge(job, method)) or is_last:
                return False
            idle, gap = (0, job.best.gap) if job.best.gap < gap / 2 else (idle + 1, gap)
            if idle >= PATIENCE and share <= max(tol**2, EPSILON):
                return False
    yield from _judge(job, method)
    return True


def _judge(job: Job, method: QuasiNewton) -> Steps[bool]:
    theta, step = method.theta, np.nan_to_num(method.trial - method.theta, posinf=0, neginf=0)
    return job.judge((theta + step)[0], lambda _: partial(_corrected, theta, step), SOLVER)


def _quadratic(problem: BlockProblem, theta: Floats, block: Block) -> _Quadratic | None:
    if (own := problem.on(block)) is None:
        return None
    matrix, loss = own[0].matrix, own[0].loss
    value, dual = loss.value_and_dual(matrix.times(theta))
    return _Quadratic(value, matrix.transpose_times(dual), matrix.gram(loss.curvature(dual)[0]))


def _corrected(theta: Floats, step: Floats, objective: Objective, places: Ints) -> Floats:
    dual, curvature = objective.loss.derivatives(objective.matrix.times(theta))
    return objective.loss.multipliers(dual - curvature * objective.matrix.times(step))[0]
