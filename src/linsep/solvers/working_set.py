"""Which rows of a tall hinge problem are being solved for, and what the others add up to."""

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.runtime.arrays import Floats, Ints, Mask
from linsep.solvers.newton.method import Held
from linsep.solvers.request import Candidate
from linsep.solvers.shortfalls import Shortfalls

# A quantile is read from about this many of the rows below it.
QUANTILE_ROWS = 500
# A pull within this share of its limit is kept from it only by rounding.
SETTLED = 1e-12


class WorkingSet:
    """A row outside the set is held: at α = c if it is `_capped`, and at α = 0 if not."""

    def __init__(self, objective: BinaryObjective, theta: Floats, evidence: Floats) -> None:
        self.objective, self.theta = objective, theta
        self._rows: Ints = np.zeros(0, np.intp)
        self._shortfalls = Shortfalls(objective, theta, evidence)
        self._shortfall = self._latest = self._shortfalls.at(theta, self._rows)
        self._once_wrong, self._pull = self._rows, np.zeros(0)
        self._capped = np.zeros(objective.matrix.n_rows, bool)
        self._held = Held(np.zeros(objective.matrix.width))

    @property
    def candidate(self) -> Candidate:
        pull = self._limit(slice(None))
        pull *= self._capped
        pull[self._rows] = self._pull
        return Candidate(self.theta, pull, "newton on a working set")

    def problem(self) -> tuple[BinaryObjective, Candidate, Held]:
        part = self.objective.take(self._rows, self.objective.caps[self._rows])
        return part, Candidate(self.theta, self._pull, ""), self._held

    def start_afresh(self, size: int) -> float:
        """Take the nearest rows, each with α = c/2. Returns their typical distance."""
        return self._restart(self._nearest(size))

    def resume(self, size: int, pull: Floats) -> None:
        """Take the nearest rows, with the pulls of an earlier solution."""
        self._rows, self._pull = (
            np.arange(pull.size),
            self._in_range(pull, self._limit(slice(None))),
        )
        self.narrow(size, self._once_wrong)

    def widen(self) -> float:
        """After a plane that strayed too far, add the rows that it met first on its way."""
        way = np.abs(self._shortfall / (self._latest - self._shortfall))
        way[self._rows] = 0
        size = self._rows.size
        return self._restart(self._nearest(3 * size // 2) | ~(way > _smallest(way, 3 * size // 2)))

    def narrow(self, size: int, wrong: Ints) -> None:
        """Take the nearest rows, those whose α has yet to settle, and all that were ever wrong."""
        self._once_wrong = np.union1d(self._once_wrong, wrong)
        rows, pull = self._rows, self._pull
        unsettled = pull != self._limit(rows) * (self._shortfall[rows] > 0)
        chosen = self._nearest(size)
        chosen[self._once_wrong] = chosen[rows[unsettled]] = True
        self._switch_to(chosen)
        self._pull = self._limit(self._rows) * (self._shortfall[self._rows] > 0)
        self._pull[self._rows.searchsorted(rows[unsettled])] = pull[unsettled]

    def look(self, theta: Floats) -> tuple[Ints, Floats]:
        """The held rows that θ puts on the other side of the margin, and by how much."""
        self._latest = self._shortfalls.at(theta, self._rows)
        wrong = self._capped != (self._latest > 0)
        wrong[self._rows] = False
        rows = np.flatnonzero(wrong)
        return rows, np.abs(self._latest[rows])

    def accept(self, found: Candidate) -> None:
        self.theta, self._shortfall = found.theta, self._latest
        self._pull = self._in_range(found.pull, self._limit(self._rows))

    @staticmethod
    def _in_range(pull: Floats, limit: Floats) -> Floats:
        """Pulls that only rounding keeps from a bound are put on it."""
        share = pull / limit
        return limit * np.where(share > 1 - SETTLED, 1, np.maximum(share, 0))

    def _nearest(self, size: int) -> Mask:
        distance = self._shortfalls.distance(self._shortfall)
        return ~(distance > _smallest(distance, size))

    def _restart(self, chosen: Mask) -> float:
        self._switch_to(chosen)
        self._pull = self._limit(self._rows) / 2
        return float(np.abs(self._shortfall[self._rows]).mean())

    def _switch_to(self, chosen: Mask) -> None:
        capped = (self._shortfall > 0) & ~chosen
        changed = np.flatnonzero(capped != self._capped)
        alpha = self.objective.caps[changed] * (2.0 * capped[changed] - 1)
        force = self.objective.matrix.transpose_times_at(
            alpha * self.objective.signs[changed], changed
        )
        mass = self._held.mass + alpha.sum() if capped.any() else 0.0
        self._held = Held(self._held.force + force, float(mass))
        self._rows, self._capped = np.flatnonzero(chosen), capped

    def _limit(self, rows: Ints | slice) -> Floats:
        """The pull of α = c."""
        return self.objective.caps[rows] * self.objective.signs[rows]


def _smallest(values: Floats, count: int) -> float:
    """About the `count`-th smallest value, or infinity if that would take in most of them."""
    if 3 * count >= 2 * values.size:
        return np.inf
    stride = count // QUANTILE_ROWS | 1
    return float(np.partition(values[::stride], count // stride)[count // stride])
