"""Piecewise linear terms c·max_j r_j, as an interior point method holds them.

Each has multipliers q_j > 0 that sum to c, and slacks s_j = ξ - r_j > 0. A step aims the products
q_j s_j at a goal. With a = q/s and e = goal/s - q, it has dq = e - a·ds and Σ dq = 0.
Arrays have a line for each j.
"""

import numpy as np

from linsep.certificates.joint import JointObjective
from linsep.certificates.losses import HINGE
from linsep.runtime.arrays import Floats
from linsep.solvers.request import Objective


class Pieces:
    """`weights` shares the goal out, so that a row of weight 2 behaves as two rows."""

    def __init__(self, values: Floats, caps: Floats, weights: Floats) -> None:
        self.weights = np.broadcast_to(weights, values.shape)
        self.s = 1 + values.max(axis=0) - values
        self.q = caps / self.s / (1 / self.s).sum(axis=0)

    def pull(self, q: Floats) -> Floats:
        """The pull on the scores of multipliers q, or of a change in them."""
        raise NotImplementedError

    def curvature(self) -> Floats:
        raise NotImplementedError

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        """dq and ds, when the scores change by `move`."""
        raise NotImplementedError


class Hinges(Pieces):
    """c·max(1 - y f, 0), at f = 0."""

    def __init__(self, signs: Floats, caps: Floats) -> None:
        self.signs = signs
        super().__init__(np.array([np.ones(caps.size), np.zeros(caps.size)]), caps, caps)

    def pull(self, q: Floats) -> Floats:
        return q[0] * self.signs

    def curvature(self) -> Floats:
        self._give = self.s / self.q
        self._curvature = 1 / (self._give[0] + self._give[1])
        return self._curvature

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        unmoved = goal / self.q - self.s  # ds, if q stayed.
        change = self._curvature * (unmoved[0] - unmoved[1] - self.signs * move)
        dq = np.array([change, -change])
        return dq, unmoved - self._give * dq


class Magnitudes(Hinges):
    """ρ |w| = 2ρ·max(-w/2, w/2), at w = 0. `reach` is a generous guess at each |w|."""

    def __init__(self, l1_ratio: float, reach: Floats, weight: float) -> None:
        self.signs = np.ones(reach.shape)
        self.s = np.array([reach, reach])
        self.q = np.full(self.s.shape, float(l1_ratio))
        self.weights = np.full(self.s.shape, weight)

    def pull(self, q: Floats) -> Floats:
        return (q[0] - q[1]) / 2


class SquaredHinges(Pieces):
    """c·max(1 - y f, 0)², at f = 0. It has one multiplier, α, whose slack is α/2c - (1 - y f)."""

    def __init__(self, signs: Floats, caps: Floats) -> None:
        self.signs, self.weights, self._ease = signs, caps[None], 1 / (2 * caps)
        self.q, self.s = 4 * self.weights, np.ones(self.weights.shape)

    def pull(self, q: Floats) -> Floats:
        return q[0] * self.signs

    def curvature(self) -> Floats:
        self._give = self.s / self.q
        self._curvature = 1 / (self._give[0] + self._ease)
        return self._curvature

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        unmoved = goal / self.q - self.s
        dq = self._curvature * (unmoved - self.signs * move)
        return dq, unmoved - self._give * dq


class Rivals(Pieces):
    """c·max_j ([j ≠ y] + f_j - f_y), at f = 0."""

    def __init__(self, objective: JointObjective) -> None:
        self.objective = objective
        super().__init__(np.where(objective.own, 0.0, 1.0), objective.caps, objective.caps)

    def pull(self, q: Floats) -> Floats:
        return self.objective.pull(q * ~self.objective.own)

    def curvature(self) -> Floats:
        self._curvature = self.q / self.s
        self._leader = self._curvature.argmax(axis=0)[None]
        return self._curvature

    def respond(self, goal: Floats | float, move: Floats | float) -> tuple[Floats, Floats]:
        if isinstance(move, np.ndarray):  # Measured from the leader's, its huge a cancels nothing.
            move = move - np.take_along_axis(move, self._leader, axis=0)
        wanted = goal / self.s - self.q
        rise = (wanted + self._curvature * move).sum(axis=0) / self._curvature.sum(axis=0)
        ds = rise - move + np.zeros(self.s.shape)
        return wanted - self._curvature * ds, ds


def row_pieces(objective: Objective) -> Pieces:
    if isinstance(objective, JointObjective):
        return Rivals(objective)
    return (Hinges if objective.loss is HINGE else SquaredHinges)(objective.signs, objective.caps)
