"""A smooth objective by L-BFGS, from a first guess at the Hessian that is renewed when that pays.

Source: Nocedal (1980), "Updating quasi-Newton matrices with limited storage", in the compact form
of Byrd, Nocedal and Schnabel (1994), "Representations of quasi-Newton matrices and their use in
limited memory methods". Where a Hessian costs no more than a step, it is renewed at every step, and
this is Newton's method. Under bounds, weights that are pressed against theirs stay out of a step,
and the rest of it is clipped. Source: Bertsekas (1982), "Projected Newton methods for optimization
problems with simple constraints".

A step reads the rows once, and nothing of a row outlasts it. So the same steps serve rows in memory
and in blocks, and several two-class problems can take theirs together, in one matrix product.
"""

import math
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from linsep.certificates.losses import Loss
from linsep.certificates.objective import Objective
from linsep.certificates.penalty import Penalty
from linsep.data.matrix import CALL, SCORE
from linsep.runtime.arrays import EPSILON, UNDERFLOW, Array, Floats, Mask, summed, to_host
from linsep.runtime.budget import OutOfTime
from linsep.solvers.multipliers import mean_cost
from linsep.solvers.newton import LEAST_CURVATURE
from linsep.solvers.preconditioners import Operator, Preconditioner, preconditioners
from linsep.solvers.request import Candidate, Progress, Request, origin

NAME = "quasi-newton"
# The steps that are remembered, and the most numbers that they may take (64 MB).
MEMORY, MOST_REMEMBERED = 40, 1 << 22
# A step that overshoots must still give this share of the decrease that its slope promised.
ENOUGH_GAIN = 1e-4
# If it does not, it is cut to between these shares of its length.
SHORTEST, LONGEST = 0.1, 0.5
# A softmax loses its curvature at rows that it is sure of, and a step there can go far astray. Once
# one has, a row gets its |u|, and this many times its share of the objective over about its score's
# lead squared, which charges a step for using up that lead. Both fade with what is left to gain.
DAMPING = 3.0
# A weight at its bound gets this many times its curvature more. It can still leave, in short steps.
HOLDING = 100.0
# A preconditioner is scaled to the steps at each of its first so many, and then once in so many.
RESCALING = 6
# Python's own part of a step.
STEP_WORK = 70 * CALL
# Single precision serves while c‖z‖² times its rounding, squared, is this far below the aim.
SINGLE_HEADROOM = 1e-10
# Balancing an intercept moves v along a mean of rows, whose square is about this share of ‖z‖².
SIDE_EFFECT = 0.1
# Past this share of the aim, the gradient is large only in columns that the driver can repair.
BEYOND_AIM = 1e-4
# The method has done what it can after this many steps that set no record.
PATIENCE, MOST_STEPS = 12, 3000
# A candidate is offered at this share of the aim, which leaves room for balancing its dual point.
FIRST_AIM = 0.9
# The first preconditioner may cost this many steps, times the root of the stiffness up to a limit.
FIRST_CREDIT, MOST_CREDITED = 2.0, 25.0
# After this many steps their rate means something. A preconditioner then needs this many times its
# cost to be left, and if it is a better one, comes this many times early.
LEAST_STEPS_FOR_A_RATE, REPAY, FORWARD = 7, 3.0, 2.0


