"""Dual coordinate descent with shrinking, and Newton steps to finish when it stalls.

Each visit sets one α_i to its best value given the rest, and keeps w = Σ α_i y_i x_i. A free
intercept needs s = Σ α_i y_i to be 0. So scores use b + κ s, which pulls s toward 0 like a spring,
and after each sweep b takes that value: b is the multiplier of the constraint.
"""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.losses import HINGE, LOGISTIC, SQUARED_HINGE
from linsep.matrix.sparse import Arrays, SparseMatrix
from linsep.runtime.arrays import Floats, Ints
from linsep.runtime.kernels import kernel
from linsep.runtime.prefetch import prefetch
from linsep.solvers.newton.method import Newton
from linsep.solvers.newton.solver import newton_candidates
from linsep.solvers.request import Candidate, Request

LOSS_CODES = {HINGE: 0, SQUARED_HINGE: 1, LOGISTIC: 2}
# κ, as a share of a typical ‖x‖². A stiffer spring would shorten every step.
SPRING = 0.03
# Descent has stalled when this many sweeps do not cut the gap by this factor.
STALL_SWEEPS, STALL_FACTOR = 20, 3
# Rows that were set aside are looked at again each time the gap has fallen by this factor.
REVIEW_FACTOR = 50
# Nearly equal rows trade α back and forth, and hold up all the others. So after the first sweeps,
# rows whose slope is this many times the typical one get extra visits.
RESTLESS = 2
EXTRA_VISITS = 10
SETTLING_SWEEPS = 6
# The finisher starts with σ‖x‖² at this, where its systems are still well conditioned.
FIRST_STIFFNESS = 10


def dual_descent(objective: BinaryObjective, request: Request) -> Iterator[Candidate]:
    descent = _Descent(objective, request)
    target = request.tol / 2
    for gap in descent.reviews():
        if gap <= target:
            yield descent.candidate
            target /= 4
    softness = float(np.median(objective.caps)) * descent.typical_norm / FIRST_STIFFNESS
    start = descent.candidate
    if objective.loss is LOGISTIC:  # A stalled w can be much worse than none.
        start = start._replace(theta=0 * start.theta)
    yield from newton_candidates(Newton(objective, start, softness, request.budget), request.tol)


class _Descent:
    def __init__(self, objective: BinaryObjective, request: Request) -> None:
        self.objective, self.request = objective, request
        self.matrix = matrix = cast(SparseMatrix, objective.matrix)
        self.random = np.random.default_rng(request.seed)
        norms = matrix.squared_row_norms
        self.typical_norm = float(np.median(norms[norms > 0])) if norms.any() else 1.0
        self.is_free = objective.penalty.free_intercept
        # With a small C, s stays small, and only a stiffer spring can carry b as far as ±1.
        reach = np.bincount(objective.labels, objective.caps).min()
        self.spring = (
            max(SPRING * self.typical_norm, 1 / reach) if self.is_free else matrix.constant
        )
        self.slopes = np.zeros(matrix.n_rows)
        self.alpha, self.multiplier = np.zeros(matrix.n_rows), 0.0
        if request.start is not None:
            self.alpha = np.clip(request.start.pull * objective.signs, 0, None)
            if objective.loss.capped:
                self.alpha = np.minimum(self.alpha, objective.caps)
            self.multiplier = request.start.theta[-1] * self.is_free
        self.w = matrix.transpose_times(objective.pull(self.alpha))  # Its last entry is s.

    @property
    def candidate(self) -> Candidate:
        theta = self.w.copy()
        if self.is_free:
            theta[-1] = self.multiplier
        return Candidate(theta, self.objective.pull(self.alpha), "coordinate descent")

    def reviews(self) -> Iterator[float]:
        """Sweep until it stalls, and yield the relative gap that each sweep of all rows met."""
        budget, n_rows = self.request.budget, self.matrix.n_rows
        rows, cut, review_at = np.arange(n_rows), math.inf, 0.0
        gaps = [1.0] * STALL_SWEEPS
        while budget.spend():
            is_review = rows.size == n_rows
            rows, cut, gap = self._sweep(rows, cut)
            budget.report(f"gap about {min(gap, 1):.0e}")
            if is_review:
                review_at = max(gap / REVIEW_FACTOR, min(gap, self.request.tol) / 2)
                yield gap
            elif gap <= review_at:
                rows = np.arange(n_rows)
            gaps.append(gap)
            if len(gaps) == 2 * STALL_SWEEPS:
                earlier, later = np.median(np.reshape(gaps, (2, -1)), axis=1)
                if not STALL_FACTOR * later < earlier:
                    return
                del gaps[:STALL_SWEEPS]

    def _sweep(self, rows: Ints, cut: float) -> tuple[Ints, float, float]:
        rows, gap = self._visit(rows, cut)
        slopes = self.slopes[rows]
        typical = math.sqrt(slopes @ slopes / max(rows.size, 1))
        restless = rows[np.abs(slopes) > RESTLESS * typical]
        if self.request.budget.steps > SETTLING_SWEEPS:
            for _ in range(EXTRA_VISITS):
                restless, _ = self._visit(restless, math.inf)
        if self.is_free:
            self.multiplier += self.spring * self.w[-1]
            gap += self.spring * self.w[-1] ** 2
        size = self.alpha.sum() / 2
        return rows, 2 * typical, gap / size if size else math.inf

    def _visit(self, rows: Ints, cut: float) -> tuple[Ints, float]:
        objective = self.objective
        self.random.shuffle(rows)
        columns = objective.signs, objective.caps, self.matrix.squared_row_norms, self.alpha
        settings = LOSS_CODES[objective.loss], self.multiplier, self.spring, cut
        kept, gap = _sweep(self.matrix.arrays, rows, columns, settings, self.w, self.slopes)
        return rows[:kept], gap


