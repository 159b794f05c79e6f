"""The method of multipliers for the two-class hinges, on the rows near the margin, as one kernel.

These are the rounds of `multipliers`, which gives the sources. `semismooth` has their steps.

On most problems a step's arithmetic costs less than the NumPy calls that `newton` makes for it,
and those calls hold the GIL, which keeps classes and folds from running side by side.

Rows far from the margin are set aside with their α as it is (shrinking). Now and then a *review*
of all the rows brings back those that have come near.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from linsep.certificates.losses import PiecewiseQuadratic
from linsep.certificates.objective import Objective
from linsep.data.matrix import CALL
from linsep.data.row_kernels import BLOCK_ROWS, Rows, dot_each
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import UNDERFLOW, Floats, Ints
from linsep.runtime.kernels import fast_kernel, inner_kernel
from linsep.solvers.hessians import factor_work
from linsep.solvers.multipliers import (
    FAR,
    MOST_STEPS,
    PATIENCE,
    Corners,
    MethodOfMultipliers,
    mean_cost,
    narrowing,
    progressed,
)
from linsep.solvers.request import QUOTA, Candidate, Request
from linsep.solvers.semismooth import AllRows, Scratch, System, Weights, corner, minimise

# Rows stay in play within this many times the last round's move of the scores, or this share of
# the smoothing.
MOVES_IN_REACH, SMOOTHING_IN_REACH = 2.0, 0.5
# The system is solved among the free rows while they are fewer than this share of the columns.
ROWS_SHARE = 0.8
# A factor of this many unknowns takes about half a second, during which it cannot be stopped.
MOST_UNKNOWNS = 3500
# With fewer rows than this, shrinking saves less than it costs.
LEAST_ROWS = 200
# A weight with no ridge is lent this share of the curvature that one free row gives it.
LENT_CURVATURE = 1e-4
# Among the rows, digits are lost in proportion to a row's curvature times ‖z‖².
MOST_ROW_STIFFNESS = 1e11
# The weights have run away if the rows that are aside lose this share of the objective.
RUNAWAY = 0.2
# Rows go aside while this many are left for each weight. The reach falls by at most this factor.
LEAST_ROWS_A_WEIGHT, MOST_NARROWING = 12, 8
# A review is due once the steps have cost this many reviews.
REVIEWS_APART = 2.0
# No row is set aside while a factor costs this many passes, since more steps would cost more.
FACTOR_PASSES = 4
# The work of a step or a review for each row, besides the row's entries.
ROW_WORK = 20
# A pass of more work than this is shared among threads. It then comes with this many NumPy calls.
LARGE_PASS, REVIEW_CALLS = 500 * CALL, 30

# A row's state. One that let the weights run away while it was aside is kept until the end is near.
ASIDE, IN_PLAY, WRONGLY_ASIDE, KEPT = range(4)
# What the kernel does next.
SCORING, REVIEWING, CHOOSING, FETCHING, MOVING, STEPPING, ENDED = range(7)

STATE = np.dtype(
    [
        # These never change. The loss gives the first three.
        ("dual_curvature", float),
        ("most", float),
        ("objective_per_multiplier", float),
        ("constant", float),
        ("aim", float),
        ("stiffness", float),  # A row's curvature times this must be under 1 among the rows.
        ("row_work", float),
        ("review_work", float),
        ("most_rows", int),  # In a system among the rows.
        ("most_changes", int),  # To the Gram matrix, in one step.
        ("fewest_in_play", int),
        ("is_large", bool),  # Whether Python does the scoring and the fetching.
        # The kernel returns when it reaches one of these.
        ("most_steps", int),
        ("most_work", float),
        # The whole solve.
        ("stage", int),
        ("steps", int),
        ("work", float),
        ("smoothing", float),
        ("guess", float),
        ("best", float),
        ("idle", int),
        ("n_members", int),  # Of the system among the rows, or AMONG_COLUMNS.
        # The last round.
        ("round_steps", int),
        ("round_move", float),
        ("gap", float),
        ("alpha_sum", float),
        ("size", float),
        ("has_strayed", bool),  # If it did, it was cut short, and the multipliers stay.
        # The rows in play. They were within `chosen_reach` of the margin when last chosen, and
        # serve until the scores have `moved` as far as `reach` since the last review.
        ("n_in_play", int),
        ("step_work", float),
        ("alpha_aside", float),
        ("chosen_reach", float),
        ("next_reach", float),
        ("reach", float),
        ("moved", float),
        ("reviewed_reach", float),
        ("reviewed_work", float),
        ("is_restart", bool),  # No round has ended at this θ, so the review judges nothing.
    ]
)
# The same with its fields as attributes, as kernels take it. Python reads those slowly.
RECORD = np.dtype((np.record, STATE))


class _Shrinking(NamedTuple):
    states: Ints
    leverages: Floats  # Empty if they are all 1.
    offsets: Floats  # Empty if there are none.
    reviewed: Floats  # θ at the last review.


def can_hold(width: int, n_free: int) -> bool:
    """Whether its systems are small enough, with room for more rows to become free."""
    return min(width, 1.25 * n_free) <= MOST_UNKNOWNS


class ActiveSetNewton(MethodOfMultipliers):
    def __init__(
        self, objective: Objective, request: Request, start: Candidate, most_work: float = math.inf
    ) -> None:
        super().__init__(objective, request, start)
        self._most_work = most_work
        matrix, loss = objective.matrix, cast(PiecewiseQuadratic, objective.loss)
        n_rows, width, penalty = matrix.n_rows, matrix.width, objective.penalty
        signs, costs = (_writable(array[0]) for array in (loss.targets, loss.costs))
        shortfalls, shares, centres = np.zeros((3, n_rows))
        v, floor, diagonal, direction, scales, reviewed = np.zeros((6, width))
        if start.dual.any():
            shares[:] = centres[:] = loss.multipliers(start.dual)[0] / costs
            v[:] = matrix.transpose_times(shares * costs * signs)
        in_system, places = np.zeros(n_rows, bool), np.arange(n_rows, dtype=np.uint32)
        self._loss = AllRows(
            signs, costs, shortfalls, shares, centres, in_system, places, places.copy()
        )

        cost, (norm, without_ridge) = mean_cost(objective), objective.shared(_sizes)
        np.multiply(without_ridge, LENT_CURVATURE * min(cost / self._width, 1 / norm), out=floor)
        self._weights = Weights(self.theta[0], v, penalty.ridge, floor, diagonal, direction)
        most_rows = int(min(ROWS_SHARE * width, n_rows, MOST_UNKNOWNS))
        size = width if width <= MOST_UNKNOWNS and n_rows > most_rows else most_rows
        kept, factor = np.empty((2, size, size))
        block = np.empty((BLOCK_ROWS if size == width else 1, width))
        self._system = System(kept, factor, np.empty(size, np.intp), scales, block)

        may_shrink = n_rows >= LEAST_ROWS
        self._shrinking = _Shrinking(
            np.full(n_rows, IN_PLAY, np.int8),
            objective.shared(_leverages) if may_shrink else v[:0],
            v[:0] if objective.offsets is None else _writable(objective.offsets[0]),
            reviewed,
        )
        pass_work = matrix.product_work()
        is_large = pass_work > LARGE_PASS or matrix.is_mostly_centre or not matrix.has_rows_in_order
        settings = (
            loss.dual_curvature,
            loss.most_share,
            loss.objective_per_multiplier,
            matrix.constant,
            self.aim,
            cost * norm / MOST_ROW_STIFFNESS,
            pass_work / n_rows + ROW_WORK,
            pass_work + ROW_WORK * n_rows + is_large * REVIEW_CALLS * CALL,
            most_rows,
            QUOTA // matrix.gram_work + 1,
            LEAST_ROWS_A_WEIGHT * min(width, n_rows // 100),
            is_large,
        )
        zeros = (0,) * (len(STATE.names or ()) - len(settings))
        memory = np.array([settings + zeros], STATE)
        state, self._state, self._record = memory[0], memory[0], memory.view(RECORD)[0]
        state["smoothing"], state["guess"], state["best"] = self.smoothing, math.inf, math.inf
        state["next_reach"] = start.reach if may_shrink else math.inf
        state["is_restart"] = state["has_strayed"] = True
        self._fetch(self._loss.in_play[: 0 if is_large else n_rows])

    @property
    def dual(self) -> Floats:
        return (self._loss.shares * self._loss.costs * self._loss.signs)[None]

    def rounds(self, most_steps: int = MOST_STEPS) -> Iterator[float]:
        """The kernel goes from round to round by itself, until it meets the aim or a limit."""
        budget, state, loss = self.budget, self._state, self._loss
        while budget.spend(0):  # The steps are counted once they are taken.
            before, work = int(state["steps"]), float(state["work"])
            if before >= most_steps or work >= self._most_work or state["stage"] == ENDED:
                return
            state["most_steps"] = min(before + budget.max_steps - budget.steps, most_steps)
            state["most_work"] = min(work + QUOTA, self._most_work)
            while not (is_met := self._run()) and state["stage"] in (SCORING, FETCHING):
                if state["stage"] == SCORING:
                    scores = self.objective.scores(self.theta)[0]
                    np.subtract(1, np.multiply(scores, loss.signs, out=scores), loss.shortfalls)
                    del scores
                else:
                    self._fetch(loss.in_play[: state["n_in_play"]])
                state["stage"] += 1
            budget.steps += int(state["steps"]) - before
            budget.report_gap(state["guess"])
            if is_met:
                yield float(state["guess"])
                # The kernel only updates v, which so keeps the rounding of its largest terms ever.
                self._weights.v[:] = self.objective.matrix.transpose_times(self.dual)[0]

    def _run(self) -> bool:
        data = self._rows, self._loss, self._weights, self.corners, self._system, self._scratch
        return bool(run_rounds(*data, self._shrinking, self._record))

    def _fetch(self, in_play: Ints) -> None:
        """Make room for these rows. Those of a large matrix may be quicker to read in a copy."""
        matrix = self.objective.matrix
        count = in_play.size
        self._scratch = Scratch._make([*np.empty((7, count)), *np.empty((2, count), np.intp)])
        if self._state["is_large"]:
            self._rows, self._loss.places[in_play] = matrix.rows_among(in_play.astype(np.intp))
        else:
            self._rows = matrix.rows


def _writable(array: Floats) -> Floats:
    """Numba would compile the kernel again for a read-only array, or one with gaps."""
    return array if array.flags.carray else array.copy()


def _sizes(objective: Objective) -> tuple[float, Floats]:
    """A typical ‖z‖², and the mean square of each column that has no ridge. The others get 0."""
    matrix, penalty = objective.matrix, objective.penalty
    squares = matrix.typical_squares if penalty.is_strongly_convex else matrix.mean_squares
    without_ridge = np.where(squares > 0, squares, 1) * (penalty.ridge == 0)
    return float(matrix.typical_squares.sum()) + UNDERFLOW, without_ridge


def _leverages(objective: Objective) -> Floats:
    """How many times as far as a typical row's each score may move, if that can differ much.

    Few rows hold the weight of a rare category in place, so the scores of those rows move most.
    """
    matrix = objective.matrix
    if not isinstance(matrix, SparseMatrix) or matrix.n_rows < LEAST_ROWS_A_WEIGHT * matrix.width:
        return np.zeros(0)
    squares = matrix.leverages
    return (
        np.maximum(squares / (np.median(squares[:: squares.size // 500 | 1]) + UNDERFLOW), 1) ** 0.5
    )


# Returns whether a round has met the aim, on all the rows. If none has, `state.stage` says why not.
@fast_kernel
def run_rounds(
    rows: Rows,
    loss: AllRows,
    weights: Weights,
    corners: Corners,
    system: System,
    scratch: Scratch,
    shrinking: _Shrinking,
    state: Any,
) -> bool:
    theta, (states, _, offsets, reviewed) = weights.theta, shrinking
    while True:
        if state.stage == SCORING:
            if state.is_large:
                return False
            for i in range(states.size):
                scratch.chosen[i] = i
            dot_each(rows, scratch.chosen, theta, loss.shortfalls)
            b = state.constant * theta[-1]
            for i in range(states.size):
                score = loss.shortfalls[i] + b + (offsets[i] if offsets.size else 0.0)
                loss.shortfalls[i] = 1 - loss.signs[i] * score
            state.stage = REVIEWING

        if state.stage == REVIEWING:
            lost = 0.0 if state.is_restart else _gap_aside(loss, states, state) / state.size
            state.guess, state.work = state.guess + lost, state.work + state.review_work
            state.stage, state.is_restart = CHOOSING, lost > RUNAWAY
            if state.is_restart:  # Back to the last review, with the rows that would stop it.
                for j in range(theta.size):
                    theta[j] = reviewed[j]
                state.stage, state.has_strayed = SCORING, True
                state.next_reach = 1.25 * state.reviewed_reach
                continue
            if state.guess <= state.aim:  # Most likely the end, so the choice is put off.
                return True

        if state.stage == CHOOSING:
            for j in range(theta.size):
                reviewed[j] = theta[j]
            state.reviewed_reach, state.reviewed_work = state.next_reach, state.work
            state.moved, state.reach, state.alpha_aside = 0.0, math.inf, 0.0
            _choose(loss, shrinking, state, states.size, theta.size)
            state.stage = FETCHING
            if state.is_large:
                return False

        if state.stage != STEPPING:
            state.best, state.idle = progressed(state.guess, state.best, state.idle)
            if state.idle == PATIENCE:
                state.stage = ENDED
                return False
            if not state.has_strayed:
                factor = narrowing(state.round_steps, state.smoothing)
                state.smoothing /= factor
                for p in range(state.n_in_play):
                    loss.centres[loss.in_play[p]] = loss.shares[loss.in_play[p]]
                for k in range(corners.columns.size):
                    corners.centre[0, k] = corner(corners, k, theta[corners.columns[k]])[0]
                    corners.sigma[k] *= factor
            state.stage, state.round_steps, state.round_move = STEPPING, 0, 0.0

        if not minimise(rows, loss, weights, corners, system, scratch, state):
            return False
        for k in range(corners.columns.size):  # What it may cost to move to the proximal point.
            slope = corner(corners, k, theta[corners.columns[k]])[0]
            distance = abs(slope - corners.centre[0, k]) / corners.sigma[k]
            state.gap += distance * (abs(slope) + corners.l1[k] + corners.costs[k])
        state.size = (
            state.objective_per_multiplier * (state.alpha_sum + state.alpha_aside) + UNDERFLOW
        )
        state.guess, state.has_strayed = state.gap / state.size, state.moved >= state.reach
        state.stage = MOVING if state.guess < math.inf else ENDED
        is_met, is_whole = state.guess <= state.aim, state.n_in_play == states.size
        if state.stage == ENDED or (is_met and is_whole):
            return is_met

        reach = max(MOVES_IN_REACH * state.round_move, SMOOTHING_IN_REACH * state.smoothing)
        if state.chosen_reach < math.inf:
            reach = max(reach, state.chosen_reach / MOST_NARROWING)
        if state.n_in_play <= state.fewest_in_play:
            reach = max(reach, min(state.chosen_reach, 1.0))
        state.next_reach = reach if states.size >= LEAST_ROWS else math.inf
        is_due = state.work - state.reviewed_work >= REVIEWS_APART * state.review_work
        if (is_due or is_met or state.has_strayed) and not is_whole:
            state.stage = SCORING
        elif 2 * state.next_reach < state.chosen_reach:
            if is_whole:
                state.stage = CHOOSING
            else:
                _choose(loss, shrinking, state, state.n_in_play, theta.size)


# The duality gap of the rows that are aside, but now on the other side of the margin.
@inner_kernel
def _gap_aside(loss: AllRows, states: Ints, state: Any) -> float:
    gap = 0.0
    for i in range(states.size):
        room = loss.shortfalls[i] * (1 if loss.shares[i] > 0 else -1)
        if (room < 0) & (states[i] == ASIDE):
            gap -= loss.costs[i] * room * (1.0 if state.most == 1 else -room)
            states[i] = WRONGLY_ASIDE
    if gap <= RUNAWAY * state.size:
        is_near_the_end = state.guess + gap / state.size < FAR
        for i in range(states.size):
            is_freed = (states[i] == WRONGLY_ASIDE) | (states[i] == KEPT) & is_near_the_end
            states[i] = IN_PLAY if is_freed else states[i]
    return gap


# Among all the rows, or `among` that are in play. A row stays in play if its α has yet to settle,
# or its score is within reach of the margin.
@inner_kernel
def _choose(loss: AllRows, shrinking: _Shrinking, state: Any, among: int, width: int) -> None:
    _, costs, shortfalls, shares, centres, in_system, _, in_play = loss
    states, leverages, reach, most = shrinking[0], shrinking[1], state.next_reach, state.most
    passes, n_free = FACTOR_PASSES * (state.row_work - ROW_WORK) * states.size, 0
    for p in range(states.size if factor_work(width) > passes else 0):
        n_free += (shares[p] > 0) & (shares[p] < most)
    if factor_work(min(n_free, width)) > passes:
        reach = math.inf
    count, aside = 0, 0.0
    for p in range(among):
        i = np.uint64(p if among == states.size else in_play[p])
        room = shortfalls[i] if shares[i] > 0 else -shortfalls[i]
        is_near = not room > (reach * leverages[i] if leverages.size else reach)
        is_kept = states[i] >= WRONGLY_ASIDE
        stays = is_near | (shares[i] > 0) & (shares[i] < most) | in_system[i] | is_kept
        centres[i] = centres[i] if stays else shares[i]
        states[i], in_play[np.uint64(count)] = KEPT if is_kept else stays, i
        count += stays
        aside += costs[i] * shares[i] * (not stays)
    state.n_in_play, state.chosen_reach = count, reach
    state.alpha_aside += aside
    state.reach = min(state.reach, state.moved + reach) if count < states.size else math.inf
    state.step_work = count * state.row_work + factor_work(min(count, width, MOST_UNKNOWNS)) / 2 + 1