class QuasiNewton:
    """Ask the rows about `trial`, give their answer to `observe`, and then call `propose`.

    Arrays have a row for each problem. A joint problem's planes lie end to end in it.
    """

    def __init__(self, penalty: Penalty, theta: Floats, n_problems: int) -> None:
        self._shape, self._penalty, self.trial = theta.shape, penalty, penalty.clip(theta)
        self._theta = self.trial.reshape(n_problems, -1)
        self._ridge = np.tile(penalty.ridge, len(theta) // n_problems)
        self._inverse_ridge = np.tile(penalty.inverse_ridge, len(theta) // n_problems)
        self._step, self._descent = np.zeros((2, *self._theta.shape))
        self.value, self.decrement = np.full((2, n_problems), np.inf)
        self._length, self._promise = np.ones(n_problems), np.zeros(n_problems)
        memory = max(3, min(MEMORY, MOST_REMEMBERED // theta.size))
        self._moves, self._changes = np.zeros((2, n_problems, memory, self._ridge.size))
        self._products, self._inverse = (
            np.zeros((n_problems, memory)),
            np.zeros((n_problems, memory, memory)),
        )
        self._scale, self._n_pairs = np.ones((n_problems, 1)), 0
        self._precondition: Operator | None = None
        self._age = 0  # Its steps so far.
        self._latest: tuple[Floats, Floats] | None = None

    @property
    def theta(self) -> Floats:
        return self._theta.reshape(self._shape)

    @property
    def held(self) -> Mask:
        """The weights that the gradient presses against a bound, in the shape of θ."""
        theta, rises = self.theta, self._descent.reshape(self._shape) > 0
        return np.where(rises, theta >= self._penalty.upper, theta <= self._penalty.lower)

    def gradient_gap(self, norm: float) -> Floats:
        """The duality gap with u as the loss's derivative, for rows whose ‖z‖² is about `norm`.

        To cancel the v of a weight with no ridge, u must move, and the other weights' v with it.
        """
        weights = np.where(self._ridge > 0, self._inverse_ridge, SIDE_EFFECT * norm)
        return np.square(self._free(self._descent)) @ weights / 2

    def observe(self, loss: Floats, v: Floats, rounding: float = EPSILON) -> Mask:
        """Take each problem's loss and Zᵀu at the trial. Returns which of them accept it."""
        theta = self.trial.reshape(self._theta.shape)
        from_ridge = self._ridge * theta
        value, descent = (
            loss + np.vecdot(from_ridge, theta) / 2,
            v.reshape(theta.shape) - from_ridge,
        )
        slope, gain = -np.vecdot(descent, self._step), self.value - value
        # Where rounding hides the decrease, the slope alone must tell.
        is_hidden = (gain > -16 * rounding * value) & (slope <= self._promise / 2)
        accepted = ((slope <= 0) | (gain >= ENOUGH_GAIN * self._promise) | is_hidden) & (
            value < np.inf
        )
        change = self._descent - descent
        if accepted.all():
            self._theta, self._descent, self.value, self._length[:] = theta, descent, value, 1
        else:  # To where the slope would be 0, if it rose evenly.
            shorter = np.fmin(np.fmax(self._promise / (self._promise + slope), SHORTEST), LONGEST)
            change[~accepted] = 0
            self._length = np.where(accepted, 1, self._length * shorter)
            self._theta = np.where(accepted[:, None], theta, self._theta)
            self._descent = np.where(accepted[:, None], descent, self._descent)
            self.value = np.where(accepted, value, self.value)
        self._latest = (self._step, change) if self._precondition and accepted.any() else None
        return accepted

    def renew(self, precondition: Operator, is_exact: bool) -> None:
        """An exact Hessian has nothing to learn from the steps before it."""
        self._precondition, self._age = precondition, 0
        if is_exact:
            self._latest, self._n_pairs, self._scale[:], self._inverse[:] = None, 0, 1, 0

    # The two loops of L-BFGS as matrix products. R is the triangle of the moves' products with the
    # changes that came no earlier:  a = R⁻¹ S r,  x = H₀ (r - Yᵀa),  x += Sᵀ R⁻ᵀ (diag(R) a - Y x).
    def propose(self, moving: Mask | bool = True) -> None:
        descent = self._free(self._descent)
        if self._latest:
            self._remember(self._latest[0], self._free(self._latest[1]))
        if used := min(self._n_pairs, self._products.shape[1]):
            moves, changes = self._moves[:, :used], self._changes[:, :used]
            inverse = self._inverse[:, :used, :used]
            a = inverse @ (moves @ descent[:, :, None])
            direction = self._scale * self._first_guess(descent - (a.mT @ changes)[:, 0])
            b = self._products[:, :used, None] * a - changes @ direction[:, :, None]
            direction += (b.mT @ inverse @ moves)[:, 0]
        else:
            direction = self._first_guess(descent)
        self.decrement, length = np.vecdot(direction, descent), self._length * moving
        self._step, self._promise = length[:, None] * self._free(direction), length * self.decrement
        self.trial = (self._theta + self._step).reshape(self._shape)
        if self._penalty.has_bounds:
            self.trial = self._penalty.clip(self.trial)
            self._step = self.trial.reshape(self._theta.shape) - self._theta
            self._promise = np.abs(np.vecdot(self._step, self._descent))

    def _free(self, values: Floats) -> Floats:
        return values * ~self.held.reshape(values.shape) if self._penalty.has_bounds else values

    def _remember(self, move: Floats, change: Floats) -> None:
        place, product = self._n_pairs % self._products.shape[1], np.vecdot(move, change)
        self._n_pairs += 1
        used, is_curved = min(self._n_pairs, self._products.shape[1]), product > UNDERFLOW
        reciprocal = np.where(is_curved, 1 / product, 0)
        self._moves[:, place], self._changes[:, place], self._products[:, place] = (
            move,
            change,
            product,
        )
        inverse = self._inverse[:, :used, :used]
        inverse[:, place] = inverse[:, :, place] = 0
        column = inverse @ (self._moves[:, :used] @ change[:, :, None])
        inverse[:, :, place] = -reciprocal[:, None] * column[:, :, 0]
        inverse[:, place, place] = reciprocal
        self._age += 1
        if self._age <= RESCALING or not self._age % RESCALING:
            scale = product / np.vecdot(change, self._first_guess(change))
            self._scale[is_curved, 0] = scale[is_curved]

    def _first_guess(self, target: Floats) -> Floats:
        assert self._precondition is not None
        return self._precondition(target.reshape(self._shape)).reshape(target.shape)


def quasi_newton(
    objective: Objective, request: Request, rival_work: float = math.inf
) -> Generator[Candidate, None, Candidate]:
    """Returns its last point when it stalls, or another method would finish sooner."""
    start = request.start or at_the_class_shares(objective)
    with suppress(OutOfTime):
        if (
            _single_will_do(objective, request)
            and (matrix := objective.matrix.single()) is not objective.matrix
        ):
            loss = objective.loss.like(matrix.to_rows(np.zeros(1)))
            start = yield from _steps(
                replace(objective, matrix=matrix, loss=loss), request, start, rival_work
            )
            if rival_work < math.inf:
                return start
        start = yield from _steps(objective, request, start, rival_work)
    return start


def step_work(objective: Objective) -> float:
    matrix, k = objective.matrix, objective.loss.n_planes
    return 2 * matrix.product_work(k) + SCORE * k * matrix.n_rows + STEP_WORK


def penalty_diagonal(objective: Objective) -> Floats:
    """The ridge, with a little curvature lent to each weight that has none."""
    ridge, lent = objective.penalty.ridge, LEAST_CURVATURE * mean_cost(objective)
    sizes = np.ones(1)
    if not objective.penalty.is_strongly_convex:
        sizes = np.where(objective.matrix.mean_squares > 0, objective.matrix.mean_squares, 1)
    return np.tile(np.where(ridge > 0, ridge, lent * sizes), (objective.loss.n_planes, 1))


def _steps(
    objective: Objective, request: Request, start: Candidate, rival_work: float
) -> Generator[Candidate, None, Candidate]:
    loss, budget, aim = objective.loss, request.budget, request.aim
    method = QuasiNewton(objective.penalty, start.theta, loss.n_problems)
    rounding = float(loss.xp.finfo(loss.targets.dtype).eps)
    norm = float(objective.matrix.typical_squares @ objective.penalty.inverse_ridge)
    schedule = _Schedule(objective, request, mean_cost(objective) * norm)
    progress, parts, has_strayed = Progress(), objective.parts(), False
    duals, gaps, left, idle = [start.dual], np.ones(loss.n_problems), 1.0, 0

    def visit(part: tuple[slice, Objective]) -> tuple[Floats, Floats, Array]:
        rows = part[1]
        if not rows.matrix.is_in_place:
            rows = replace(rows, matrix=rows.matrix.in_cache())
        with np.errstate(all="ignore"):
            value, dual = rows.loss.value_and_dual(rows.scores(method.trial))
            return value, rows.matrix.transpose_times(dual), dual

    def candidate(theta: Floats) -> Candidate:
        return Candidate(
            theta, loss.xp.astype(loss.xp.concat(duals, axis=1), loss.xp.float64), NAME
        )

    with suppress(OutOfTime):
        for step in range(MOST_STEPS):
            if idle >= PATIENCE or not budget.spend():
                break
            values, vs, latest = zip(*objective.matrix.workers.map(visit, parts), strict=True)
            before = float(method.value.sum())
            if is_accepted := method.observe(reduce(add, values), reduce(add, vs), rounding).all():
                duals = list(latest)
                if renewal := schedule.due(progress.work_to_go(aim)):
                    curvature = loss.curvature(dual := loss.xp.concat(duals, axis=1))
                    if loss.is_joint and has_strayed:
                        curvature += left * softmax_damping(loss, curvature, dual, before)
                    diagonal = schedule.diagonal
                    if objective.penalty.has_bounds:
                        diagonal = diagonal + method.held * _holding(objective, curvature)
                    made = renewal.made(objective, curvature, diagonal, budget)
                    method.renew(made, renewal is schedule.levels[-1])
            elif not step:  # The start overflows.
                break
            has_strayed = has_strayed or not is_accepted
            method.propose(moving=~(gaps <= aim / 4))
            gaps = _gaps(method, request, norm)
            left = min(float(method.decrement.sum() / method.value.sum()), 1)
            gap = float(gaps.max())
            budget.report_gap(gap)
            progress.note(schedule.spend(), gap)
            if is_accepted and gap <= FIRST_AIM * aim:
                yield candidate(method.trial if request.exact else method.theta)
                aim = gap / 4
            has_gained = method.value.sum() < before * (1 - max(16 * rounding, left / MOST_STEPS))
            idle = 0 if has_gained or progress.is_record else idle + 1
            if not gap > 0 or progress.is_beaten(aim, lambda: rival_work):
                break
    return candidate(method.theta)


def softmax_damping(loss: Loss, curvature: Array, dual: Array, value: float) -> Array:
    """See `DAMPING`. `value` is the objective's."""
    shares = loss.costs * (value / (loss.mean_cost * dual.shape[1]))
    leads = 2 - loss.xp.log(curvature / loss.costs + 1e-30)
    return DAMPING * shares / (leads * leads) + loss.xp.abs(dual)


def _holding(objective: Objective, curvature: Array) -> Floats:
    """Added to a held weight's curvature, so that the others' steps do not count on its moving."""
    totals = to_host(summed(objective.loss.hessian_diagonal(curvature), axis=1))
    return HOLDING * totals[:, None] * objective.matrix.typical_squares


def _gaps(method: QuasiNewton, request: Request, norm: float) -> Floats:
    """A guess at each problem's relative gap."""
    if request.is_for_a_start:
        return method.decrement / method.value
    repaired = method.decrement / BEYOND_AIM
    as_it_is = np.inf if request.exact else np.maximum(method.gradient_gap(norm), method.decrement)
    return np.minimum(repaired, as_it_is) / method.value


class _Schedule:
    """A preconditioner is made once the steps since the last have cost as much as it would.

    Then no more than half the work can have gone to the wrong choice (the ski rental rule). It is
    put off if the steps that are left, at their present rate, could not repay it.
    """

    def __init__(self, objective: Objective, request: Request, stiffness: float) -> None:
        self.levels, self._step = preconditioners(objective, request.exact), step_work(objective)
        self.diagonal, self._level, self._n_steps = penalty_diagonal(objective), -1, 0
        credit = (
            FIRST_CREDIT * math.sqrt(1 + min(stiffness, MOST_CREDITED)) * (1 + 3 * request.exact)
        )
        self._credit = credit * self._step
        self._spent = [credit * self._step] * len(self.levels)

    def due(self, work_to_go: float) -> Preconditioner | None:
        if 0 < self._n_steps < LEAST_STEPS_FOR_A_RATE:
            work_to_go = REPAY * self._credit
        for level in range(len(self.levels) - 1, max(self._level, 0) - 1, -1):
            work, spent = self.levels[level].work, self._spent[level]
            if (
                level == self._level < len(self.levels) - 1
            ):  # A rough one goes stale ever more slowly.
                spent = min(spent / 2, 2 * spent - self._n_steps * self._step + self._step)
            elif level > self._level and work_to_go < math.inf:
                spent *= FORWARD
            is_worth_it = work <= self._step or REPAY * work <= work_to_go
            if (work <= spent and is_worth_it) or level == 0 > self._level:
                self._level, self._spent[: level + 1] = level, [0.0] * (level + 1)
                return self.levels[level]
        return None

    def spend(self) -> float:
        work = self._step + 2 * self.levels[self._level].use
        if not self._n_steps:  # The credit was for the first choice alone.
            self._spent = [0.0] * len(self.levels)
        self._spent, self._n_steps = [spent + work for spent in self._spent], self._n_steps + 1
        return work


def _single_will_do(objective: Objective, request: Request) -> bool:
    if request.exact or objective.offsets is not None:
        return False
    squares, cost = objective.matrix.typical_squares, mean_cost(objective)
    is_in_range = 1e-20 < cost < 1e20 and squares.max() < 1e20
    return (
        is_in_range
        and SINGLE_HEADROOM * cost * float(squares @ objective.penalty.inverse_ridge) < request.aim
    )


def at_the_class_shares(objective: Objective) -> Candidate:
    """w = 0, with the intercepts that are then best."""
    start, loss = origin(objective), objective.loss
    if objective.penalty.free_intercept and objective.offsets is None:
        own = to_host(summed(loss.costs * (loss.signs + 1), axis=1)) / 2 + UNDERFLOW
        others = to_host(summed(loss.costs, axis=1)) - own + UNDERFLOW
        if loss.is_joint:
            start.theta[:, -1] = np.log(own) - np.log(own).mean()
        else:
            is_hinge = loss.is_piecewise_quadratic
            start.theta[:, -1] = (
                (own - others) / (own + others) if is_hinge else np.log(own / others)
            )
    return start
