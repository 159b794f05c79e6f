"""A guess, in floats, at few rows that balance and span as many rows as possible.

Take a basis of the rows. If minus its sum lies in their cone, the basis and the rows used balance.
If not, the residual is a plane with no row on its wrong side: drop the rows off it, and repeat.
"""

import numpy as np

from linsep.certificates.separation.rows import SignedRows
from linsep.runtime.arrays import Floats, Ints, Mask, Sparse
from linsep.solvers.separation.cone import Cone, new_directions
from linsep.solvers.separation.descent import CLEAR, descend, is_large
from linsep.solvers.separation.frame import frame_of
from linsep.solvers.separation.nearest import Estimate, batch_size, lowest

# A row of length 1 that is this near to a plane or a subspace is taken to lie in it.
FLAT = 1e-9
# Rows with a smaller gain than that still enter the cone, so that none is left on the borderline.
LEAST_GAIN = FLAT / 100
# A row is outside a span if it scores this much on a random plane through the span.
OUTSIDE = 10 * FLAT


def guess_overlap(Z: SignedRows) -> Estimate | None:
    """At most twice their rank in rows, and their weights."""
    frame, rows = frame_of(Z), np.arange(len(Z))
    if is_large(Z) and Z.sparse:
        rows = np.flatnonzero(descend(frame).scores < CLEAR)
        if not rows.size:
            return None
        frame = frame_of(Z.take(rows))
    points, lengths, _ = frame.matrix()
    weights = _balance_basis(points, Z) / lengths
    used = np.flatnonzero(weights)
    return Estimate(rows[used], weights[used]) if used.size else None


def _balance_basis(points: Floats | Sparse, Z: SignedRows) -> Floats:
    remaining, weights = abs(points).sum(axis=1) > 0, np.zeros(points.shape[0])
    cone = Cone(np.zeros(points.shape[1]), Z.tick)
    while remaining.any():
        basis = _basis(points, remaining, Z)
        cone.aim(-points[basis].sum(axis=0))
        gains = _approach(cone, points, remaining)
        if cone.reached:
            weights[basis] = 1
            weights[cone.ids] += cone.weights
            break
        off = remaining & (gains < -FLAT)
        if not off.any():
            break
        remaining &= ~off
    return weights


def _approach(cone: Cone, points: Floats | Sparse, allowed: Mask) -> Floats:
    """Bring the cone as near to its target as it gets. The result is each row's final gain."""
    before, gains = np.inf, np.zeros(allowed.size)
    while not cone.reached:
        gains = np.where(allowed, points @ (cone.residual / cone.distance), 0)
        batch = lowest(-gains, batch_size(points.shape[1]))
        batch = batch[gains[batch] > LEAST_GAIN]
        if not (batch.size and cone.distance < before):
            break
        before = cone.distance
        cone.descend(batch, _dense(points[batch]))
    return gains


def _basis(points: Floats | Sparse, allowed: Mask, Z: SignedRows) -> Ints:
    """Sample the rows that a random direction shows to be outside the span so far."""
    rng, width = np.random.default_rng(0), points.shape[1]
    q, basis, outside = np.zeros((width, 0)), np.arange(0), np.flatnonzero(allowed)
    while outside.size:
        Z.tick()
        sample = rng.choice(outside, min(outside.size, batch_size(width) // 2), replace=False)
        directions, chosen = new_directions(q, _dense(points[sample]), FLAT)
        if not chosen.size:
            break
        q, basis = np.hstack([q, directions]), np.append(basis, sample[chosen])
        probe = rng.normal(size=width)
        outside = np.flatnonzero(allowed & (np.abs(points @ (probe - q @ (probe @ q))) > OUTSIDE))
    return basis


def _dense(points: Floats | Sparse) -> Floats:
    return points if isinstance(points, np.ndarray) else points.toarray()
