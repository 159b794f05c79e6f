"""The parts of an objective as Newton's method sees them: a pull and a curvature at each score.

A kink has no curvature, so it is rounded off by the augmented Lagrangian. Its pull becomes the
nearest allowed one to centre + σ (target - score). The centre is the multiplier. When it moves to
the pull after each minimisation, the minimisers reach the true optimum, even for a fixed σ.
"""

from typing import NamedTuple

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.joint import JointObjective
from linsep.certificates.losses import LOGISTIC, SQUARED_HINGE
from linsep.runtime.arrays import Floats
from linsep.solvers.request import Objective


class Local(NamedTuple):
    """Minus the first derivative in each score, and the second."""

    pull: Floats
    curvature: Floats


class Term:
    def at(self, scores: Floats) -> Local:
        raise NotImplementedError


class Kink(Term):
    """A term with a multiplier. Its value is the largest pull·(target - score) over its range."""

    def __init__(self, target: Floats, stiffness: Floats, centre: Floats) -> None:
        self.target, self.stiffness = target, stiffness
        self.recentre(centre, 1.0)

    def recentre(self, pull: Floats, tightening: float) -> None:
        self.centre, self.stiffness = pull, self.stiffness * tightening
        self.anchor = pull + self.stiffness * self.target

    def travel(self, pull: Floats) -> float:
        """How far the multiplier is about to move, in units of the objective."""
        change = pull - self.centre
        return float(np.vdot(change, change / self.stiffness))

    def slack(self, scores: Floats, pull: Floats) -> float:
        """The true term less what `pull` accounts for: this term's part of the duality gap."""
        raise NotImplementedError


class Ramp(Kink):
    """Pulls between `low` and `high`: 0 to c y for the hinge, and -ρ to ρ for ρ |w|."""

    def __init__(
        self, target: Floats, low: Floats, high: Floats, stiffness: Floats, centre: Floats
    ) -> None:
        self.low, self.high = low, high
        super().__init__(target, stiffness, np.minimum(np.maximum(centre, low), high))

    def at(self, scores: Floats) -> Local:
        free = self.anchor - self.stiffness * scores
        pull = np.maximum(free, self.low)
        np.minimum(pull, self.high, out=pull)
        return Local(pull, self.stiffness * (pull == free))

    def slack(self, scores: Floats, pull: Floats) -> float:
        short = self.target - scores
        return float(np.maximum((self.low - pull) * short, (self.high - pull) * short).sum())


class CrammerSinger(Kink):
    """Pulls that sum to 0 in each row, at most c on its own class and at most 0 on the others."""

    def __init__(self, objective: JointObjective, stiffness: Floats, centre: Floats) -> None:
        self.caps, self.high = objective.caps, objective.own * objective.caps
        super().__init__(objective.own.astype(float), stiffness, centre)

    def at(self, scores: Floats) -> Local:
        """Michelot's projection: shift the pulls to sum to 0, hold those that pass their limit."""
        free = self.anchor - self.stiffness * scores
        inside = np.ones(free.shape, bool)
        count = np.full(free.shape[1], len(free))
        while True:
            shifted = free - np.where(inside, free, self.high).sum(axis=0) / count
            over = shifted - self.high
            inside &= (over < 0) | (over == over.min(axis=0))
            count, before = inside.sum(axis=0), count
            if np.array_equal(count, before):
                break
        pull = np.where(inside, shifted, self.high)
        pull -= inside * (pull.sum(axis=0) / count)  # The shift was rounded at the scale of σ.
        return Local(pull, self.stiffness * inside)

    def slack(self, scores: Floats, pull: Floats) -> float:
        leads = scores - self.target
        return float(np.vdot(self.high - pull, leads.max(axis=0) - leads))


class SquaredHinge(Term):
    def __init__(self, objective: BinaryObjective) -> None:
        self.signs, self.stiffness = objective.signs, 2 * objective.caps

    def at(self, scores: Floats) -> Local:
        curvature = self.stiffness * (scores * self.signs < 1)
        return Local(curvature * (self.signs - scores), curvature)


class EasedSquaredHinge(Kink):
    """The squared hinge through a multiplier, for when 2c is too stiff for Newton's steps."""

    def __init__(self, objective: BinaryObjective, stiffness: Floats, centre: Floats) -> None:
        self.caps = objective.caps
        super().__init__(objective.signs, stiffness, centre)

    def at(self, scores: Floats) -> Local:
        free = self.anchor - self.stiffness * scores
        share = (free * self.target > 0) / (1 + self.stiffness / (2 * self.caps))
        return Local(share * free, share * self.stiffness)

    def slack(self, scores: Floats, pull: Floats) -> float:
        short, half = 1 - scores * self.target, pull * self.target / (2 * self.caps)
        inside = np.maximum(short, 0)
        return float(self.caps @ (np.square(inside - half) + 2 * half * (inside - short)))


class Logistic(Term):
    def __init__(self, objective: BinaryObjective) -> None:
        self.signs, self.caps = objective.signs, objective.caps

    def at(self, scores: Floats) -> Local:
        wrong = np.exp(scores * self.signs)
        wrong += 1
        np.reciprocal(wrong, out=wrong)  # The probability given to the wrong class.
        alpha = self.caps * wrong
        curvature = alpha * np.subtract(1, wrong, out=wrong)
        alpha *= self.signs
        return Local(alpha, curvature)


class Softmax(Term):
    def __init__(self, objective: JointObjective) -> None:
        self.objective = objective

    def at(self, scores: Floats) -> Local:
        masses = np.exp(scores - scores.max(axis=0))
        masses *= self.objective.caps / masses.sum(axis=0)
        return Local(self.objective.pull(masses * ~self.objective.own), masses)


def loss_term(objective: Objective, pull: Floats, softness: float) -> Term:
    """`softness` is the width, in scores, over which a hinge is rounded off: σ = c / softness."""
    if objective.loss is LOGISTIC:
        return Softmax(objective) if isinstance(objective, JointObjective) else Logistic(objective)
    stiffness = objective.caps / softness
    if isinstance(objective, JointObjective):
        return CrammerSinger(objective, stiffness, pull)
    if objective.loss is SQUARED_HINGE:
        return (
            SquaredHinge(objective)
            if softness <= 1
            else EasedSquaredHinge(objective, stiffness, pull)
        )
    limit = objective.caps * objective.signs
    return Ramp(objective.signs, np.minimum(limit, 0), np.maximum(limit, 0), stiffness, pull)
