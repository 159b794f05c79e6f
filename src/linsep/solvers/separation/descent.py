"""A first look at a problem with thousands of both rows and columns.

L-BFGS minimises Σ max(0, 1 - z·θ)² with products alone. It soon separates what is separable by
a fair margin, and otherwise shows which rows are in the way.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from linsep.certificates.separation.rows import SignedRows
from linsep.runtime.arrays import Floats
from linsep.solvers.separation.frame import Frame

# Up to this many rows or columns, an active set method is quick without any help.
LARGE = 500
# L-BFGS stops after this many steps, or at one that lowers the loss by less than this share.
MOST_STEPS = 1000
LEAST_GAIN = 1e-6
# A row with this score is out of the way. Two that contradict each other cannot both have it.
CLEAR = 0.25


class Descent(NamedTuple):
    plane: Floats  # In the coordinates of the data.
    scores: Floats  # In those of the frame.


def is_large(Z: SignedRows) -> bool:
    return min(len(Z), Z.width) > LARGE


def descend(frame: Frame) -> Descent:
    points, _, columns = frame.matrix()
    # Columns of equal length even out the curvature.
    lengths = np.sqrt((points * points).sum(axis=0))
    stretch = 1 / np.where(lengths > 0, lengths, 1)

    def loss(theta: Floats) -> tuple[float, Floats]:
        frame.Z.tick()
        shortfall = np.maximum(1 - points @ (theta * stretch), 0)
        if shortfall.max() < 1 - CLEAR:
            return 0.0, np.zeros(theta.size)  # Good enough: a zero gradient ends the search.
        return shortfall @ shortfall / 2, -(shortfall @ points) * stretch

    options = {"maxiter": MOST_STEPS, "ftol": LEAST_GAIN}
    found = minimize(loss, np.zeros(columns.size), jac=True, method="L-BFGS-B", options=options)
    direction = np.zeros(frame.Z.width)
    direction[columns] = found.x * stretch
    return Descent(frame.plane(direction), points @ direction[columns])
