"""The user's own dense array, read in place, so that no copy of it need be made."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from linsep.data.dense import DenseMatrix, blocked_gram, write_centred
from linsep.data.matrix import BLOCK, Enclosure, Matrix, enclose_sum
from linsep.data.row_kernels import DenseRows, Rows
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import (
    SHORT_SUM,
    Array,
    Features,
    Floats,
    Ints,
    read_only,
    roundings_in_runs,
)
from linsep.runtime.budget import UNLIMITED, Budget
from linsep.runtime.kernels import inner_kernel, kernel
from linsep.runtime.workers import Workers

# The most bytes of a copy that is made only to be quicker.
MOST_COPIED = 64 << 20
# Sparse kernels beat BLAS below about this share of entries off their column's centre, if each row
# counts as so many entries more.
SPARSE_BELOW_SHARE, SPARSE_ROW = 0.3, 2
# x·w - centre·w loses no digits that matter while the centre is within this many spreads of 0.
NEAR_ZERO = 16


class Traits(NamedTuple):
    """What a few rows tell of the quickest way to the products."""

    is_near_zero: bool  # The columns need not be centred before a product.
    is_mostly_centre: bool  # As one-hot columns are. Copies of such rows are stored sparsely.
    precision: Any = np.float64

    @classmethod
    def of(cls, sample: Features, centre: Floats) -> "Traits":
        offsets = np.abs(sample - centre)
        is_near_zero = bool((np.abs(centre) <= NEAR_ZERO * offsets.max(axis=0)).all())
        entries = np.count_nonzero(offsets) + SPARSE_ROW * len(offsets)
        return cls(is_near_zero, entries < SPARSE_BELOW_SHARE * offsets.size)


class DenseView(Matrix):
    def __init__(
        self, X: Features, centre: Floats, constant: float, workers: Workers, traits: Traits
    ) -> None:
        super().__init__(X.shape[0], centre, constant, workers)
        self.X, self.traits = X, traits
        self.is_in_place = traits.is_near_zero and X.dtype == traits.precision
        self.is_mostly_centre = traits.is_mostly_centre
        self.has_rows_in_order = X.flags.c_contiguous
        if self.is_mostly_centre:
            self.storage = SparseMatrix.storage
        elif self.has_rows_in_order and X.dtype == np.float32:
            self.storage = "float32"

    @property
    def rows(self) -> DenseRows:
        return DenseRows(read_only(self.X), self.centre)

    def to_rows(self, values: np.ndarray) -> Array:
        return values.astype(self.traits.precision, copy=False)

    def compact(self) -> Matrix:
        return self._compact

    def in_cache(self) -> Matrix:
        return self._copy(np.float64)

    def for_enclosures(self, n_planes: int) -> Matrix:
        if self.has_rows_in_order:
            return self if n_planes == 1 else self.in_cache()
        return self._copy(np.float64, order="F")

    def enclose_times(self, thetas: Floats) -> Enclosure:
        scores, magnitude = np.empty((2, len(thetas), self.n_rows))
        for theta, *results in zip(np.ascontiguousarray(thetas), scores, magnitude, strict=True):
            _enclosed_scores(self.rows, self.constant, theta, np.empty(self.width), *results)
        return enclose_sum(scores, magnitude, self.width + 1, self.width)

    def enclose_transpose_times(self, u: Array) -> Enclosure:
        sums = np.zeros((len(u), 4, self.width))
        for factors, results in zip(np.require(u, np.float64, ["C", "W"]), sums, strict=True):
            _enclosed_sums(self.rows, self.constant, factors, results)
        roundings = 4 + SHORT_SUM + roundings_in_runs(self.n_rows // SHORT_SUM)  # As for a copy.
        return enclose_sum(sums[:, 0], sums[:, 1], roundings, self.n_rows)

    def single(self) -> Matrix:
        if self.is_mostly_centre:
            return self.compact()
        if self.X.dtype == np.float32 and self.traits.is_near_zero:
            traits = self.traits._replace(precision=np.float32)
            return DenseView(self.X, self.centre, self.constant, self.workers, traits)
        return self._single

    def times(self, theta: Floats) -> Array:
        if len(parts := self.parts(theta.size // self.width)) > 1:
            return np.concatenate(self.workers.map(lambda part: part[1].times(theta), parts), -1)
        if not self.is_in_place:
            return self.in_cache().times(theta)
        w = theta[..., :-1]
        scores = self.to_rows(w) @ self.X.T
        scores += self.to_rows(self.constant * theta[..., -1] - w @ self.centre)[..., None]
        return scores

    def transpose_times(self, u: Array) -> Floats:
        if len(self.parts(n_planes := u.size // self.n_rows)) > 1:
            return self._sum_parts(lambda run, part: part.transpose_times(u[..., run]), n_planes)
        if not self.is_in_place:
            return self.in_cache().transpose_times(u)
        total = u.sum(axis=-1, keepdims=True).astype(np.float64)
        return np.concatenate([u @ self.X - total * self.centre, self.constant * total], axis=-1)

    def gram_diagonal(self, weights: Array) -> Floats:
        return self._sum_parts(
            lambda run, part: part.in_cache().gram_diagonal(weights[..., run]), 1
        )

    def squares_times(self, weights: Floats) -> Array:
        parts = [part for _, part in self.parts()]
        return np.concatenate(
            self.workers.map(lambda p: p.in_cache().squares_times(weights), parts)
        )

    def gram(self, weights: Array, budget: Budget = UNLIMITED) -> Floats:
        if not self.is_mostly_centre:
            return blocked_gram(self, weights, budget, self.traits.precision)
        rows = np.flatnonzero(weights)
        return self.take(rows).gram(weights[rows], budget)

    def take(self, rows: Ints) -> Matrix:
        if self.is_mostly_centre:
            return self._of(self.X[rows])._compressed()
        return self._copy(np.float64, rows)

    def rows_among(self, rows: Ints) -> tuple[Rows, Ints]:
        is_slight = 8 * rows.size * self.width <= self.X.nbytes / 16
        if self.has_rows_in_order and not (is_slight or self.is_mostly_centre):
            return self.rows, rows
        return self.take(rows).rows, np.arange(rows.size)

    def take_columns(self, columns: Ints) -> Matrix:
        X, centre = self.X[:, columns], self.centre[columns]
        return DenseView(X, centre, self.constant, self.workers, self.traits).in_cache()

    def to_array(self, rows: Ints) -> Floats:
        return self._copy(np.float64, rows).array

    @cached_property
    def _compact(self) -> Matrix:
        if self.is_mostly_centre:
            return self._compressed()
        return self.in_cache() if 8 * self.n_stored <= MOST_COPIED else self

    @cached_property
    def _single(self) -> Matrix:
        return self._copy(np.float32) if 4 * self.n_stored <= MOST_COPIED else self

    def _copy(self, precision: Any, rows: Ints | None = None, order: Any = "C") -> DenseMatrix:
        array = np.empty((self.n_rows if rows is None else rows.size, self.width), precision, order)

        def fill(run: slice) -> None:
            own = self.X[run if rows is None else rows[run]]
            write_centred(own, self.centre, self.constant, array[run])

        self.workers.map(fill, self._blocks(len(array)))
        return DenseMatrix(array, self.centre, self.constant, self.workers)

    def _compressed(self) -> SparseMatrix:
        lengths = np.zeros(self.n_rows + 1, np.int64)

        def compress(run: slice) -> tuple[Ints, Floats]:
            size = self.X[run].size
            indices, data = np.empty(size, np.int32), np.empty(size)
            count = _compress(self.rows, run.start, run.stop, lengths[1:], indices, data)
            return indices[:count].copy(), data[:count].copy()

        blocks = self.workers.map(compress, self._blocks(self.n_rows))
        indices, data = map(np.concatenate, zip(*blocks, strict=True))
        # SciPy would widen the indices to match a wider `indptr`.
        indptr = lengths.cumsum(dtype=np.int32 if data.size < 2**31 else np.int64)
        centred = sp.csr_array((data, indices, indptr), shape=self.X.shape)
        return SparseMatrix(centred, self.centre, self.constant, self.workers)

    def _blocks(self, count: int) -> list[slice]:
        size = BLOCK // self.width + 1
        return [slice(i, min(i + size, count)) for i in range(0, max(count, 1), size)]

    def _part(self, run: slice) -> "DenseView":
        return self._of(self.X[run])

    def _of(self, X: Features) -> "DenseView":
        return DenseView(X, self.centre, self.constant, self.workers, self.traits)


# scores_i = z_i·θ and magnitude_i = |z_i|·|θ|. The centring is strict, and only sums are reordered.
@kernel
def _enclosed_scores(
    dense: DenseRows,
    constant: float,
    theta: Floats,
    terms: Floats,
    scores: Floats,
    magnitude: Floats,
) -> None:
    X, centre = dense
    terms[-1] = constant * theta[-1]
    for i in range(scores.size):
        for j in range(centre.size):
            terms[j] = (X[i, j] - centre[j]) * theta[j]
        scores[i], magnitude[i] = _sum_and_size(terms)


@inner_kernel
def _sum_and_size(terms: Floats) -> tuple[float, float]:
    total, size = 0.0, 0.0
    for j in range(terms.size):
        total += terms[j]
        size += abs(terms[j])
    return total, size


# Σ u_i z_i in short runs, whose sums are added by Kahan's compensated summation. The rows of `sums`
# are the total, the sum of |terms|, the present run, and what rounding has lost of the total.
@kernel
def _enclosed_sums(dense: DenseRows, constant: float, u: Floats, sums: Floats) -> None:
    X, centre = dense
    total, size, run, lost = sums[0], sums[1], sums[2], sums[3]
    for start in range(0, u.size, SHORT_SUM):
        for i in range(start, min(start + SHORT_SUM, u.size)):
            factor = u[i]
            if factor != 0:
                for j in range(centre.size):
                    term = factor * (X[np.uint64(i), j] - centre[j])
                    run[j] += term
                    size[j] += abs(term)
                run[-1] += factor * constant
                size[-1] += abs(factor * constant)
        for j in range(total.size):
            corrected = run[j] - lost[j]
            updated = total[j] + corrected
            total[j], lost[j], run[j] = updated, (updated - total[j]) - corrected, 0.0


# The entries of x_i - centre that are not 0, for the rows from start to stop. Returns their number.
@kernel
def _compress(
    dense: DenseRows, start: int, stop: int, lengths: Ints, indices: Ints, data: Floats
) -> int:
    X, centre = dense
    count = np.uint64(0)
    for i in range(np.uint64(start), np.uint64(stop)):
        first = count
        for j in range(centre.size):  # No branch here: its outcome could not be predicted.
            value = X[i, j] - centre[j]
            indices[count], data[count] = j, value
            count += np.uint64(value != 0)
        lengths[i] = count - first
    return int(count)
