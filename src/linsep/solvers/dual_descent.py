"""Dual coordinate descent with shrinking: each row in turn takes its best multipliers.

Source: Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), "A dual coordinate descent method for
large-scale linear SVM", which is LIBLINEAR's. It keeps w = Zᵀu, and so needs ‖w‖²/2 as the penalty.

We depart from it to take any penalty. A weight with no ridge, such as a free intercept, is tied to
an anchor by κ (w - anchor)²/2, and after each sweep the anchor moves to it (the proximal point
method). So is the weight of a column far larger than the rest, which would otherwise shorten every
step. Columns are scaled to make ridge + κ equal 1. The L1 term acts between sweeps, and so do a
joint problem's bounds. With two classes, w is kept unclipped and each visit clips what it reads.

For Crammer and Singer's loss, see Keerthi, Sundararajan, Chang, Hsieh and Lin (2008), "A sequential
dual method for large scale multi-class linear SVMs". The logistic and softmax losses have no best
multiplier in closed form, so a row moves part of the way to the loss's derivative. That follows
Shalev-Shwartz and Zhang (2013), "Stochastic dual coordinate ascent methods for regularized loss
minimization", with the curvature along that move in place of its bound over all scores. The
proximal point method is from Rockafellar (1976), "Monotone operators and the proximal point
algorithm".
"""

import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np

from linsep.certificates.losses import Logistic
from linsep.certificates.objective import Objective
from linsep.data.matrix import SECONDS_A_UNIT, Matrix
from linsep.data.row_kernels import (
    Rows,
    add_row,
    add_row_to_each,
    fetch_row,
    row_dot,
    row_dot_within,
    row_dots,
    row_length,
)
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import UNDERFLOW, Floats, Ints, Mask
from linsep.runtime.kernels import FAST_MATH, compiled_form, inner_kernel, kernel, prefetch
from linsep.solvers.request import QUOTA, Candidate, Progress, Request

NAME = "coordinate descent"
# A tied column keeps this share of a typical ‖z‖². More would shorten every step.
TIED_SHARE = 0.03
# A column is tied if it has this many times that share.
HEAVY = 4
# A logistic loss itself resists a step as a ‖z‖² of 4/c would. So its intercept may keep this much
# over c too. That shortens the steps little, and at a small C it saves most of the sweeps.
LOGISTIC_SPARE = 0.2
# The work of a visit, besides its row's entries.
VISIT_WORK = 130
# The visits are in random order, so they wait for memory. That doubles their work at this many
# rows, and multiplies it by at most the second figure.
CACHED_ROWS, MOST_WAITING = 40_000, 3
# The first candidate is offered at this share of the aim, going by the sweeps' own measure.
FIRST_AIM = 0.75
# A sweep measures each row's gap on arrival, and so misses about this share of its own gain.
UNCOUNTED = 0.7
# Rows that were set aside are looked at again each time the gap has fallen by this factor, and
# after this many visits for each row.
REVIEW_FACTOR, REVIEW_VISITS = 50, 10
# Nearly equal rows trade α back and forth, and hold up all the others. So after the first sweeps,
# rows with over twice the typical slope get extra visits. While those rows outweigh all the rest,
# they get more, until that has cost as much as the sweep.
EXTRA_VISITS, SETTLING_SWEEPS = 10, 6
# By then each step falls short of where its α will end, so it is lengthened (over-relaxation).
STRIDE, VIOLATOR_STRIDE = 1.25, 1.6
# The scores are taken to be off by this many times the slope that earns a row extra visits.
# Where descent is slow, small slopes hide large errors, so a point handed over has a least reach.
REACH, LEAST_REACH = 2.0, 0.1
# The order is random, so each row is asked for this many visits early.
AHEAD = 4
# Knuth's 64-bit linear congruential generator, which shuffles the rows.
MULTIPLIER, INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)

# What is kept of each row, side by side in memory. A joint loss keeps its class in place of a sign.
SIGN, COST, NORM, OFFSET, ALPHA, SLOPE = range(6)
# What is kept from one call of the kernel to the next.
COUNT, CUT, REVIEW_AT, LAST_GAP, SWEEPS, MASS, UNREVIEWED = range(7)


