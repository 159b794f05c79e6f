"""A smooth loss with an L1 term or bounds: proximal Newton steps on a working set of weights.

Source: Yuan, Ho and Lin (2012), "An improved GLMNET for L1-regularized logistic regression". Each
step minimises the loss's quadratic model plus the true penalty, by coordinate descent.

We depart from it where the working set is small. Its Hessian is then formed, and descent only has
to find which weights are at a corner: a Cholesky factor puts the others at their best at once.
"""

import math
from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np

from linsep.certificates.losses import Derivatives
from linsep.certificates.objective import Objective
from linsep.data.matrix import BLOCK, MATRIX_PRODUCT, SPARSE_ENTRY
from linsep.data.row_kernels import SparseRows
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import EPSILON, UNDERFLOW, Floats, Ints
from linsep.runtime.budget import OutOfTime
from linsep.runtime.cholesky import MOST_AT_ONCE, factor_in_place, solve_in_place
from linsep.runtime.kernels import fast_kernel, inner_kernel, kernel
from linsep.solvers.hessians import factor_work, inverse_work, joint_hessian
from linsep.solvers.quasi_newton import at_the_class_shares, softmax_damping
from linsep.solvers.request import QUOTA, Candidate, Request

NAME = "proximal newton"
MOST_STEPS, MOST_HALVINGS = 200, 40
# Beside the weights in use, the working set takes this many newcomers, or half as many again.
LEAST_NEWCOMERS = 20
# A model is solved until its violation of optimality is this share of the first.
ACCURACY = 0.05
# More than this accuracy is lost in rounding, and more rounds than this are better spent on a new
# model. Both are met where the model is flat, as the softmax's is when all the planes move alike.
FINEST_ACCURACY, MOST_ROUNDS = 1e-3, 30
# The work on one model, during which a fit cannot be stopped.
MOST_WORK = 3 * QUOTA
# Under this gap, a step that gains nothing has met the rounding of the sums.
NEAR_ROUNDING = 1e-10
# Descent by columns has stalled after this many sweeps. It usually takes about the second number.
MOST_SWEEPS, LIKELY_SWEEPS = 1000, 30
# After a model that is dear to solve, about this many more are.
LIKELY_MODELS = 4
# The most weights whose Hessian is formed.
MOST_FORMED = 2 * MOST_AT_ONCE
# Nearly equal columns trade weight back and forth, and hold up all the others. So those within this
# share of the worst violation get extra visits, if these cost no more than a sweep.
VIOLATOR_SHARE, EXTRA_VISITS = 0.3, 40
# The model has at least this share of the curvature that its own diagonal has, in every direction.
DAMPING = 1e-12
# A softmax gets this share of `softmax_damping`, times the last step's gain, and more after a step
# that had to be cut short.
LENT = 0.3


class Weights(NamedTuple):
    """The working set. `theta` is moved to the model's minimum."""

    theta: Floats
    ridge: Floats
    l1: Floats
    lower: Floats
    upper: Floats


def proximal_newton(
    objective: Objective, request: Request, rival_work: float = math.inf
) -> Generator[Candidate, None, Candidate]:
    """Returns its last point when it stalls, or a few more models would cost `rival_work`."""
    matrix, loss, penalty, budget = (
        objective.matrix,
        objective.loss,
        objective.penalty,
        request.budget,
    )
    theta = penalty.clip((request.start or at_the_class_shares(objective)).theta)
    scores, aim, gap, lent = objective.scores(theta), request.aim, math.inf, 0.0
    value = penalty.value(theta) + float(loss.values(scores).sum())
    most_work = rival_work / LIKELY_MODELS
    with suppress(OutOfTime):
        for _ in range(MOST_STEPS):
            rows = loss.derivatives(scores)
            v = matrix.transpose_times(rows.dual)
            violation = v - penalty.subgradient(theta, v)
            before, gap = gap, _gap_about(objective, theta, violation) / value if value else 0.0
            budget.report_gap(gap)
            if gap <= aim:
                yield Candidate(theta, rows.dual, NAME)
                aim /= 4
            if not gap > 0 or before / 2 < gap < NEAR_ROUNDING or not budget.spend():
                break
            chosen = _working_set(objective, theta, violation)
            accuracy = min(ACCURACY, max(gap**0.5, aim / gap / 4, FINEST_ACCURACY))
            if loss.is_joint:
                rows.curvature[:] += lent * softmax_damping(loss, rows.curvature, rows.dual, value)
            target = _minimise_model(
                objective, theta, rows, v, chosen, accuracy, most_work, request
            )
            if target is None:
                break
            step = target - theta
            move = _times_sparse(objective, step)
            for t in (0.5**i for i in range(MOST_HALVINGS)):
                trial = target if t == 1 else theta + t * step
                there = penalty.value(trial) + float(loss.values(scores + t * move).sum())
                if there <= value * (1 + 64 * EPSILON):
                    break
            if not there <= value * (1 + 64 * EPSILON):
                break
            is_rounding = np.abs(move).max() <= 64 * EPSILON * (1 + np.abs(scores).max())
            lent = max(LENT * (1 - there / value), 0 if t == 1 else min(4 * lent, 1))
            theta, scores, value = trial, scores + t * move, there
            if is_rounding:
                break
    return Candidate(theta, loss.derivatives(scores).dual, NAME)


