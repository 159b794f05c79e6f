"""Mehrotra's predictor-corrector method, for every loss but the logistic, with any penalty.

Each step factors one Newton system and solves it twice: once aiming every product q·s at 0, to see
how far it could go, and once at a goal chosen from that, with the second-order term put back.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from linsep.runtime.arrays import Floats
from linsep.runtime.budget import Budget
from linsep.solvers.interior.pieces import Magnitudes, row_pieces
from linsep.solvers.request import Candidate, Objective
from linsep.solvers.systems.cholesky import Cholesky

MOST_STEPS = 300
# How much of the way to the boundary a step goes.
STEP_SHARE = 0.99
# A relative gap below which further steps only stir the rounding errors.
LEAST_GAP = 1e-15

Changes = list[tuple[Floats, Floats]]


class InteriorPoint:
    def __init__(self, objective: Objective) -> None:
        self.matrix, caps, penalty = objective.matrix, objective.caps, objective.penalty
        self.theta = np.zeros(objective.plane_shape)
        self._system = Cholesky(self.matrix)
        self._ridge = np.zeros(self.theta.shape)
        penalty.penalised(self._ridge)[:] = penalty.ridge
        self._penalised = penalty.penalised
        self._pieces = [row_pieces(objective)]
        if penalty.l1_ratio:
            # Start each q·s level with the rows', which puts the L1 term on the same central path.
            weight = float(caps.sum()) / self.matrix.n_rows
            reach = np.full(self._penalised(self.theta).shape, weight / penalty.l1_ratio)
            self._pieces.append(Magnitudes(penalty.l1_ratio, reach, weight))
            self._column_scale = self._penalised(
                np.sqrt(self.matrix.gram_diagonal(caps) / caps.sum())
            )

    @property
    def candidate(self) -> Candidate:
        rows, *columns = self._pieces
        theta = self.theta.copy()
        for l1 in columns:
            # Of a weight and its multiplier's room, one tends to 0: the smaller, each in its scale.
            room = l1.q.min(axis=0) / l1.q.sum(axis=0)
            weights = self._penalised(theta)
            weights[np.abs(weights) * self._column_scale < room] = 0
        return Candidate(theta, rows.pull(rows.q), "interior point")

    def steps(self, budget: Budget) -> Iterator[float]:
        """Step, and yield Σ q·s as a share of the objective: the gap, once θ matches the pulls."""
        rows = self._pieces[0]
        for _ in range(MOST_STEPS):
            if not (budget.spend() and self._step()):
                return
            size = np.abs(rows.pull(rows.q)).sum() / self.theta.ndim / 2
            gap = self._complementarity() / size
            budget.report(f"gap about {min(gap, 1):.0e}")
            yield gap
            if gap < LEAST_GAP:
                return

    def _step(self) -> bool:
        rows, *columns = self._pieces
        diagonal = self._ridge.copy()
        for l1 in columns:
            self._penalised(diagonal)[:] += l1.curvature()
        diagonal[..., -1] += not self.matrix.constant
        self._system.factor(rows.curvature(), diagonal)

        _, trial = self._direction([0.0] * len(self._pieces))
        t, now = self._longest_step(trial), self._complementarity()
        level = now / sum(pieces.weights.sum() for pieces in self._pieces)
        level *= (self._complementarity(t, trial) / now) ** 3
        goals = [
            level * pieces.weights - t * dq * ds
            for pieces, (dq, ds) in zip(self._pieces, trial, strict=True)
        ]
        direction, changes = self._direction(goals)
        t = self._longest_step(changes, STEP_SHARE)
        if not (t > 0 and np.isfinite(direction).all()):
            return False
        self.theta = self.theta + t * direction
        for pieces, (dq, ds) in zip(self._pieces, changes, strict=True):
            pieces.q, pieces.s = pieces.q + t * dq, pieces.s + t * ds
        return True

    def _direction(self, goals: Sequence[Floats | float]) -> tuple[Floats, Changes]:
        row_pull, *column_pulls = [
            pieces.pull(pieces.q + pieces.respond(goal, 0.0)[0])
            for pieces, goal in zip(self._pieces, goals, strict=True)
        ]
        force = self.matrix.transpose_times(row_pull) - self._ridge * self.theta
        for pull in column_pulls:
            self._penalised(force)[:] += pull
        direction = self._system.direction(force)
        moves = self.matrix.times(direction), self._penalised(direction)
        return direction, [
            pieces.respond(goal, move)
            for pieces, goal, move in zip(self._pieces, goals, moves, strict=False)
        ]

    def _longest_step(self, changes: Changes, share: float = 1.0) -> float:
        fastest_fall = -np.min(
            [
                [(dq / pieces.q).min(), (ds / pieces.s).min()]
                for pieces, (dq, ds) in zip(self._pieces, changes, strict=True)
            ]
        )
        return 1.0 if fastest_fall <= share else float(share / fastest_fall)

    def _complementarity(self, t: float = 0.0, changes: Changes | None = None) -> float:
        if changes is None:
            return float(sum(np.vdot(pieces.q, pieces.s) for pieces in self._pieces))
        return float(
            sum(
                np.vdot(pieces.q + t * dq, pieces.s + t * ds)
                for pieces, (dq, ds) in zip(self._pieces, changes, strict=True)
            )
        )