class _TwoClass(NamedTuple):
    """`most` and `dual_curvature` are the loss's."""

    w: Floats
    is_logistic: bool
    most: float
    dual_curvature: float
    bounds: Floats  # A row (lower, upper) for each column, or none if no weight has a bound.


class _Joint(NamedTuple):
    """The classes run along the last axis."""

    w: Floats
    duals: Floats
    scratch: Floats
    is_smooth: bool


class _Special(NamedTuple):
    """The columns that are tied, bounded or have an L1 term. `w` is theirs before the sweep."""

    columns: Ints
    tie: Floats
    l1: Floats
    lower: Floats
    upper: Floats
    v: Floats
    anchor: Floats
    w: Floats
    is_clipped: bool  # Whether the visits clip w themselves.


def dual_descent(
    objective: Objective, request: Request, rival_work: Callable[[int], float]
) -> Generator[Candidate, None, Candidate]:
    """Returns its last point once another method would finish sooner.

    `rival_work` gives that method's work, from the number of rows that are still being visited.
    """
    descent, budget = _Descent(objective, request), request.budget
    matrix, aim, progress = objective.matrix, request.aim * FIRST_AIM, Progress()
    visit_work = sweep_work(objective) / matrix.n_rows
    while budget.spend():
        most_work = min(
            QUOTA, max(4 * matrix.n_rows * visit_work, progress.work / 2, 2e-4 / SECONDS_A_UNIT)
        )
        sweeps, visits, gap, is_done = descent.run(
            aim, most_work / visit_work, budget.max_steps - budget.steps + 1
        )
        budget.steps += sweeps - 1
        budget.report_gap(gap)
        progress.note(visits * visit_work, gap)
        if is_done:
            yield descent.candidate
            aim, progress.n_refused = aim / 4, progress.n_refused + 1
        if not gap > 0 or progress.is_beaten(aim, lambda: rival_work(descent.n_in_play)):
            break
    last = descent.candidate
    return last._replace(reach=max(last.reach, LEAST_REACH))


def sweep_work(objective: Objective) -> float:
    matrix, k = objective.matrix, objective.loss.n_planes
    visit = VISIT_WORK * min(1 + matrix.n_rows / CACHED_ROWS, MOST_WAITING)
    return (1.5 * matrix.product_work() + visit * matrix.n_rows) * (1 + (k - 1) / 3)


def tied_curvatures(objective: Objective) -> tuple[Floats, float]:
    """ridge + κ for each column of X, and the typical ‖x‖² that is left after scaling by that."""
    ridge = objective.penalty.ridge[:-1]
    if objective.penalty.is_plain and not isinstance(objective.matrix, SparseMatrix):  # No copy.
        return ridge, float(objective.matrix.typical_squares[:-1].sum()) or 1.0
    squares = objective.matrix.mean_squares[:-1]
    sizes = squares * objective.penalty.inverse_ridge[:-1]
    typical = float(sizes.sum())
    while sizes.max() > HEAVY * TIED_SHARE * typical:
        heavy = sizes > HEAVY * TIED_SHARE * typical
        if 4 * np.count_nonzero(heavy) > np.count_nonzero(sizes):  # They are typical, then.
            break
        sizes[heavy] = 0
        typical = float(sizes.sum())
    typical = typical or 1.0
    (tied,) = ((ridge == 0) | ((sizes == 0) & (squares > 0))).nonzero()
    curvatures, own = ridge.copy(), np.where(squares[tied] > 0, squares[tied], 1)
    curvatures[tied] = np.maximum(ridge[tied], own / (TIED_SHARE * typical))
    return curvatures, typical


def _scaled(objective: Objective) -> tuple[Matrix, Floats, Mask]:
    """The rows that the sweeps read, the scale of each column of X, and whether it is tied."""
    curvatures = objective.shared(tied_curvatures)[0]
    is_tied = curvatures != objective.penalty.ridge[:-1]
    if (curvatures == 1).all():
        return objective.matrix, curvatures, is_tied
    scales = 1 / np.sqrt(curvatures)
    return objective.matrix.scaled(scales), scales, is_tied


