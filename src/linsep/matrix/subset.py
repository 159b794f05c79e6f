"""Some rows of a dense matrix, read where they lie."""

import numpy as np

from linsep.matrix.base import Enclosure, Matrix
from linsep.matrix.dense import blocked_gram
from linsep.matrix.rows import Rows
from linsep.runtime.arrays import Floats, Ints


class Subset(Matrix):
    """It serves a Newton step in place. For anything else, the rows are copied after all."""

    def __init__(self, whole: Matrix, places: Ints) -> None:
        super().__init__(places.size, whole.centre, whole.constant, whole.workers)
        self.whole, self.places = whole, places

    @property
    def n_stored(self) -> int:
        return self.n_rows * self.width

    @property
    def rows(self) -> Rows:
        return self.compact().rows

    def _times(self, theta: Floats) -> Floats:
        return self.whole.times_at(theta, self.places)

    def _transpose_times(self, u: Floats) -> Floats:
        used = np.flatnonzero(u != 0)
        return self.whole.transpose_times_at(u[used], self.places[used])

    def gram(self, weights: Floats) -> Floats:
        return blocked_gram(self, weights)

    def compact(self) -> Matrix:
        return self.whole.take(self.places)

    def subset(self, rows: Ints) -> Matrix:
        return Subset(self.whole, self.places[rows])

    def take(self, rows: Ints) -> Matrix:
        return self.whole.take(self.places[rows])

    def take_columns(self, columns: Ints) -> Matrix:
        return self.compact().take_columns(columns)

    def to_array(self, rows: Ints) -> Floats:
        return self.whole.to_array(self.places[rows])

    def enclose_times(self, theta: Floats) -> Enclosure:
        return self.compact().enclose_times(theta)

    def enclose_transpose_times(self, u: Floats) -> tuple[Enclosure, Floats]:
        return self.compact().enclose_transpose_times(u)
