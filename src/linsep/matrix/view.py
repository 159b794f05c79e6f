"""The user's own dense array, centred as it is read, so that no copy of it is made."""

import numpy as np
import scipy.sparse as sp

from linsep.matrix.base import Enclosure, Matrix
from linsep.matrix.dense import DenseMatrix, add_up, blocked_gram
from linsep.matrix.rounding import enclose_column_sums, enclose_sum
from linsep.matrix.sparse import SparseMatrix
from linsep.runtime.arrays import Features, Floats, Ints
from linsep.runtime.kernels import fast_kernel, kernel
from linsep.runtime.prefetch import AHEAD_ENTRIES, CACHE_LINE, prefetch
from linsep.runtime.workers import Workers, row_chunks

# Rows summed plainly before their total joins the compensated sum.
RUN = 64
# How many rows early a row is fetched.
AHEAD = 8


class DenseView(Matrix):
    """`mostly_centre` says that most entries equal their column's centre, as one-hot ones do.

    Rows taken from such a matrix are stored sparsely.
    """

    def __init__(
        self, X: Features, centre: Floats, constant: float, workers: Workers, mostly_centre: bool
    ) -> None:
        super().__init__(len(X), centre, constant, workers)
        self.X = X.view()
        self.X.flags.writeable = False  # Read-only and writable input then share their kernels.
        self.mostly_centre = mostly_centre
        self._chunks = row_chunks(self.n_rows, X.size)

    @property
    def n_stored(self) -> int:
        return int(self.X.size)

    def _times(self, theta: Floats) -> Floats:
        scores = np.empty(self.n_rows)
        w, b = np.array(theta[:-1]), self.constant * theta[-1]
        self.workers.map(
            lambda c: _times(self.X, c.start, c.stop, self.centre, w, b, scores), self._chunks
        )
        return scores

    def _transpose_times(self, u: Floats) -> Floats:
        return self._column_sums(u)[0]

    def _column_sums(self, u: Floats) -> Floats:
        """Zᵀu and |Z|ᵀ|u|."""

        def part(chunk: slice) -> Floats:
            rows, sums = chunk.start + np.flatnonzero(u[chunk] != 0), np.zeros((4, self.width))
            _column_sums(self.X, rows, self.centre, self.constant, u, sums)
            return sums[:2]

        return add_up(self.workers.map(part, self._chunks))

    def squares_times(self, weights: Floats) -> Floats:
        sums, w = np.empty(self.n_rows), np.array(weights[:-1])
        self.workers.map(
            lambda c: _squares_times(self.X, c.start, c.stop, self.centre, w, sums), self._chunks
        )
        sums += self.constant * weights[-1]
        return sums

    def gram(self, weights: Floats) -> Floats:
        if not self.mostly_centre:
            return blocked_gram(self, weights)
        rows = np.flatnonzero(weights != 0)
        return self.take(rows).gram(weights[rows])

    def take(self, rows: Ints) -> Matrix:
        if not self.mostly_centre:
            return DenseMatrix(self.to_array(rows), self.centre, self.constant, self.workers)
        chunks = row_chunks(rows.size, rows.size * self.width)
        indptr = np.zeros(rows.size + 1, np.int64)
        self.workers.map(lambda c: _count(self.X, rows[c], self.centre, indptr[1:][c]), chunks)
        np.cumsum(indptr, out=indptr)
        indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
        self.workers.map(
            lambda c: _compress(self.X, rows[c], self.centre, indptr[c], indices, data), chunks
        )
        centred = sp.csr_array((data, indices, indptr), shape=(rows.size, self.width - 1))
        return SparseMatrix(centred, self.centre, self.constant, self.workers)

    def take_columns(self, columns: Ints) -> Matrix:
        array = np.full((self.n_rows, columns.size + 1), self.constant)
        np.subtract(self.X[:, columns], self.centre[columns], out=array[:, :-1])
        return DenseMatrix(array, self.centre[columns], self.constant, self.workers)

    def compact(self) -> Matrix:
        return self.take(np.arange(self.n_rows)) if self.mostly_centre else self

    def to_array(self, rows: Ints) -> Floats:
        array = np.empty((rows.size, self.width))
        self.workers.map(
            lambda c: _gather(self.X, rows[c], self.centre, self.constant, array[c]),
            row_chunks(rows.size, array.size),
        )
        return array

    def enclose_times(self, theta: Floats) -> Enclosure:
        scores, magnitude = np.empty(self.n_rows), np.empty(self.n_rows)
        w, b = np.array(theta[:-1]), self.constant * theta[-1]
        self.workers.map(
            lambda c: _strict_times(self.X, c.start, c.stop, self.centre, w, b, scores, magnitude),
            self._chunks,
        )
        return enclose_sum(scores, magnitude, self.width + 1, self.width)

    def enclose_transpose_times(self, u: Floats) -> tuple[Enclosure, Floats]:
        total, magnitude = self._column_sums(u)
        # The centring, the product, two for four rows, a run, two for Kahan's sum, and the chunks.
        roundings = 2 + 2 + RUN // 4 + 2 + len(self._chunks)
        return enclose_column_sums(total, magnitude, roundings, self.n_rows)


