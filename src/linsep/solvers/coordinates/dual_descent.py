"""Dual coordinate descent with shrinking, and Newton steps to finish when it stalls.

Each visit sets one row's α_i to its best value given the rest, and keeps w = Σ α_i y_i x_i. A free
intercept needs s = Σ α_i y_i to be 0. So scores use b + κ s, which pulls s toward 0 like a spring,
and after each sweep b takes that value: b is the multiplier of the constraint.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from linsep.certificates.joint import JointObjective
from linsep.certificates.losses import HINGE, LOGISTIC, SQUARED_HINGE
from linsep.runtime.arrays import Ints
from linsep.solvers.balance import balanced_dual
from linsep.solvers.coordinates.sweeps import CrammerSingerSweeps, TwoClassSweeps
from linsep.solvers.newton.method import Newton
from linsep.solvers.newton.solver import newton_candidates, origin
from linsep.solvers.request import Candidate, Objective, Request, Solver, likely_objective

# κ, as a share of a typical ‖x‖². A stiffer spring would shorten every step.
SPRING = 0.03
# Descent has stalled when, at its present rate, it would take more sweeps than the finisher costs.
# That is the most for a hinge on sparse rows, where each Newton step takes many products.
SPARSE_PATIENCE = {HINGE: 5000, SQUARED_HINGE: 5000, LOGISTIC: 1000}
DENSE_PATIENCE = 200
# The rate is checked this often, and measured over at least this many sweeps.
RATE_SWEEPS = 10
# Descent often picks up once the rows have sorted themselves, so it gets this share in any case.
TRIAL_SHARE = 0.05
# The first candidate is offered at this share of `tol`, going by the sweeps' own measure.
FIRST_AIM = 0.75
# A sweep measures each row's gap on arrival, and so misses about this share of its own gain.
UNCOUNTED = 0.7
# Rows that were set aside are looked at again each time the gap has fallen by this factor.
REVIEW_FACTOR = 50
# Nearly equal rows trade α back and forth, and hold up all the others. So after the first sweeps,
# rows with over twice the typical slope get extra visits.
EXTRA_VISITS = 10
SETTLING_SWEEPS = 6
# By then each step falls short of where its α will end, so it is lengthened (over-relaxation).
STRIDE, RESTLESS_STRIDE = 1.25, 1.6
# The finisher starts with σ‖x‖² at this, where its systems are still well conditioned.
FIRST_STIFFNESS = 10


def dual_descent(objective: Objective, request: Request) -> Iterator[Candidate]:
    descent = _Descent(objective, request)
    yield from descent.candidates(SPARSE_PATIENCE[objective.loss])
    softness = float(np.median(objective.caps)) * descent.typical_norm / FIRST_STIFFNESS
    # Far from the end, the w of a logistic α can be much worse than none.
    start = origin(objective) if objective.loss is LOGISTIC else descent.candidate
    if request.budget.exhausted:
        yield descent.candidate
    else:
        yield from newton_candidates(
            Newton(objective, start, softness, request.budget), request.tol
        )


def descent_then(finisher: Solver, objective: Objective, request: Request) -> Iterator[Candidate]:
    """For dense rows. Where descent stalls, it has at least found the rows near the margin."""
    descent = _Descent(objective, request)
    yield from descent.candidates(DENSE_PATIENCE)
    if request.budget.exhausted:
        yield descent.candidate
    else:
        start = request.start if objective.loss is LOGISTIC else descent.candidate
        yield from finisher(objective, replace(request, start=start))


class _Descent:
    def __init__(self, objective: Objective, request: Request) -> None:
        self.objective, self.tol, self.budget = objective, request.tol, request.budget
        self.random = np.random.default_rng(request.seed)
        start = request.start or origin(objective)
        dual = balanced_dual(objective, start.pull)
        self.sweeps = (
            CrammerSingerSweeps(objective, dual)
            if isinstance(objective, JointObjective)
            else TwoClassSweeps(objective, dual)
        )
        norms = self.sweeps.matrix.squared_row_norms
        self.typical_norm = float(np.median(norms[norms > 0])) if norms.any() else 1.0
        self.is_free = objective.penalty.free_intercept
        self.multiplier, self.spring = (
            start.theta[..., -1] * self.is_free,
            objective.matrix.constant,
        )
        if self.is_free:
            # With a small C, s stays small, and only a stiffer spring can carry b as far as ±1.
            reach = np.bincount(objective.labels, objective.caps).min()
            self.spring = max(SPRING * self.typical_norm, 1 / reach)

    @property
    def candidate(self) -> Candidate:
        theta = self.sweeps.w.T.copy()
        if self.is_free:
            theta[..., -1] = self.multiplier
        return Candidate(theta, self.sweeps.pull, "coordinate descent")

    def candidates(self, patience: int) -> Iterator[Candidate]:
        """Sweep until it stalls. Only a sweep of all the rows can tell that the gap is small."""
        n_rows, target = self.sweeps.matrix.n_rows, self.tol * FIRST_AIM
        rows: Ints = np.arange(n_rows)
        cut, review_at = math.inf, 0.0
        gaps = [1.0]
        while self.budget.spend():
            is_review = rows.size == n_rows
            rows, cut, gap = self._sweep(rows, cut)
            self.budget.report(f"gap about {min(gap, 1):.0e}")
            rate = min(gap / gaps[-1], 1.0) if gaps[-1] > 0 else 1.0
            present = gap * rate**UNCOUNTED
            if is_review and present <= target:
                yield self.candidate
                target /= 2
            if is_review:
                review_at = gap / REVIEW_FACTOR
            if gap <= review_at or present * rate <= target:
                rows = np.arange(n_rows)
            if gap > target and self.budget.steps > SETTLING_SWEEPS:
                self._revisit_restless(rows, cut)
            gaps.append(gap)
            is_due = len(gaps) % RATE_SWEEPS == 1 and len(gaps) > TRIAL_SHARE * patience
            if is_due and not len(gaps) + _to_go(gaps, target) < patience:
                return

    def _sweep(self, rows: Ints, cut: float) -> tuple[Ints, float, float]:
        """The rows that stay, the next cut, which is twice their typical slope, and their gap."""
        self.random.shuffle(rows)
        rows, gap = self._visit(rows, cut, STRIDE if self.budget.steps > SETTLING_SWEEPS else 1.0)
        if self.is_free:
            imbalance = self.sweeps.w[-1]
            self.multiplier = self.multiplier + self.spring * imbalance
            gap += self.spring * float(np.vdot(imbalance, imbalance))
        slopes, size = self.sweeps.slopes[rows], likely_objective(self.objective, self.sweeps.mass)
        typical = math.sqrt(slopes @ slopes / max(rows.size, 1))
        return rows, 2 * typical, gap / size if size else math.inf

    def _revisit_restless(self, rows: Ints, cut: float) -> None:
        restless = rows[np.abs(self.sweeps.slopes[rows]) > cut]
        self._visit(np.tile(restless, EXTRA_VISITS - 1), math.inf, RESTLESS_STRIDE)
        self._visit(restless, math.inf, 1.0)

    def _visit(self, rows: Ints, cut: float, stride: float) -> tuple[Ints, float]:
        return self.sweeps.sweep(rows, self.multiplier, self.spring, cut, stride)


def _to_go(gaps: list[float], target: float) -> float:
    """Sweeps until the gap is at `target`, if it falls on as it did in the later half of them."""
    span = max(len(gaps) // 4, RATE_SWEEPS)
    if len(gaps) < 2 * span:
        return 0.0
    earlier, later = np.median(np.reshape(gaps[-2 * span :], (2, span)), axis=1)
    if not 0 < later < earlier:
        return math.inf
    return span * math.log(later / target) / math.log(earlier / later)
