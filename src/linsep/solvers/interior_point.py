"""Mehrotra's predictor-corrector method, for every loss but the logistic, with any penalty.

It is the sure way: a few dozen steps, whatever the scales of the columns and of C. A step factors
one Newton system and solves it twice: once aiming every product q·s at 0, to see how far it could
go, and once at a goal chosen from that, with the second-order term put back.

Source: Mehrotra (1992), "On the implementation of a primal-dual interior point method".
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from linsep.certificates.objective import Objective
from linsep.runtime.arrays import UNDERFLOW, Array, Floats, Ints, inner, namespace, summed
from linsep.runtime.budget import Budget, OutOfTime
from linsep.solvers.multipliers import mean_cost
from linsep.solvers.newton import LEAST_CURVATURE, Newton
from linsep.solvers.request import EXACT_GAP, Candidate, Request
from linsep.solvers.systems import Direct

NAME = "interior point"
MOST_STEPS = 300
# How much of the way to the boundary a step goes.
STEP_SHARE = 0.99
# At this gap an interior point is close enough to tell which rows are on the margin.
HANDOVER_GAP = 1e-10
# Newton steps then land on the optimum. They take the scores to be off by this, for the largest α.
POLISH_REACH, POLISH_STEPS = 4e-4, 30

Changes = list[tuple[Floats, Floats]]


def interior_point(objective: Objective, request: Request) -> Iterator[Candidate]:
    method = _InteriorPoint(objective)
    gaps = method.steps(request.budget)
    for gap in gaps:
        if gap <= request.aim / 2:
            yield method.candidate
        if gap <= HANDOVER_GAP:
            break
    close, xp = method.candidate, objective.loss.xp
    if not request.budget.exhausted:
        reach = POLISH_REACH / (float(xp.max(abs(close.dual) / objective.loss.costs)) + UNDERFLOW)
        polish = Newton(objective, request.exactly(), close._replace(reach=min(reach, 1)))
        yield next(polish.candidates(POLISH_STEPS))._replace(solver=NAME)
    yield close
    for _ in gaps:
        yield method.candidate


class _Terms(ABC):
    """Multipliers q > 0 and slacks s > 0, whose products a step aims at a goal.

    `weights` shares the goal out, so that a row of weight 2 behaves as two rows. Terms of the
    penalty act on the weights in `columns`, and the others on the scores.
    """

    q: Floats
    s: Floats
    weights: Floats
    columns: Ints

    @abstractmethod
    def dual(self, q: Floats) -> Floats:
        """Minus the derivative that multipliers q stand for."""

    @abstractmethod
    def curvature(self) -> Floats: ...

    @abstractmethod
    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        """dq and ds, when the scores or weights change by `move`."""

    def advance(self, t: float, dq: Floats, ds: Floats) -> None:
        self.q, self.s = self.q + t * dq, self.s + t * ds

    def _start_maximum(self, values: Floats, costs: Floats) -> None:
        """For c·max_j r_j: the q_j sum to c, and s_j = ξ - r_j."""
        xp = namespace(values)
        self.weights = xp.broadcast_to(costs, values.shape)
        self.s = 1 + xp.max(values, axis=0) - values
        self.q = costs / self.s / summed(1 / self.s, axis=0)


class _Hinges(_Terms):
    """c·max(1 - y f, 0)."""

    def __init__(self, signs: Floats, costs: Floats, shortfalls: Floats) -> None:
        self.signs = signs
        self._start_maximum(_pair(shortfalls, 0 * shortfalls), costs)

    def dual(self, q: Floats) -> Floats:
        return q[0, ...] * self.signs

    def curvature(self) -> Floats:
        self._give = self.s / self.q
        self._curvature = 1 / (self._give[0, ...] + self._give[1, ...])
        return self._curvature

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        unmoved = goal / self.q - self.s  # ds, if q stayed.
        change = self._curvature * (unmoved[0, ...] - unmoved[1, ...] - self.signs * move)
        dq = _pair(change, -change)
        return dq, unmoved - self._give * dq


class _Magnitudes(_Hinges):
    """l1 |w| = 2 l1·max(-w/2, w/2). Each q·s starts level with the rows', on one central path."""

    def __init__(self, columns: Ints, l1: Floats, n_planes: int, weight: float) -> None:
        self.columns, self.signs = columns, np.ones(1)
        self.q = np.broadcast_to(l1, (2, n_planes, l1.size))
        self.s, self.weights = weight / self.q, np.full(self.q.shape, weight)

    def dual(self, q: Floats) -> Floats:
        return (q[0] - q[1]) / 2