# scores_i = (x_i - centre)·w + b
@fast_kernel
def _times(
    X: Features, start: int, stop: int, centre: Floats, w: Floats, b: float, scores: Floats
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        score = 0.0
        for j in range(X.shape[1]):
            score += (X[i, j] - centre[j]) * w[j]
        scores[i] = score + b


# sums_i = (x_i - centre)²·w
@fast_kernel
def _squares_times(
    X: Features, start: int, stop: int, centre: Floats, w: Floats, sums: Floats
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        total = 0.0
        for j in range(X.shape[1]):
            total += (X[i, j] - centre[j]) ** 2 * w[j]
        sums[i] = total


# The scores in strict arithmetic, with magnitude_i = |x_i - centre|·|w| + |b|
@kernel
def _strict_times(
    X: Features,
    start: int,
    stop: int,
    centre: Floats,
    w: Floats,
    b: float,
    scores: Floats,
    magnitude: Floats,
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        score, size = b, abs(b)
        for j in range(X.shape[1]):
            term = (X[i, j] - centre[j]) * w[j]
            score += term
            size += abs(term)
        scores[i], magnitude[i] = score, size


# total = Σ u_i z_i and magnitude = Σ |u_i z_i| over `rows`, four at a time. Runs of rows join the
# total by Kahan's method, whose error does not grow with their number.
@kernel
def _column_sums(
    X: Features, rows: Ints, centre: Floats, constant: float, u: Floats, sums: Floats
) -> None:
    def entry(position: int) -> tuple[Floats, float]:
        _ask_for(X, rows, position)
        row = rows[min(position, rows.size - 1)]
        return X[row], u[row] if position < rows.size else 0.0

    total, magnitude, lost, run = sums[0], sums[1], sums[2], sums[3]
    d = X.shape[1]
    for first in range(0, rows.size, RUN):
        for k in range(first, min(first + RUN, rows.size), 4):
            (x0, u0), (x1, u1), (x2, u2), (x3, u3) = (
                entry(k),
                entry(k + 1),
                entry(k + 2),
                entry(k + 3),
            )
            for j in range(d):
                t0, t1 = u0 * (x0[j] - centre[j]), u1 * (x1[j] - centre[j])
                t2, t3 = u2 * (x2[j] - centre[j]), u3 * (x3[j] - centre[j])
                run[j] += (t0 + t1) + (t2 + t3)
                magnitude[j] += (abs(t0) + abs(t1)) + (abs(t2) + abs(t3))
            run[d] += constant * ((u0 + u1) + (u2 + u3))
            magnitude[d] += constant * ((abs(u0) + abs(u1)) + (abs(u2) + abs(u3)))
        for j in range(d + 1):
            corrected = run[j] - lost[j]
            updated = total[j] + corrected
            lost[j] = (updated - total[j]) - corrected
            total[j], run[j] = updated, 0.0


# Scattered rows are asked for early, since the processor cannot guess them.
@kernel
def _ask_for(X: Features, rows: Ints, position: int) -> None:
    if position + AHEAD < rows.size:
        for j in range(0, min(X.shape[1], AHEAD_ENTRIES), CACHE_LINE):
            prefetch(X, rows[position + AHEAD] * X.shape[1] + j)


@kernel
def _gather(X: Features, rows: Ints, centre: Floats, constant: float, array: Floats) -> None:
    d = X.shape[1]
    for k in range(rows.size):
        _ask_for(X, rows, k)
        i = np.uint64(rows[k])
        for j in range(d):
            array[k, j] = X[i, j] - centre[j]
        array[k, d] = constant


@kernel
def _count(X: Features, rows: Ints, centre: Floats, counts: Ints) -> None:
    for k in range(rows.size):
        _ask_for(X, rows, k)
        i, count = np.uint64(rows[k]), 0
        for j in range(X.shape[1]):
            count += X[i, j] != centre[j]
        counts[k] = count


@kernel
def _compress(
    X: Features, rows: Ints, centre: Floats, starts: Ints, indices: Ints, data: Floats
) -> None:
    columns = np.empty(X.shape[1], np.uint32)
    for k in range(rows.size):
        _ask_for(X, rows, k)
        i, count = np.uint64(rows[k]), np.uint64(0)
        for j in range(X.shape[1]):  # No branch here: its outcome could not be predicted.
            columns[count] = j
            count += np.uint64(X[i, j] != centre[j])
        start = np.uint64(starts[k])
        for p in range(count):
            indices[start + p] = columns[p]
            data[start + p] = X[i, columns[p]] - centre[columns[p]]
