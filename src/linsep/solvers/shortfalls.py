"""How far each row is inside the margin, read only where that can have changed sign.

A row's doubt is Σ_j z_ij² / G_j, where G_j sums column j's squares over the rows near the margin.
By Cauchy and Schwarz, a move δ of the plane changes its score by at most √doubt · √(Σ_j G_j δ_j²).
So a row's distance, shortfall² / doubt, says how large a move it takes to bring it to the margin.
The rows of a rare category, whose weight a sample says little about, are near by this measure.
"""

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.runtime.arrays import Floats, Ints

# Rows this close to the margin are the ones that fix the plane.
INFORMATIVE = 0.5
# Past this share of the rows, it is as quick to read them all.
MOST_SCATTERED = 0.3


def evidence_in(sample: BinaryObjective, theta: Floats) -> Floats:
    """G, with 1 added for the penalty."""
    near = np.abs(sample.signs - sample.matrix.times(theta)) < INFORMATIVE
    return sample.matrix.gram_diagonal(near * sample.caps) + 1


class Shortfalls:
    def __init__(self, objective: BinaryObjective, theta: Floats, evidence: Floats) -> None:
        self.objective, self._evidence = objective, evidence
        self._doubt = objective.matrix.squares_times(1 / evidence)
        self._read_all(theta)

    def at(self, theta: Floats, exact: Ints) -> Floats:
        """Each 1 - y f. Outside `exact`, a row too far to have crossed keeps an earlier value."""
        if np.array_equal(theta, self._theta):
            return self._shortfall
        suspects = ~(self._distance > self._evidence @ np.square(theta - self._theta))
        suspects[exact] = True
        if np.count_nonzero(suspects) > MOST_SCATTERED * suspects.size:
            return self._read_all(theta)
        rows, shortfall = np.flatnonzero(suspects), self._shortfall.copy()
        scores = self.objective.matrix.times_at(theta, rows)
        shortfall[rows] = 1 - self.objective.signs[rows] * scores
        return shortfall

    def distance(self, shortfall: Floats) -> Floats:
        return self._distance if shortfall is self._shortfall else self._measured(shortfall)

    def _read_all(self, theta: Floats) -> Floats:
        shortfall = self.objective.matrix.times(theta)
        shortfall *= self.objective.signs
        np.subtract(1, shortfall, out=shortfall)
        self._theta, self._shortfall, self._distance = theta, shortfall, self._measured(shortfall)
        return shortfall

    def _measured(self, shortfall: Floats) -> Floats:
        distance = np.square(shortfall)
        distance /= self._doubt
        return distance