# With m = y f and q = ‖x‖² + κ, the best α solves
#   hinge          α = clip(α₀ + (1 - m) / q, 0, c)
#   squared hinge  α = max(α₀ + (1 - m - α₀/2c) / (q + 1/2c), 0)
#   logistic       logit(α/c) + m + q (α - α₀) = 0, by Newton steps in the logit.
# A row at a bound, and pressed against it by more than `cut`, leaves `rows`. Returns how many
# stay, and the sum of their duality gaps on arrival. `slopes` keeps the slope of each that moved.
@kernel
def _sweep(
    arrays: Arrays,
    rows: Ints,
    columns: tuple[Floats, Floats, Floats, Floats],
    settings: tuple[int, float, float, float],
    w: Floats,
    slopes: Floats,
) -> tuple[int, float]:
    indptr, indices, data = arrays
    signs, caps, norms, alpha = columns
    loss, multiplier, spring, cut = settings
    kept, gap, balance = 0, 0.0, w[-1]
    for visit in range(rows.size):
        if visit + 4 < rows.size:
            prefetch(indptr, rows[visit + 4])
            first = indptr[rows[visit + 2]]
            for p in range(first, min(indptr[rows[visit + 2] + 1], first + np.uint64(128)), 8):
                prefetch(data, p)
                prefetch(indices, p)
        i = np.uint64(rows[visit])
        score = multiplier + spring * balance
        for p in range(indptr[i], indptr[i + np.uint64(1)]):
            score += data[p] * w[indices[p]]
        margin, old, cap, q = signs[i] * score, alpha[i], caps[i], norms[i] + spring
        slope = 1 - margin - (old / (2 * cap) if loss == 1 else 0.0)
        if loss == 2:
            logit = math.log(old / (cap - old)) if 0 < old < cap else -margin - math.log1p(q * cap)
            new = cap / (1 + math.exp(-logit))
            slope = logit + margin + q * (new - old)
            gap += new * (1 - new / cap) * slope * slope / 2
            logit -= min(max(slope / (1 + q * new * (1 - new / cap)), -2.0), 2.0)
            new = cap / (1 + math.exp(-logit))
        elif (old == 0 and slope < -cut) or (loss == 0 and old == cap and slope > cut):
            continue
        elif loss == 1:
            new = max(old + slope / (q + 1 / (2 * cap)), 0.0)
            gap += cap * slope * slope if margin < 1 else old * (margin - 1 + old / (4 * cap))
        else:
            new = min(max(old + slope / q, 0.0), cap)
            gap += cap * max(slope, 0.0) - old * slope
        rows[kept] = i
        kept += 1
        slopes[i] = slope if new != old else 0.0
        if new != old:
            alpha[i], change = new, (new - old) * signs[i]
            balance += change
            for p in range(indptr[i], indptr[i + np.uint64(1)]):
                w[indices[p]] += change * data[p]
    w[-1] = balance
    return kept, gap
