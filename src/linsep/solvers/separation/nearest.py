"""The point of a convex hull that is nearest to the origin.

With the points (1, z_i) and the target (1, 0), a cone's residual r is 0 if the hull of the z_i
holds the origin. Otherwise θ = -r[1:] / r[0] is the shortest plane with every z_i·θ >= 1.
"""

from typing import NamedTuple

import numpy as np

from linsep.certificates.separation.rows import Tick
from linsep.runtime.arrays import Floats, Ints
from linsep.solvers.separation.cone import Cone

# A batch has this many rows for each column: twice the number at which random labels stop being
# separable, so that it is likely to hold a witness if there is one.
BATCH_ROWS_A_COLUMN = 4
LEAST_BATCH, MOST_BATCH = 100, 2000


class Estimate(NamedTuple):
    """Rows, and weights under which they balance, or nearly, as far as floats can tell."""

    rows: Ints
    weights: Floats


class NearestPoint:
    """It works in the columns that its points have touched, so wide sparse rows stay cheap.

    The weight of a `free` column does not count towards the plane's length. The first two points
    must then differ in sign there.
    """

    def __init__(self, width: int, tick: Tick, free: int | None = None) -> None:
        self._width, self._free = width, free
        self._columns = np.array([] if free is None else [free], dtype=np.intp)
        target = np.append(1.0, np.zeros(self._columns.size))
        self.cone = Cone(target, tick, None if free is None else 1)

    def add(self, rows: Ints, points: Floats, columns: Ints) -> None:
        """Take these rows into account. Their entries outside `columns` are 0."""
        new = np.setdiff1d(columns, self._columns, assume_unique=True)
        if new.size:
            self._columns = np.append(self._columns, new)
            self.cone.widen(new.size)
        order = np.argsort(self._columns)
        lifted = np.zeros((rows.size, 1 + self._columns.size))
        lifted[:, 0] = 1
        lifted[:, 1 + order[np.searchsorted(self._columns, columns, sorter=order)]] = points
        if self._free is not None and not self.cone.ids.size:
            self.cone.start_with(rows[:2], lifted[:2])
        self.cone.descend(rows, lifted)

    def direction(self) -> Floats:
        """A positive multiple of the plane."""
        theta = np.zeros(self._width)
        theta[self._columns] = -self.cone.residual[1:]
        return theta


def lowest(scores: Floats, count: int) -> Ints:
    """The positions of the lowest scores, in increasing order of position."""
    if scores.size <= count:
        return np.arange(scores.size)
    return np.sort(np.argpartition(scores, count)[:count])


def batch_size(width: int) -> int:
    """Rows to take in at once."""
    return min(LEAST_BATCH + BATCH_ROWS_A_COLUMN * width, MOST_BATCH)


def first_batch(signs: Floats, count: int) -> Ints:
    """A sample with as many rows of each sign as it can have, led by one of each."""
    rng = np.random.default_rng(0)
    sides = [rows for sign in (1, -1) if (rows := np.flatnonzero(signs == sign)).size]
    samples = [rng.choice(s, min(s.size, count // len(sides)), replace=False) for s in sides]
    return np.concatenate([s[:1] for s in samples] + [s[1:] for s in samples])