class _Descent:
    def __init__(self, objective: Objective, request: Request) -> None:
        loss, penalty, matrix = objective.loss, objective.penalty, objective.matrix
        self.objective, start = objective, request.start
        typical = objective.shared(tied_curvatures)[1]
        intercept = penalty.ridge[-1]
        if not intercept:
            # With a small C, Σu stays small, and only a looser tie can carry b as far as ±1.
            reach = np.bincount(loss.labels, loss.costs[0]).min()
            spare = 0 if loss.is_piecewise_quadratic else LOGISTIC_SPARE / loss.mean_cost
            intercept = min(1 / (TIED_SHARE * typical + spare), reach)
        scaled, scales, is_tied = objective.shared(_scaled)
        self._scales = scales = np.concatenate([scales, [1 / np.sqrt(intercept)]])
        is_tied = np.concatenate([is_tied, [intercept != penalty.ridge[-1]]])
        self._rows, self._constant = scaled.rows, matrix.constant * scales[-1]

        alpha = loss.multipliers(start.dual) if start else np.zeros(loss.targets.shape)
        dual = loss.dual(alpha)
        per_row = self._per_row = np.zeros((matrix.n_rows, 6))
        per_row[:, COST], per_row[:, ALPHA] = loss.costs[0], alpha.sum(axis=0)
        per_row[:, NORM] = scaled.squared_row_norms + (self._constant**2 + UNDERFLOW)
        per_row[:, SIGN] = loss.labels if loss.is_joint else loss.targets[0]
        if objective.offsets is not None:
            per_row[:, OFFSET] = objective.offsets[0]
        order: Any = "C" if isinstance(matrix, SparseMatrix) else "F"
        w = self._w = np.zeros(objective.shape[::-1], order=order)
        if start and alpha.any():
            w[:] = (matrix.transpose_times(dual) * scales).T
        is_clipped = penalty.has_bounds and not loss.is_joint
        bounds = np.empty((0, 2))
        if is_clipped:
            bounds = np.column_stack([penalty.lower / scales, penalty.upper / scales])
        self._loss: Any = (
            _Joint(w, np.ascontiguousarray(dual.T), np.empty((3, loss.n_planes)), loss.is_smooth)
            if loss.is_joint
            else _TwoClass(
                w.ravel(),
                isinstance(loss, Logistic),
                loss.most_share,
                loss.dual_curvature,
                bounds,
            )
        )

        is_special = is_tied
        if not penalty.is_smooth:
            is_special = is_tied | (penalty.l1 > 0 if is_clipped else penalty.has_corner)
        (columns,) = is_special.nonzero()
        theta = start.theta if start else penalty.clip(np.zeros(objective.shape))
        own = scales[columns]
        self._special = _Special(
            columns,
            is_tied[columns] * (1 - penalty.ridge[columns] * own * own),
            penalty.l1[columns] * own,
            penalty.lower[columns] / own,
            penalty.upper[columns] / own,
            w[columns],
            np.ascontiguousarray((theta[:, columns] / own).T),
            w[columns],
            is_clipped,
        )
        if (start and theta.any()) or not penalty.is_smooth:
            w[columns] = self._special.w[:] = self._special.anchor
        self._order = np.arange(matrix.n_rows)
        self._state = np.array([matrix.n_rows, math.inf, 0, 1, 0, alpha.sum(), 0])
        self._random = np.array([request.seed], np.uint64)

    @property
    def candidate(self) -> Candidate:
        loss, special = self.objective.loss, self._special
        theta = np.multiply(self._w.T, self._scales, order="C")
        # Scaling back could leave a weight just inside its bound, so it is put beyond, and clipped.
        beyond = 1.0 * (special.upper == special.anchor.T) - (special.lower == special.anchor.T)
        anchors = special.anchor.T + beyond * (1 + np.abs(special.anchor.T))
        theta[:, special.columns] = anchors * self._scales[special.columns]
        dual = (
            self._loss.duals.T.copy() if loss.is_joint else self._per_row[:, ALPHA] * loss.targets
        )
        return Candidate(self.objective.penalty.clip(theta), dual, NAME, REACH * self._state[CUT])

    @property
    def n_in_play(self) -> int:
        return int(np.count_nonzero(self._per_row[:, SLOPE]))

    def run(
        self, aim: float, most_visits: float, most_sweeps: float
    ) -> tuple[int, float, float, bool]:
        share, matrix = self.objective.loss.objective_per_multiplier, self.objective.matrix
        mean_length = matrix.n_stored / matrix.n_rows
        data = self._rows, self._constant, self._per_row, self._w, self._special
        limits = aim, share, mean_length, float(most_visits), float(most_sweeps)
        return _descend(self._loss, *data, self._order, self._state, self._random, limits)


