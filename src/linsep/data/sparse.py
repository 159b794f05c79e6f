"""Rows in compressed sparse form."""

import copy
import math
from functools import cached_property, reduce

import numpy as np
import scipy.sparse as sp

from linsep.data.dense import GRAM_CHUNKS, blocked_gram
from linsep.data.matrix import SPARSE_ENTRY, Enclosure, Matrix, enclose_sum
from linsep.data.row_kernels import SparseRows, add_row, add_squares, row_dot
from linsep.runtime.arrays import Floats, Ints, Sparse, read_only
from linsep.runtime.budget import UNLIMITED, Budget
from linsep.runtime.kernels import kernel, prefetch
from linsep.runtime.workers import MOST_CHUNKS, Workers, row_chunks

# How many entries early a column's sums are fetched.
AHEAD = np.uint64(24)


class SparseMatrix(Matrix):
    """`centred` holds X - centre, with each row's columns in order and none of them twice."""

    is_dense, storage = False, "uint64"

    def __init__(self, centred: Sparse, centre: Floats, constant: float, workers: Workers) -> None:
        super().__init__(centred.shape[0], centre, constant, workers)
        self.centred = centred

    @cached_property
    def n_stored(self) -> int:
        return int(self.centred.indptr[-1]) + self.n_rows

    def product_work(self, n_planes: int = 1) -> float:
        return self.n_stored * (SPARSE_ENTRY + n_planes - 1) + self.width * n_planes

    @property
    def gram_work(self) -> float:
        return min(self._sparse_gram_work, super().gram_work)

    @cached_property
    def rows(self) -> SparseRows:
        return _rows_of(self.centred)

    @cached_property
    def by_column(self) -> SparseRows:
        """The columns of Z in compressed form, the constant included."""
        X, n = self.centred.tocsc(), self.n_rows
        data = np.append(X.data, np.full(n, self.constant))
        indices = np.append(X.indices, np.arange(n, dtype=X.indices.dtype))
        return _rows_of(sp.csc_array((data, indices, np.append(X.indptr, data.size))))

    @cached_property
    def squared(self) -> "SparseMatrix":
        """The matrix of the squares of the entries."""
        return self._with_entries(np.square(self.centred.data), self.centre)

    @cached_property
    def mean_squares(self) -> Floats:
        return self._sums_of_squares[0] / max(self.n_rows, 1)

    @cached_property
    def n_used_columns(self) -> int:
        """Those of Z that are not all zero."""
        return int(np.count_nonzero(self.mean_squares))

    @cached_property
    def squared_row_norms(self) -> Floats:
        return self._sums_of_squares[1]

    @property
    def typical_squares(self) -> Floats:
        return self.mean_squares

    @cached_property
    def disjoint_columns(self) -> Ints:
        """Columns of which no row has two: those that are the rarest in each of their rows."""
        parts, width = [part.centred for _, part in self.parts()], self.width - 1
        counts = reduce(np.add, (np.bincount(X.indices, minlength=width) for X in parts))
        ranks, times_rarest = counts * width + np.arange(width), np.zeros_like(counts)
        for X in parts:  # A part at a time, since this takes 8 bytes for each entry.
            if (starts := X.indptr[:-1][np.diff(X.indptr) > 0]).size:
                rarest = np.minimum.reduceat(ranks[X.indices], starts) % width
                times_rarest += np.bincount(rarest, minlength=width)
        return np.flatnonzero(times_rarest == counts)

    @cached_property
    def around_disjoint_columns(self) -> tuple[Ints, Sparse, Ints, "SparseMatrix"]:
        """Those columns, also as rows, and the others of Z, also as a matrix with no constant."""
        disjoint = self.disjoint_columns
        others = np.setdiff1d(np.arange(self.width), disjoint)
        constant = sp.csr_array(np.full((self.n_rows, 1), self.constant))
        rest = sp.hstack([self.centred[:, others[:-1]], constant], "csr")
        without_constant = SparseMatrix(rest, np.zeros(others.size), 0, self.workers)
        return disjoint, sp.csr_array(self.centred[:, disjoint].T), others, without_constant

    def scaled(self, scales: Floats) -> "SparseMatrix":
        entries = scales[self.centred.indices]
        entries *= self.centred.data
        return self._with_entries(entries, self.centre * scales)

    def times(self, theta: Floats) -> Floats:
        if theta.size > self.width:
            products = self.workers.map(
                lambda part: part[1].centred @ theta[:, :-1].T, self.parts()
            )
            return np.add(np.concatenate(products).T, self.constant * theta[:, -1:], order="C")
        scores, w = np.empty(self.n_rows), np.ascontiguousarray(theta).ravel()
        self.workers.map(
            lambda run: _write_scores(self.rows, run.start, run.stop, self.constant, w, scores),
            row_chunks(self.n_rows, self.product_work()),
        )
        return scores.reshape(*theta.shape[:-1], self.n_rows)

    def transpose_times(self, u: Floats) -> Floats:
        if u.size > self.n_rows:
            sums = self._sum_parts(lambda run, part: u[:, run] @ part.centred, len(u))
            return np.column_stack([sums, self.constant * u.sum(axis=1)])
        factors = np.require(u, np.float64, ["C", "W"]).ravel()

        def chunk_total(run: slice) -> Floats:
            total = np.zeros(self.width)
            _add_rows(self.rows, run.start, run.stop, self.constant, factors, total)
            return total

        totals = self.workers.map(chunk_total, self._runs(self.product_work()))
        return reduce(np.add, totals).reshape(*u.shape[:-1], self.width)

    def gram_diagonal(self, weights: Floats) -> Floats:
        return self.squared.transpose_times(weights)

    def squares_times(self, weights: Floats) -> Floats:
        return self.squared.times(weights)

    def gram(self, weights: Floats, budget: Budget = UNLIMITED) -> Floats:
        if self.gram_work < self._sparse_gram_work:
            return blocked_gram(self, weights, budget)
        rows = np.flatnonzero(weights)

        def chunk_total(run: slice) -> Floats:
            lower, own = np.zeros((self.width, self.width)), rows[run]
            _add_squares(self.rows, own, weights[own].astype(np.float64), self.constant, lower)
            return lower

        work = rows.size * self.gram_work
        most = min(GRAM_CHUNKS, math.isqrt(int(work) // self.width**2))
        lower = reduce(np.add, self.workers.map(chunk_total, row_chunks(rows.size, work, most)))
        return lower + np.tril(lower, -1).T

    def take(self, rows: Ints) -> "SparseMatrix":
        return SparseMatrix(self.centred[rows], self.centre, self.constant, self.workers)

    def take_columns(self, columns: Ints) -> "SparseMatrix":
        centred = self.centred[:, columns]
        return SparseMatrix(centred, self.centre[columns], self.constant, self.workers)

    def to_array(self, rows: Ints) -> Floats:
        array = np.zeros((rows.size, self.width))
        _expand(self.rows, rows.astype(np.intp, copy=False), array)
        array[:, -1] = self.constant
        return array

    def enclose_times(self, thetas: Floats) -> Enclosure:
        scores, magnitude = np.empty((2, len(thetas), self.n_rows))
        for w, *results in zip(np.ascontiguousarray(thetas), scores, magnitude, strict=True):
            _strict_times(self.rows, self.constant, w, *results)
        indptr = self.centred.indptr
        return enclose_sum(scores, magnitude, indptr[1:] - indptr[:-1] + 2, self.width)

    def enclose_transpose_times(self, u: Floats) -> Enclosure:
        sums = np.zeros((len(u), self.width, 3))
        for factors, results in zip(np.require(u, np.float64, ["C", "W"]), sums, strict=True):
            _compensated_transpose_times(self.rows, self.constant, factors, results)
        # The centring, the product, and two for Kahan's sum.
        return enclose_sum(sums[..., 0], sums[..., 2], 4, self.n_rows)

    @property
    def _sparse_gram_work(self) -> float:
        return SPARSE_ENTRY * (self.n_stored / max(self.n_rows, 1)) ** 2 / 2

    @cached_property
    def _sums_of_squares(self) -> tuple[Floats, Floats]:
        """Those of Z's columns and of X's rows, from one pass that stores no square."""
        of_rows = np.empty(self.n_rows)

        def chunk_total(run: slice) -> Floats:
            of_columns = np.zeros(self.width)
            _sum_squares(self.rows, run.start, run.stop, of_columns, of_rows)
            return of_columns

        totals = reduce(np.add, self.workers.map(chunk_total, self._runs(self.product_work())))
        totals[-1] = self.constant**2 * self.n_rows
        return totals, of_rows

    def _with_entries(self, entries: Floats, centre: Floats) -> "SparseMatrix":
        changed = copy.copy(self.centred)  # SciPy's constructor would check the indices again.
        changed.data = entries
        return SparseMatrix(changed, centre, self.constant, self.workers)

    def _part(self, run: slice) -> "SparseMatrix":
        X = self.centred
        own = slice(X.indptr[run.start], X.indptr[run.stop])
        part = sp.csr_array((run.stop - run.start, X.shape[1]))
        # Given to the constructor, short slices of the arrays would be copied.
        part.data, part.indices = X.data[own], X.indices[own]
        part.indptr = X.indptr[run.start : run.stop + 1] - own.start
        return SparseMatrix(part, self.centre, self.constant, self.workers)

    def _runs(self, work: float) -> list[slice]:
        """Each part of Zᵀu fills a whole row of sums. So k parts take about k·width + nnz/k."""
        most = min(MOST_CHUNKS, math.isqrt(self.n_stored // self.width))
        return row_chunks(self.n_rows, work, most)


def _rows_of(compressed: Sparse) -> SparseRows:
    indices = compressed.indices.astype(np.int32, copy=False).view(np.uint32)
    arrays = compressed.indptr.astype(np.uint64), indices, compressed.data
    return SparseRows(*(read_only(np.ascontiguousarray(array)) for array in arrays))


# scores_i = z_i·θ
@kernel
def _write_scores(
    rows: SparseRows, start: int, stop: int, constant: float, theta: Floats, scores: Floats
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        scores[i] = row_dot(rows, i, theta) + constant * theta[-1]


# The same, with magnitude_i = |z_i|·|θ|
@kernel
def _strict_times(
    rows: SparseRows, constant: float, theta: Floats, scores: Floats, magnitude: Floats
) -> None:
    indptr, indices, data = rows
    b = constant * theta[-1]
    for i in range(scores.size):
        score, size = b, abs(b)
        for p in range(indptr[i], indptr[i + 1]):
            term = data[p] * theta[indices[p]]
            score += term
            size += abs(term)
        scores[i], magnitude[i] = score, size


# total += Σ u_i z_i
@kernel
def _add_rows(
    rows: SparseRows, start: int, stop: int, constant: float, u: Floats, total: Floats
) -> None:
    mass = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        if u[i] != 0.0:
            mass += u[i]
            add_row(rows, i, u[i], total)
    total[-1] += constant * mass


# The same by Kahan's compensated summation, whose error does not grow with the number of rows.
# Source: Kahan (1965), "Further remarks on reducing truncation errors".
# A column's row of `sums` holds its total, what rounding lost of it, and the sum of |terms|.
@kernel
def _compensated_transpose_times(
    rows: SparseRows, constant: float, u: Floats, sums: Floats
) -> None:
    def add(j: int, term: float) -> None:
        corrected = term - sums[j, 1]
        updated = sums[j, 0] + corrected
        sums[j, 1] = (updated - sums[j, 0]) - corrected
        sums[j, 0] = updated
        sums[j, 2] += abs(term)

    indptr, indices, data = rows
    last = np.uint64(indices.size - 1)
    for i in range(u.size):
        factor = u[i]
        if factor != 0.0:
            add(len(sums) - 1, factor * constant)
            for p in range(indptr[i], indptr[i + 1]):
                prefetch(sums, np.int64(indices[min(p + AHEAD, last)]) * sums.shape[1])
                add(indices[p], factor * data[p])


@kernel
def _sum_squares(
    rows: SparseRows, start: int, stop: int, of_columns: Floats, of_rows: Floats
) -> None:
    indptr, indices, data = rows
    for i in range(start, stop):
        total = 0.0
        for p in range(indptr[i], indptr[i + 1]):
            square = data[p] * data[p]
            of_columns[indices[p]] += square
            total += square
        of_rows[i] = total


@kernel
def _add_squares(
    rows: SparseRows, chosen: Ints, weights: Floats, constant: float, lower: Floats
) -> None:
    add_squares(rows, chosen, weights, constant, lower, lower)


@kernel
def _expand(arrays: SparseRows, rows: Ints, array: Floats) -> None:
    indptr, indices, data = arrays
    for k in range(rows.size):
        for p in range(indptr[rows[k]], indptr[rows[k] + 1]):
            array[k, indices[p]] = data[p]
