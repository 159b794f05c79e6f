"""Non-negative least squares that takes its columns a batch at a time.

    minimise ‖target - Σ u_i p_i‖ over u >= 0

This is Lawson and Hanson's active set method on an updated QR factorisation. Unlike SciPy's, it
resumes where it stopped, can be interrupted, and lets several points enter in one step.
"""

import numpy as np
import scipy.linalg

from linsep.certificates.separation.rows import Tick
from linsep.runtime.arrays import Floats, Ints

# A residual, a gain or a new direction this small beside its terms may be nothing but rounding.
NOISE = 4e-15
# The target is reached once the residual is this small beside it, or beside the weights.
REACHED = 2e-14
# New directions whose sizes differ by more than this factor are made orthogonal once more.
CANCELLATION = 2**10
# One point enters in a step for each this many coordinates, up to a limit.
COORDINATES_PER_ENTRY = 6
MOST_ENTRIES = 64
# Only rounding can make the method cycle, so this many steps for each point are ample.
STEPS_PER_POINT = 3


class Cone:
    """`ids` names the points in use, whose `weights` are positive. Points have length about 1.

    If a coordinate is `pinned`, the sum must be exactly 0 there. The residual then holds that
    constraint's multiplier in its place.
    """

    def __init__(self, target: Floats, tick: Tick, pinned: int | None = None) -> None:
        self.target, self.residual = target, target
        self.ids: Ints = np.zeros(0, dtype=np.intp)
        self.weights = np.zeros(0)
        self._q, self._r = np.zeros((target.size, 0), order="F"), np.zeros((0, 0), order="F")
        self._tick, self._pinned = tick, pinned

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.residual))

    @property
    def reached(self) -> bool:
        size = max(float(np.linalg.norm(self.target)), self.weights.sum())
        return self.distance <= REACHED * size

    def aim(self, target: Floats) -> None:
        self.target = target
        self._settle()

    def widen(self, extra: int) -> None:
        """Add coordinates in which the target and the points in use are 0."""
        self.target, self.residual = (np.pad(v, (0, extra)) for v in (self.target, self.residual))
        self._q = np.pad(self._q, ((0, extra), (0, 0)))

    def start_with(self, ids: Ints, points: Floats) -> None:
        """A pinned problem needs a start that meets its constraint with positive weights."""
        self._enter(ids, points)
        self._settle()

    def descend(self, ids: Ints, points: Floats) -> None:
        """Move as near to the target as these points and those in use allow.

        A point's gain is its product with the residual r. Those of the largest gain enter, until
        none has p·r > 0, which is the condition for the minimum.
        """
        lengths = np.linalg.norm(points, axis=1)
        barred = np.zeros(ids.size, dtype=bool)
        most = entries = int(np.clip(self.target.size // COORDINATES_PER_ENTRY, 1, MOST_ENTRIES))
        for _ in range(STEPS_PER_POINT * ids.size):
            if self.reached:
                return
            gains = points @ self.residual / lengths
            gains[barred | np.isin(ids, self.ids)] = 0
            best = np.argsort(-gains)[:entries]
            best = best[gains[best] > NOISE * self.distance]
            if not best.size:
                return
            self._enter(ids[best], points[best])
            self._settle()
            stayed = int(np.isin(ids[best], self.ids).sum())
            # A lone point that drops out at once owes its gain to rounding, and would come back.
            barred[best] = not stayed and best.size == 1
            # Next time, offer half as many again as have stayed.
            entries = min(most, stayed + stayed // 2 + 1)

    def _enter(self, ids: Ints, points: Floats) -> None:
        directions, chosen = new_directions(self._q, points, NOISE)
        k, size = self.ids.size, self.ids.size + chosen.size
        q, r = np.empty((self.target.size, size), order="F"), np.zeros((size, size), order="F")
        q[:, :k], q[:, k:], r[:k, :k] = self._q, directions, self._r
        r[:, k:] = np.triu(q.T @ points[chosen].T, -k)
        self._q, self._r = q, r
        self.ids = np.append(self.ids, ids[chosen])
        self.weights = np.append(self.weights, np.zeros(chosen.size))

    def _settle(self) -> None:
        """Walk towards the least squares weights, dropping each point whose weight reaches 0."""
        while self.ids.size:
            self._tick()
            goal = self._least_squares()
            blocked = np.flatnonzero(~(goal > 0))
            if not blocked.size:
                self.weights = goal
                break
            now = self.weights[blocked]
            shares = np.divide(now, now - goal[blocked], out=np.zeros(now.size), where=now > 0)
            share = np.nan_to_num(shares).min()
            if share:
                self.weights = np.maximum(self.weights + share * (goal - self.weights), 0)
            for position in blocked[~(shares > share)][::-1]:
                self._drop(position)
        self.residual = self._rejection(self._shifted_target())

    def _least_squares(self) -> Floats:
        coordinates = self._shifted_target() @ self._q
        return scipy.linalg.lapack.dtrtrs(self._r, coordinates)[0]

    def _shifted_target(self) -> Floats:
        """The target, moved along the pinned coordinate until its projection is 0 there."""
        if self._pinned is None or not self.ids.size:
            return self.target
        row, shifted = self._q[self._pinned], self.target.copy()
        shifted[self._pinned] += self._rejection(self.target)[self._pinned] / (row @ row)
        return shifted

    def _rejection(self, vector: Floats) -> Floats:
        """Projecting twice leaves even a tiny remainder orthogonal to the points in use."""
        for _ in range(2):
            vector = vector - self._q @ (vector @ self._q)
        return vector

    def _drop(self, position: int) -> None:
        size = self.ids.size - 1
        q, r = self._q, self._r
        if position < size:
            q, r = scipy.linalg.qr_delete(
                q, r, position, which="col", overwrite_qr=True, check_finite=False
            )
        self._q, self._r = q[:, :size], r[:size, :size]
        kept = np.arange(size + 1) != position
        self.ids, self.weights = self.ids[kept], self.weights[kept]


def new_directions(q: Floats, points: Floats, tolerance: float) -> tuple[Floats, Ints]:
    """Orthonormal columns that extend `q`, and the independent points that they come from."""
    remainder = (points / np.linalg.norm(points, axis=1, keepdims=True)).T
    for _ in range(2):
        remainder = remainder - q @ (q.T @ remainder)
    directions, r, order = scipy.linalg.qr(
        remainder, mode="economic", pivoting=True, check_finite=False
    )
    sizes = np.abs(np.diagonal(r))[: len(q) - q.shape[1]]
    count = np.count_nonzero(sizes > tolerance)
    directions = directions[:, :count]
    if count > 1 and sizes[count - 1] < sizes[0] / CANCELLATION:
        # Cancellation among the new points has magnified what they still held of `q`.
        directions = np.linalg.qr(directions - q @ (q.T @ directions))[0]
    return directions, order[:count]