# Returns the sweeps, the visits, the relative gap, and whether a sweep of all rows met the aim.
# An extra visit to a long row counts as several.
@kernel
def _descend(
    loss: Any,
    rows: Rows,
    constant: float,
    per_row: Floats,
    w: Floats,
    special: _Special,
    order: Ints,
    state: Floats,
    random: Ints,
    limits: tuple[float, float, float, float, float],
) -> tuple[int, float, float, bool]:
    aim, objective_per_multiplier, mean_length, most_visits, most_sweeps = limits
    sweeps, visits, gap, is_done = 0, 0.0, 1.0, False
    while not is_done and visits < most_visits and sweeps < most_sweeps:
        count, is_settled = int(state[COUNT]), state[SWEEPS] >= SETTLING_SWEEPS
        is_review = count == order.size
        for p in range(count - 1, 0, -1):
            random[0] = random[0] * MULTIPLIER + INCREMENT
            other = (random[0] >> np.uint64(32)) * np.uint64(p + 1) >> np.uint64(32)
            order[p], order[other] = order[other], order[p]
        stride = STRIDE if is_settled else 1.0
        kept, gap, squares = _sweep(
            loss, rows, constant, per_row, order, state, count, state[CUT], stride
        )
        gap += _move_anchors(w, special)
        gap /= objective_per_multiplier * state[MASS] + UNDERFLOW
        rate = min(gap / state[LAST_GAP], 1.0)
        present = gap * rate**UNCOUNTED
        is_done = is_review and not present > aim
        if is_review:
            state[REVIEW_AT], state[UNREVIEWED] = gap / REVIEW_FACTOR, 0
        state[UNREVIEWED] += count
        is_due = state[UNREVIEWED] > REVIEW_VISITS * order.size or not kept
        state[COUNT] = (
            order.size if is_due or gap <= state[REVIEW_AT] or present * rate <= aim else kept
        )
        state[CUT], state[LAST_GAP] = 2 * math.sqrt(squares / max(kept, 1)), gap
        n_violators = 0 * kept  # Numba would compile `_sweep` again for a literal 0.
        one_round, rounds, want_more = 0.0, 0, False
        for p in range(kept if is_settled and gap > aim else 0):
            i = order[p]
            if abs(per_row[i, SLOPE]) > state[CUT]:
                order[p], order[n_violators] = order[n_violators], i
                n_violators += 1
                one_round += max(row_length(rows, np.uint64(i)) / mean_length, 1.0)
                squares -= per_row[i, SLOPE] ** 2
        while n_violators and (rounds < EXTRA_VISITS - 1 or want_more):
            _, _, their_squares = _sweep(
                loss, rows, constant, per_row, order, state, n_violators, math.inf, VIOLATOR_STRIDE
            )
            rounds += 1
            want_more = their_squares > squares and rounds * one_round < count
        if n_violators:  # The last round does not overshoot.
            _sweep(loss, rows, constant, per_row, order, state, n_violators, math.inf, 1.0)
        state[SWEEPS] += 1
        sweeps += 1
        visits += count + (rounds + 1) * one_round + special.columns.size // 16
    return sweeps, visits, gap, is_done