class _SquaredHinges(_Terms):
    """c·max(1 - y f, 0)². It has one multiplier, α, whose slack is α/2c - (1 - y f)."""

    def __init__(self, signs: Floats, costs: Floats, shortfalls: Floats) -> None:
        self.signs, self.weights, self._dual_curvature = signs, costs, 1 / (2 * costs)
        self.q = 2 * costs * (1 + (abs(shortfalls) + shortfalls) / 2)
        self.s = 1 + (abs(shortfalls) - shortfalls) / 2

    def dual(self, q: Floats) -> Floats:
        return q * self.signs

    def curvature(self) -> Floats:
        self._give = self.s / self.q
        self._curvature = 1 / (self._give + self._dual_curvature)
        return self._curvature

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        unmoved = goal / self.q - self.s
        dq = self._curvature * (unmoved - self.signs * move)
        return dq, unmoved - self._give * dq


class _Limits(_Terms):
    """side·(w - limit) >= 0. A slack may start away from that, and steps close the `residual`."""

    def __init__(self, columns: Ints, side: int, limits: Floats, reach: Floats, weight: float):
        self.columns, self.side, self.limits = columns, side, limits
        self.s = np.maximum(-side * limits, reach)
        self.q, self.weights = weight / self.s, np.full(self.s.shape, weight)
        self._residual = -side * limits - self.s

    def dual(self, q: Floats) -> Floats:
        return q * self.side

    def curvature(self) -> Floats:
        return self.q / self.s

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        ds = self.side * move + self._residual
        return (goal - self.q * ds) / self.s - self.q, ds

    def advance(self, t: float, dq: Floats, ds: Floats) -> None:
        super().advance(t, dq, ds)
        self._residual *= 1 - t


class _Rivals(_Terms):
    """c·max_j ([j ≠ y] + f_j - f_y), at f = 0."""

    def __init__(self, own: Floats, costs: Floats) -> None:
        self._own = own
        self._start_maximum(1 - own, costs)

    def dual(self, q: Floats) -> Floats:
        alpha = q * (1 - self._own)
        return self._own * summed(alpha, axis=0) - alpha

    def curvature(self) -> Floats:
        self._curvature = self.q / self.s
        self._leader = namespace(self.q).argmax(self._curvature, axis=0, keepdims=True)
        return self._curvature

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        if not isinstance(move, float):  # From the leader's, whose huge q/s then cancels nothing.
            move = move - namespace(move).take_along_axis(move, self._leader, axis=0)
        wanted = goal / self.s - self.q
        rise = summed(wanted + self._curvature * move, axis=0) / summed(self._curvature, axis=0)
        ds = rise - move + namespace(rise).zeros_like(self.s)
        return wanted - self._curvature * ds, ds