def _gap_about(objective: Objective, theta: Floats, violation: Floats) -> float:
    """With a ridge it is the violation squared. With none, α must shrink by as much."""
    penalty, size = objective.penalty, np.abs(violation)
    gap = float(np.vdot(size * penalty.inverse_ridge, size)) / 2
    bare = penalty.ridge == 0
    if not penalty.is_strongly_convex and (has_l1 := bare & (penalty.l1 > 0)).any():
        excess = float((size[:, has_l1] / penalty.l1[has_l1]).max())
        gap += min(excess, 1) * (penalty.value(theta) + excess)
    return gap + float(np.vdot(size[:, bare], np.abs(theta[:, bare]) + 1e-3))


def _working_set(objective: Objective, theta: Floats, violation: Floats) -> tuple[Ints, Ints]:
    """The planes and columns of the weights in use, and of those that most want to move."""
    violations = np.abs(violation)
    in_use = ~objective.penalty.is_at_corner(theta)
    violations[in_use] = np.inf
    n_in_use, chosen = int(np.count_nonzero(in_use)), np.flatnonzero(violations)
    most = n_in_use + max(LEAST_NEWCOMERS * len(theta), n_in_use // 2)
    if chosen.size > most and objective.penalty.has_l1:
        chosen = np.sort(chosen[np.argpartition(-violations.ravel()[chosen], most)[:most]])
    return np.divmod(chosen, theta.shape[1])


def _times_sparse(objective: Objective, step: Floats) -> Floats:
    matrix, columns = objective.matrix, np.flatnonzero(step[:, :-1].any(axis=0))
    if isinstance(matrix, SparseMatrix) or 16 * columns.size > matrix.width:
        return matrix.times(step)
    return matrix.take_columns(columns).times(step[:, np.append(columns, -1)])


def _minimise_model(
    objective: Objective,
    theta: Floats,
    rows: Derivatives,
    v: Floats,
    chosen: tuple[Ints, Ints],
    accuracy: float,
    most_work: float,
    request: Request,
) -> Floats | None:
    """The model's minimiser over the chosen weights, or None if descent stalls."""
    matrix, penalty, columns = objective.matrix, objective.penalty, chosen[1]
    limits = (array[columns] for array in (penalty.ridge, penalty.l1, penalty.lower, penalty.upper))
    weights, size = Weights(theta[chosen], *limits), columns.size
    is_solved, may_form = False, size <= MOST_FORMED
    if isinstance(matrix, SparseMatrix):
        indptr = matrix.by_column.indptr
        entries = float((indptr[columns + 1] - indptr[columns]).sum())
        forming = _forming_work(objective, size, entries) if may_form else math.inf
        most_sweeps = min(min(forming, most_work) / (2 * SPARSE_ENTRY * entries), MOST_SWEEPS)
        may_form = may_form and forming <= most_work
        if most_sweeps > LIKELY_SWEEPS or not may_form:
            is_solved = _by_columns(
                objective, rows, chosen, weights, accuracy, most_sweeps, request
            )
            if not is_solved:
                weights.theta[:] = theta[chosen]
    if not is_solved:
        if not may_form:
            return None
        hessian, descent = _hessian_among(objective, rows.curvature, *chosen, request), v[chosen]
        scratch = np.empty((size, size)), np.empty(size, np.intp), np.empty(size)
        descend_with_hessian(hessian, descent, weights, accuracy, *scratch)
    target = theta.copy()
    target[chosen] = weights.theta
    return target


def _forming_work(objective: Objective, size: int, entries: float) -> float:
    n_rows = objective.matrix.n_rows
    dense = n_rows * size * (3 + MATRIX_PRODUCT * size / 2)
    gram = dense if objective.loss.is_joint else min(dense, SPARSE_ENTRY * entries**2 / n_rows)
    return gram + 4 * objective.matrix.product_work() + 2 * factor_work(size)


def _hessian_among(
    objective: Objective, curvature: Floats, planes: Ints, columns: Ints, request: Request
) -> Floats:
    used, places = np.unique(columns, return_inverse=True)
    matrix = objective.matrix
    if used[-1] < matrix.width - 1 or used.size < matrix.width:
        matrix = matrix.take_columns(used[used < matrix.width - 1])
    if not objective.loss.is_joint:
        return np.ascontiguousarray(
            matrix.gram(curvature[0], request.budget)[: used.size, : used.size]
        )
    if inverse_work(matrix, len(curvature)) < MATRIX_PRODUCT * matrix.n_rows * columns.size**2:
        chosen = planes * matrix.width + places
        return joint_hessian(matrix, curvature, request.budget)[np.ix_(chosen, chosen)]
    hessian, step = np.zeros((columns.size, columns.size)), max(BLOCK // columns.size, 512)
    shares = curvature / np.sqrt(curvature.sum(axis=0) + UNDERFLOW)
    own, edges = (
        objective.loss.hessian_diagonal(curvature),
        planes.searchsorted(np.arange(len(curvature) + 1)),
    )
    for start in range(0, matrix.n_rows, step):
        request.budget.check()
        run = np.arange(start, min(start + step, matrix.n_rows))
        z = matrix.to_array(run)[:, places]
        weighted = z * shares[:, run].T[:, planes]
        part = -(weighted.T @ weighted)
        for plane, block in enumerate(map(slice, edges[:-1], edges[1:])):
            part[block, block] = (z[:, block].T * own[plane, run]) @ z[:, block]
        hessian += part
    return hessian


# The weight's best value, if the loss's model has this slope downward and this curvature in it.
@inner_kernel
def _best(weights: Weights, k: int, descent: float, curvature: float) -> float:
    free = curvature * weights.theta[k] + descent
    free -= min(max(free, -weights.l1[k]), weights.l1[k])
    return min(max(free / (curvature + weights.ridge[k]), weights.lower[k]), weights.upper[k])


# A round is some sweeps, and then steps to the minimum among the weights that are at no corner.
# Each is cut short where the first of them reaches one, and that weight stays out of the next.
# `descent` follows minus the loss's gradient. Returns the work.
@inner_kernel
def minimise_quadratic(
    hessian: Floats,
    descent: Floats,
    weights: Weights,
    accuracy: float,
    factor: Floats,
    free: Ints,
    step: Floats,
) -> float:
    theta, ridge, l1, lower, upper = weights
    first, size, work = 0.0, theta.size, 0.0
    for k in range(size):
        hessian[k, k] += DAMPING * hessian[k, k] + UNDERFLOW**0.25
    for _ in range(MOST_ROUNDS):
        for _ in range(3 + size // 16):
            gain = 0.0
            for k in range(size):
                new = _best(weights, k, descent[k], hessian[k, k])
                change, theta[k] = new - theta[k], new
                if change != 0:
                    gain += change * change * (hessian[k, k] + ridge[k])
                    work += size
                    for m in range(size):
                        descent[m] -= change * hessian[k, m]
            first = first or gain
            if not gain > accuracy * accuracy * first * 1e-2 or work > MOST_WORK:
                return work
        count = 0
        for k in range(size):
            if lower[k] < theta[k] < upper[k] and (theta[k] != 0 or l1[k] == 0):
                free[count] = k
                for m in range(count + 1):
                    factor[count, m] = hessian[k, free[m]]
                factor[count, count] += ridge[k] + 1e-10 * hessian[k, k]
                count += 1
        work += factor_work(count)
        is_cut_short = count > 0 and factor_in_place(factor, count)
        while is_cut_short:
            for m in range(count):
                k = free[m]
                step[m] = descent[k] - ridge[k] * theta[k] - math.copysign(l1[k], theta[k])
            solve_in_place(factor, count, step)
            t, stopper, corner = 1.0, -1, 0.0
            for m in range(count):
                k = free[m]
                end = upper[k] if step[m] > 0 else lower[k]
                if l1[k] and theta[k] * step[m] < 0 and abs(theta[k]) < abs(end - theta[k]):
                    end = 0.0
                if t * abs(step[m]) > abs(end - theta[k]):
                    t, stopper, corner = (end - theta[k]) / step[m], m, end
            for m in range(count):
                k = free[m]
                theta[k] = corner if m == stopper else theta[k] + t * step[m]
                for j in range(size):
                    descent[j] -= t * step[m] * hessian[k, j]
            count, work = count - 1, work + count * (size + 2 * count)
            is_cut_short = stopper >= 0 and count > 0 and work < MOST_WORK
            if is_cut_short:
                _drop_unknown(factor, free, stopper, count)
    return work


# Without its row, the factor has entries just above the diagonal. Givens rotations clear them.
@inner_kernel
def _drop_unknown(factor: Floats, free: Ints, dropped: int, count: int) -> None:
    for m in range(dropped, count):
        free[m] = free[m + 1]
        for j in range(m + 2):
            factor[m, j] = factor[m + 1, j]
    for j in range(dropped, count):
        length = math.hypot(factor[j, j], factor[j, j + 1])
        cosine, sine = factor[j, j] / length, factor[j, j + 1] / length
        for m in range(j, count):
            one, other = factor[m, j], factor[m, j + 1]
            factor[m, j], factor[m, j + 1] = (
                cosine * one + sine * other,
                cosine * other - sine * one,
            )


descend_with_hessian = fast_kernel(minimise_quadratic)


def _by_columns(
    objective: Objective,
    rows: Derivatives,
    chosen: tuple[Ints, Ints],
    weights: Weights,
    accuracy: float,
    most_sweeps: float,
    request: Request,
) -> bool:
    """Descent that reads the columns themselves. Returns whether it got there."""
    by_column, random = (
        cast(SparseMatrix, objective.matrix).by_column,
        np.random.default_rng(request.seed),
    )
    total = rows.curvature.sum(axis=0) + UNDERFLOW
    shares = rows.curvature / total if objective.loss.is_joint else np.zeros((0, 0))
    model = rows.dual.copy(), rows.curvature, shares, np.zeros(total.size)
    known = np.full((chosen[0].size, 2), np.nan)
    sizes = by_column.indptr[chosen[1] + 1] - by_column.indptr[chosen[1]]

    def sweep(order: Ints) -> float:
        return _sweep(by_column, order, *chosen, model, weights, known)

    active = everything = np.arange(sizes.size)
    aim, spent = math.nan, 0.0
    while spent < most_sweeps * sizes.sum():
        request.budget.check()
        worst = sweep(random.permutation(active))
        aim, spent = accuracy * worst if math.isnan(aim) else aim, spent + sizes[active].sum()
        if not worst > aim and active is everything:
            return True
        violators = active[known[active, 1] > VIOLATOR_SHARE * worst]
        if EXTRA_VISITS * sizes[violators].sum() <= sizes[active].sum():
            sweep(np.tile(violators, EXTRA_VISITS))
        active = (
            everything if worst <= aim else everything[(weights.theta != 0) | (weights.l1 == 0)]
        )
    return False


# `dual` follows u - a·move. A joint loss adds a·(the row's mean move under its shares) to that.
# `known` keeps each weight's curvature and latest violation, the worst of which is returned.
@kernel
def _sweep(
    by_column: SparseRows,
    order: Ints,
    planes: Ints,
    columns: Ints,
    model: tuple[Floats, Floats, Floats, Floats],
    weights: Weights,
    known: Floats,
) -> float:
    indptr, indices, data = by_column
    dual, curvature, shares, mean_move = model
    worst, is_joint = 0.0, shares.size > 0
    for k in order:
        j, entries = planes[k], range(indptr[columns[k]], indptr[columns[k] + 1])
        if math.isnan(known[k, 0]):
            known[k, 0] = UNDERFLOW**0.25
            for p in entries:
                own = 1 - shares[j, indices[p]] if is_joint else 1.0
                known[k, 0] += curvature[j, indices[p]] * (own + DAMPING) * data[p] * data[p]
        descent = 0.0
        for p in entries:
            i = indices[p]
            descent += data[p] * (
                dual[j, i] + curvature[j, i] * mean_move[i] if is_joint else dual[j, i]
            )
        new = _best(weights, k, descent, known[k, 0])
        change, weights.theta[k] = new - weights.theta[k], new
        known[k, 1] = abs(change) * math.sqrt(known[k, 0] + weights.ridge[k])
        if change != 0:
            worst = max(worst, known[k, 1])
            for p in entries:
                i = indices[p]
                dual[j, i] -= change * data[p] * curvature[j, i]
                if is_joint:
                    mean_move[i] += change * data[p] * shares[j, i]
    return worst