# Visit the first `count` rows of `order`, and move those that stay to its front. Returns their
# number, their gap, and the sum of their squared slopes.
@inner_kernel
def _sweep(
    loss: Any,
    rows: Rows,
    constant: float,
    per_row: Floats,
    order: Ints,
    state: Floats,
    count: int,
    cut: float,
    stride: float,
) -> tuple[int, float, float]:
    kept, gap, squares, gained = 0, 0.0, 0.0, 0.0
    for p in range(count):
        coming = order[min(p + AHEAD, count - 1)]
        fetch_row(rows, np.uint64(coming))
        prefetch(per_row, order[min(p + 2 * AHEAD, count - 1)] * per_row.shape[1])
        i = np.uint64(order[p])
        before = per_row[i, ALPHA]
        row_gap = _visit(loss, rows, constant, per_row, i, cut, stride)
        if row_gap >= 0:
            order[p], order[kept] = order[kept], order[p]
            kept, gap, squares = kept + 1, gap + row_gap, squares + per_row[i, SLOPE] ** 2
            gained += per_row[i, ALPHA] - before
    state[MASS] += gained
    return kept, gap, squares


# w = prox(v + tie·anchor). Returns how far the sweep left the special weights from that, squared.
@inner_kernel
def _move_anchors(w: Floats, special: _Special) -> float:
    columns, tie, l1, lower, upper, v, anchor, before, is_clipped = special
    distance = 0.0
    for k in range(columns.size):
        for plane in range(w.shape[1]):
            swept = w[columns[k], plane]
            v[k, plane] += swept - before[k, plane]
            point = shrunk = anchor[k, plane]
            for _ in range(2):  # About the old anchor, and then about the new.
                anchor[k, plane], free = point, v[k, plane] + tie[k] * point
                shrunk = free - min(max(free, -l1[k]), l1[k])
                point = min(max(shrunk, lower[k]), upper[k])
            if is_clipped:
                swept = min(max(swept, lower[k]), upper[k])
            distance += (point - anchor[k, plane]) ** 2 + (swept - anchor[k, plane]) ** 2
            w[columns[k], plane] = before[k, plane] = shrunk if is_clipped else point
    return distance


# A share t of the way to the loss's derivative gains at least  t G + t (1 - t) g - t² q‖Δu‖²/2,
# where G is the row's gap, and g is the entropy's least curvature on the way times ‖Δu‖²/2.
@inner_kernel
def _safe_share(gap: float, quadratic: float, resistance: float) -> float:
    return min((gap + quadratic) / (2 * quadratic + resistance + UNDERFLOW), 1.0)


# G ≥ a log(a/b) - (a - b), where a is c times the probability that u gives the row's own class, and
# b ≤ c·exp(-behind) is what the scores give. For a badly misjudged row that is far more than g,
# with which alone a visit would move its score by about 1.
@inner_kernel
def _gap_of_own(held: float, change: float, behind: float, cost: float) -> float:
    if behind <= 1 or held <= 0:
        return 0.0
    return held * (behind + math.log(held / cost)) - change


def _visit(loss: Any, *arguments: Any) -> float:
    """Update one row. Returns its duality gap on arrival, or -1 if it may be set aside.

    That is when it is at an end of its range, and pressed there by more than `cut`.
    """
    return (_visit_joint if isinstance(loss, _Joint) else _visit_two_class)(loss, *arguments)


