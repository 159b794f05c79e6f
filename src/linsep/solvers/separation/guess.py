"""A candidate plane or witness, from floats on a working set of rows."""

from dataclasses import dataclass, replace

import numpy as np

from linsep.certificates.separation.rows import SignedRows
from linsep.runtime.arrays import Floats, Ints
from linsep.solvers.separation.descent import descend, is_large
from linsep.solvers.separation.frame import frame_of
from linsep.solvers.separation.nearest import (
    Estimate,
    NearestPoint,
    batch_size,
    first_batch,
    lowest,
)
from linsep.solvers.separation.stop import OutOfTime

# A plane will do once every row scores this share of the least score in the working set.
WIDE_ENOUGH = 0.1
# Dense passes are dear, so descent sees at most this many rows for each column.
DESCENT_ROWS = 16


@dataclass(frozen=True)
class Guess:
    """The rows that matter most, with a plane for all rows or else weights that balance them."""

    rows: Ints
    weights: Floats | None = None
    plane: Floats | None = None


def guess(Z: SignedRows) -> Guess:
    """Find the nearest point of the working set's hull, add the rows that score lowest, repeat."""
    frame, count = frame_of(Z), batch_size(Z.width)
    if is_large(Z):
        sample = Z if Z.sparse else Z.take(np.sort(first_batch(Z.signs, DESCENT_ROWS * Z.width)))
        plane = descend(replace(frame, Z=sample)).plane
        scores = Z.times(plane)
        batch = lowest(scores, count)
        if scores.min() > 0:
            return Guess(batch, plane=plane)
    else:
        batch = first_batch(Z.signs, count)

    nearest, lengths = NearestPoint(Z.width, Z.tick), np.ones(len(Z))
    cone = nearest.cone
    try:
        while True:
            before = cone.distance
            points, lengths[batch], columns = frame.points(batch)
            nearest.add(batch, points, columns)
            if cone.reached:
                return Guess(cone.ids, weights=cone.weights / lengths[cone.ids])
            plane = frame.plane(nearest.direction())
            scores = Z.times(plane)
            stalled = not cone.distance < before
            if stalled or scores.min() > max(0, WIDE_ENOUGH * scores[cone.ids].min()):
                return Guess(np.union1d(cone.ids, lowest(scores, Z.width)[:count]), plane=plane)
            batch = lowest(scores, count)
    except OutOfTime as stop:
        stop.nearest = Estimate(cone.ids, cone.weights / lengths[cone.ids])
        raise
