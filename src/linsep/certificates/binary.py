"""The two-class objective, bounded from above by a plane and from below by a dual point.

    P(w, b) = penalty(w) + Σ c_i loss(y_i (w·x_i + b))
    D(α)    = Σ gain(α_i) - R(Σ α_i y_i x_i)   <=   min P

for any α in the loss's range, with Σ α_i y_i = 0 if the intercept is free. Every figure allows
for its own rounding, so the bounds hold for the exact values that X stores.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from linsep.certificates.certificate import Problem
from linsep.certificates.losses import LOSSES, Loss
from linsep.certificates.penalty import Penalty
from linsep.certificates.rounding import allowance, exact_dot, total, total_at_most
from linsep.inputs.two_class import TwoClassRows
from linsep.matrix.base import Matrix
from linsep.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class BinaryObjective:
    """`caps` holds each c_i. The hinge loss with every c_i infinite is the hard margin."""

    matrix: Matrix
    signs: Floats
    caps: Floats
    loss: Loss
    penalty: Penalty

    @classmethod
    def of(cls, problem: Problem, rows: TwoClassRows) -> "BinaryObjective":
        penalty = Penalty(problem.l1_ratio, problem.intercept == "free")
        return cls(rows.matrix, rows.signs, problem.C * rows.weights, LOSSES[problem.loss], penalty)

    @property
    def plane_shape(self) -> tuple[int, ...]:
        return (self.matrix.width,)

    @property
    def labels(self) -> Ints:
        return (self.signs > 0).view(np.int8)

    def take(self, rows: Ints, caps: Floats) -> "BinaryObjective":
        return replace(self, matrix=self.matrix.take(rows), signs=self.signs[rows], caps=caps)

    def pull(self, alpha: Floats) -> Floats:
        """u = α y, so that v = Zᵀu."""
        return alpha * self.signs

    def least_margins(self, plane: Floats) -> Floats:
        """A lower bound on each y_i (w·x_i + b), for plane = (w, b) in the user's coordinates."""
        margins, error = self.matrix.enclose_times(centred(plane, self.matrix))
        margins *= self.signs
        margins -= error
        return margins

    def upper_bound(self, plane: Floats) -> float:
        """At least P(w, b). For the hard margin, that of the plane scaled to just separate."""
        margins, penalty = self.least_margins(plane), self.penalty.upper_bound(plane)
        if math.isinf(self.caps[0]):
            least = float(margins.min())
            bound = penalty / least / least if least > 0 else math.inf
        else:
            bound = penalty + total_at_most(self.caps * self.loss.value(margins))
        return bound + allowance(bound, 1) if bound < math.inf else math.inf

    def admits(self, alpha: Floats) -> bool:
        """Whether α lies in the loss's range."""
        below_caps = not self.loss.capped or (alpha <= self.caps).all()
        return bool(below_caps and alpha.min() >= 0 and alpha.max() < math.inf)

    def lower_bound(self, alpha: Floats) -> float:
        """At most min P, for any α that `admits` accepts.

        Doubles seldom balance exactly. So this bounds D at the balanced point that comes from
        scaling the heavier class by 1 - δ, which moves each term by at most δ of its size.
        """
        (v, v_error), magnitude = self.matrix.enclose_transpose_times(self.pull(alpha))
        gains = self.loss.gain(alpha, self.caps)
        gain_size = total(np.abs(gains)) + 2 * total(alpha)  # Covers the parts of each formula.
        delta = 0.0
        if self.penalty.free_intercept:
            # The heavier class holds at least half of Σα. Rounding aside, 2 would do in place of 3.
            delta = 3 * (abs(v[-1]) + v_error[-1]) / magnitude[-1] if magnitude[-1] else 1.0
        gain = total(gains) - allowance(gain_size, alpha.size) - delta * gain_size
        reach = np.abs(v)
        reach += v_error
        reach += delta * magnitude
        return self.penalty.dual_bound(float(gain), reach)


def centred(plane: Floats, matrix: Matrix) -> Floats:
    """θ = (w, b + w·centre), whose last entry is exact but for one rounding."""
    if plane.ndim == 2:
        return np.array([centred(line, matrix) for line in plane])
    return np.append(plane[:-1], exact_dot(plane[:-1], matrix.centre, plane[-1]))


def uncentred(theta: Floats, matrix: Matrix) -> Floats:
    """The plane (w, b) in the user's coordinates."""
    return np.append(theta[:-1], -exact_dot(theta[:-1], matrix.centre, -theta[-1]) + 0.0)