# With m = y f, q = ‖z‖² and e the dual curvature, a hinge's best α is
#   clip(α + (1 - m - e α/c) / (q + e/c)).
# The logistic α moves toward c·σ(-m), by the share of the way that `_safe_share` gives.
@compiled_form(_visit, _TwoClass)
def _visit_two_class(
    loss: _TwoClass, rows: Rows, constant: float, per_row: Floats, i: Any, cut: float, stride: float
) -> float:
    w, _, most, dual_curvature, bounds = loss
    sign, cost, q, old = per_row[i, SIGN], per_row[i, COST], per_row[i, NORM], per_row[i, ALPHA]
    product = row_dot_within(rows, i, w, bounds) if bounds.size else row_dot(rows, i, w)
    margin = sign * (product + constant * w[-1] + per_row[i, OFFSET])
    if loss.is_logistic:
        share, wanted = old / cost, 1 / (1 + math.exp(margin))
        nearest_half = min(max(0.5, min(share, wanted)), max(share, wanted))
        variance = nearest_half * (1 - nearest_half) + UNDERFLOW
        change = cost * (wanted - share)
        quadratic = change * ((wanted - share) / variance) / 2
        gap = max(quadratic, _gap_of_own(cost - old, change, -margin, cost))
        new = old + change * _safe_share(gap, quadratic, q * change * change)
        slope = math.sqrt(2 * gap / cost)
    else:
        slope = 1 - margin - dual_curvature * old / cost
        if (old == 0 and slope < -cut) or (old == most * cost and slope > cut):
            per_row[i, SLOPE] = 0.0
            return -1.0
        new = min(max(old + stride * slope / (q + dual_curvature / cost), 0.0), most * cost)
        best = cost * (
            max(1 - margin, 0.0) / dual_curvature if dual_curvature else 1.0 * (margin < 1)
        )
        gap = abs((best - old) * (1 - margin - dual_curvature / 2 * (best + old) / cost))
    per_row[i, SLOPE], per_row[i, ALPHA] = slope * (new != old), new
    if new != old:
        add_row(rows, i, (new - old) * sign, w)
        w[-1] += (new - old) * sign * constant
    return gap


# Crammer and Singer's best u is the nearest to u + (e_y - f)/q that sums to 0 and is at most c e_y.
# So shift it to sum to 0, hold the entries that pass their limit, and repeat. The softmax's
# probabilities move toward softmax(f), by the share of the way that `_safe_share` gives.
@compiled_form(_visit, _Joint, FAST_MATH)
def _visit_joint(
    loss: _Joint, rows: Rows, constant: float, per_row: Floats, i: Any, cut: float, stride: float
) -> float:
    w, duals, scratch, is_smooth = loss
    scores, change, limit, k = scratch[0], scratch[1], scratch[2], w.shape[1]
    own, cost, q = int(per_row[i, SIGN]), per_row[i, COST], per_row[i, NORM]
    for j in range(k):
        scores[j], limit[j] = constant * w[-1, j], -duals[i, j]
    limit[own] += cost  # How far each u may rise, which is c times its probability.
    row_dots(rows, i, w, scores)
    scores[own] -= not is_smooth
    top, gap, total, squares = -math.inf, 0.0, 0.0, 0.0
    for j in range(k):
        top = max(top, scores[j])
    if is_smooth:
        behind = top - scores[own]
        for j in range(k):
            scores[j] = math.exp(scores[j] - top)
            total += scores[j]
        for j in range(k):
            wanted = scores[j] * (cost / total)
            change[j] = limit[j] - wanted
            gap += change[j] * change[j] / (max(limit[j], wanted) + UNDERFLOW) / 2
            squares += change[j] * change[j]
        quadratic, gap = gap, max(gap, _gap_of_own(limit[own], change[own], behind, cost))
        share = _safe_share(gap, quadratic, q * squares)
        for j in range(k):
            change[j] *= share
    else:
        contenders, count, before, shift = 0, k + 1, 0, math.inf
        for j in range(k):
            contenders += top - scores[j] <= cut
            gap += limit[j] * (top - scores[j])
            change[j] = (top - scores[j]) / max(q, 1e-12 / cost)
        if contenders == 1 and gap == 0:
            per_row[i, SLOPE] = 0.0
            return -1.0
        while count != before:
            before, count, total = count, 0, 0.0
            for j in range(k):
                is_free = change[j] - shift < limit[j]
                count, total = count + is_free, total + (change[j] if is_free else limit[j])
            shift = min(shift, total / max(count, 1))
        for j in range(k):
            change[j] = min(change[j] - shift, limit[j]) if gap else 0.0
    for j in range(k):
        duals[i, j] += change[j]
        w[-1, j] += constant * change[j]
    per_row[i, SLOPE], per_row[i, ALPHA] = math.sqrt(abs(gap) / cost), duals[i, own]
    if gap:
        add_row_to_each(rows, i, change, w)
    return abs(gap)