class _InteriorPoint:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.theta = objective, np.zeros(objective.shape)
        loss, penalty, weight = objective.loss, objective.penalty, mean_cost(objective)
        if loss.is_joint:
            self._rows: _Terms = _Rivals(loss.targets, loss.costs)
        else:
            shortfalls = 1 - loss.targets * objective.scores(self.theta)
            kind = _SquaredHinges if loss.is_smooth else _Hinges
            self._rows = kind(loss.targets, loss.costs, shortfalls)
        self._weights: list[_Terms] = []
        squares = objective.matrix.mean_squares
        self._scales = np.sqrt(np.where(squares > 0, squares, 1)) + 0 * self.theta
        if (columns := np.flatnonzero(penalty.l1)).size:
            self._weights.append(_Magnitudes(columns, penalty.l1[columns], loss.n_planes, weight))
        for side, limits in ((1, penalty.lower), (-1, penalty.upper)):
            if (columns := np.flatnonzero(np.isfinite(limits))).size:
                reach = 1 / self._scales[:, columns]
                self._weights.append(_Limits(columns, side, limits[columns], reach, weight))
        self._terms = [self._rows, *self._weights]
        self._total_weight = sum(float(summed(terms.weights)) for terms in self._terms)
        self._floor = LEAST_CURVATURE**2 * weight * self._scales**2 * penalty.unpenalised

    @property
    def candidate(self) -> Candidate:
        """Of a slack and its multiplier, one tends to 0: the smaller, each in its own scale."""
        theta = self.theta.copy()
        for terms in self._weights:
            weights, scales = theta[:, terms.columns], self._scales[:, terms.columns]
            if isinstance(terms, _Limits):
                is_held = terms.s * scales < terms.q / (scales * terms.weights)
                theta[:, terms.columns] = np.where(is_held, terms.limits, weights)
            else:
                room = terms.q.min(axis=0) / terms.q.sum(axis=0)
                theta[:, terms.columns] = np.where(np.abs(weights) * scales < room, 0, weights)
        return Candidate(theta, self._rows.dual(self._rows.q), NAME)

    def steps(self, budget: Budget) -> Iterator[float]:
        """Step, and yield Σ q·s as a share of the objective: the gap, once θ matches Zᵀu."""
        with suppress(OutOfTime):
            for _ in range(MOST_STEPS):
                if not (budget.spend() and self._step(budget)):
                    return
                size = float(summed(abs(self._rows.dual(self._rows.q)))) / 2 + UNDERFLOW
                gap = self._complementarity() / size * (1 + self.objective.loss.is_joint)
                budget.report_gap(gap)
                yield gap
                if gap < EXACT_GAP:
                    return

    def _step(self, budget: Budget) -> bool:
        diagonal = self.objective.penalty.ridge + self._floor
        for terms in self._weights:
            diagonal[:, terms.columns] += terms.curvature()
        system = Direct(self.objective, self._rows.curvature(), diagonal, budget)

        _, trial = self._direction(system, [0.0] * len(self._terms))
        t, now = self._longest_step(trial), self._complementarity()
        level = now / self._total_weight * (self._complementarity(t, trial) / now) ** 3
        goals = [
            level * terms.weights - t * dq * ds
            for terms, (dq, ds) in zip(self._terms, trial, strict=True)
        ]
        direction, changes = self._direction(system, goals)
        t = self._longest_step(changes, STEP_SHARE)
        if not (t > 0 and np.isfinite(direction).all()):
            return False
        self.theta = self.theta + t * direction
        for terms, change in zip(self._terms, changes, strict=True):
            terms.advance(t, *change)
        return True

    def _direction(self, system: Direct, goals: Sequence[Floats | float]) -> tuple[Floats, Changes]:
        matrix, aimed = self.objective.matrix, list(zip(self._terms, goals, strict=True))
        of_rows, *of_weights = [
            terms.dual(terms.q + terms.respond(goal, 0.0)[0]) for terms, goal in aimed
        ]
        descent = matrix.transpose_times(of_rows) - self.objective.penalty.ridge * self.theta
        for terms, dual in zip(self._weights, of_weights, strict=True):
            descent[:, terms.columns] += dual
        direction = system.direction(descent)
        moves = matrix.times(direction), *(direction[:, terms.columns] for terms in self._weights)
        return direction, [
            terms.respond(goal, move) for (terms, goal), move in zip(aimed, moves, strict=True)
        ]

    def _longest_step(self, changes: Changes, share: float = 1.0) -> float:
        fastest_fall = -np.min(
            [
                [_least(dq / terms.q), _least(ds / terms.s)]
                for terms, (dq, ds) in zip(self._terms, changes, strict=True)
            ]
        )
        return 1.0 if fastest_fall <= share else float(share / fastest_fall)

    def _complementarity(self, t: float = 0.0, changes: Changes | None = None) -> float:
        if changes is None:
            return float(sum(inner(terms.q, terms.s) for terms in self._terms))
        return float(
            sum(
                inner(terms.q + t * dq, terms.s + t * ds)
                for terms, (dq, ds) in zip(self._terms, changes, strict=True)
            )
        )


# NumPy's own methods are quicker than the standard's functions, which counts on small problems.
def _pair(first: Array, second: Array) -> Array:
    if isinstance(first, np.ndarray):
        return np.array([first, second])
    return namespace(first).stack([first, second])


def _least(values: Array) -> float:
    return values.min() if isinstance(values, np.ndarray) else float(namespace(values).min(values))
