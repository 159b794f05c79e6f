"""The penalty (1-ρ)/2 ‖w‖² + ρ ‖w‖₁, and its part of the dual."""

from dataclasses import dataclass

import numpy as np

from linsep.certificates.rounding import allowance, total_at_most
from linsep.runtime.arrays import EPSILON, Floats


@dataclass(frozen=True)
class Penalty:
    """Vectors here have the intercept last. Unless it is free, it is penalised like a weight."""

    l1_ratio: float
    free_intercept: bool

    @property
    def ridge(self) -> float:
        return 1 - self.l1_ratio

    def penalised(self, theta: Floats) -> Floats:
        return theta[..., :-1] if self.free_intercept else theta

    def upper_bound(self, theta: Floats) -> float:
        size = np.abs(self.penalised(theta))
        return total_at_most(size * (self.ridge / 2 * size + self.l1_ratio))

    def dual_bound(self, gain: float, reach: Floats) -> float:
        """A lower bound on D = gain - R(v), for any v with |v| <= reach.

        R(v) = ‖max(|v| - ρ, 0)‖² / (2 (1-ρ)). For ρ = 1 it is 0 but needs ‖v‖∞ <= 1, so the dual
        point is scaled down until that holds. Being concave, the gain falls no faster.
        """
        reach = self.penalised(reach) * (1 + 2 * EPSILON)
        if not np.isfinite(reach.max()):
            return 0.0
        if self.l1_ratio == 1:
            bound = gain / max(1.0, float(reach.max()))
        else:
            excess = np.maximum(reach - self.l1_ratio, 0) if self.l1_ratio else reach
            bound = gain - total_at_most(excess * excess) / (2 * self.ridge)
        bound -= allowance(abs(gain), 1)
        return bound if bound > 0 else 0.0  # No objective is negative. NaN ends here too.


class _NoPenalty(Penalty):
    ridge = 0.0


NO_PENALTY = _NoPenalty(l1_ratio=0.0, free_intercept=True)
