"""Set aside the rows that a column of one sign puts on their own side.

Such a column can take any large weight without harm to other rows. Once its rows are gone, more
columns may have one sign. On text, where most words are rare, few rows are left.
"""

from dataclasses import dataclass

import numpy as np

from linsep.certificates.separation.integers import Exact, rounded
from linsep.certificates.separation.rows import SignedRows
from linsep.matrix.base import UNDERFLOW
from linsep.runtime.arrays import Floats, Ints

# Each layer outweighs the next, so many more would leave the range of doubles.
MOST_LAYERS = 32
# Above the exponent of any sum of 2³² doubles.
OVERFLOW_EXPONENT = 1060


@dataclass(frozen=True)
class Layer:
    rows: Ints
    columns: Ints
    signs: Ints
    scores: Floats  # What weights of 1 with those signs give the rows.


@dataclass(frozen=True)
class Peeling:
    Z: SignedRows
    layers: list[Layer]
    rest: Ints

    def extend(self, plane: Exact) -> Exact:
        """A plane that gives the rest the same signs as this one, and the peeled rows +."""
        plane = plane.copy()
        for layer in reversed(self.layers):
            used = np.flatnonzero(plane)
            weight = 1
            if used.size:
                largest = abs(plane[used]).max()
                sizes = np.zeros(self.Z.width)
                sizes[used] = rounded(abs(plane[used]), largest) + UNDERFLOW
                harm = self.Z.take(layer.rows).absolute_times(sizes) + self.Z.width * UNDERFLOW
                harm_bits = np.where(np.isfinite(harm), np.frexp(harm)[1], OVERFLOW_EXPONENT)
                shortfall = int((harm_bits - np.frexp(layer.scores)[1]).max())
                weight <<= max(0, largest.bit_length() + shortfall + 2)
            plane[layer.columns] += layer.signs.astype(object) * weight
        return plane


def peel(Z: SignedRows) -> Peeling:
    matrix = Z.matrix()
    above, below = (matrix > 0).sum(axis=0), (matrix < 0).sum(axis=0)
    remaining, layers = np.ones(len(Z), dtype=bool), []
    for _ in range(MOST_LAYERS):
        signs = np.sign(above) - np.sign(below)
        scores = Z.absolute_times(np.abs(signs).astype(np.float64))
        rows = np.flatnonzero(remaining & (scores > 0))
        if not rows.size:
            break
        columns = np.flatnonzero(signs)
        layers.append(Layer(rows, columns, signs[columns], scores[rows]))
        remaining[rows] = False
        gone = matrix[rows]
        above, below = above - (gone > 0).sum(axis=0), below - (gone < 0).sum(axis=0)
    return Peeling(Z, layers, np.flatnonzero(remaining))
