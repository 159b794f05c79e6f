"""Dense rows, multiplied by BLAS: as a centred copy, or in the user's own array."""

import math
from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from numpy.typing import DTypeLike

from linsep.data.matrix import BLOCK, Enclosure, Matrix, enclose_sum
from linsep.data.row_kernels import DenseRows
from linsep.runtime.arrays import (
    SHORT_SUM,
    Array,
    Features,
    Floats,
    Ints,
    beside,
    namespace,
    read_only,
    roundings_in_runs,
    sum_in_runs,
    to_host,
)
from linsep.runtime.budget import UNLIMITED, Budget
from linsep.runtime.workers import Workers, row_chunks

# Gathering rows costs about three times as much as reading them in place.
GATHER_BELOW_SHARE = 0.25
# Each chunk of a Gram matrix holds a whole result, so there are few.
GRAM_CHUNKS = 4
# With fewer rows in a block, adding its Gram matrix to the total would outweigh forming it.
LEAST_GRAM_ROWS = 512
# Up to this many multiply-adds, one plain product is quicker than blocks that use the symmetry.
TINY_GRAM = 1 << 20
# Starting NumPy's inner loop costs about as much as this many entries.
SHORT_ROW = 8


class DenseMatrix(Matrix):
    """`array` holds Z itself. In single precision, so are its products with a vector of rows."""

    def __init__(self, array: Array, centre: Floats, constant: float, workers: Workers) -> None:
        super().__init__(array.shape[0], centre, constant, workers)
        self.array, self._xp = array, namespace(array)

    @cached_property
    def rows(self) -> DenseRows:
        return DenseRows(read_only(self.array), np.zeros(self.width - 1))

    def to_rows(self, values: np.ndarray) -> Array:
        if self._xp is np:
            return values.astype(self.array.dtype, copy=False)
        return self._xp.astype(beside(values, self.array), self.array.dtype, copy=False)

    def single(self) -> Matrix:
        return self._single

    def times(self, theta: Floats) -> Array:
        return self.to_rows(theta) @ self.array.T

    def transpose_times(self, u: Array) -> Floats:
        if self._xp is np and u.size == self.n_rows and not self.is_small:
            rows = np.flatnonzero(u)
            if rows.size < GATHER_BELOW_SHARE * u.size:
                return u[..., rows] @ self.array.take(rows, axis=0)
        return to_host(u @ self.array).astype(np.float64, copy=False)

    def gram_diagonal(self, weights: Array) -> Floats:
        if self.is_small:
            return to_host(weights @ self._xp.square(self.array))
        return self._sum_parts(
            lambda run, part: to_host(weights[..., run] @ self._xp.square(self.array[run, :])), 1
        )

    def squares_times(self, weights: Floats) -> Array:
        squares = (self._xp.square(self.array[run, :]) for run, _ in self.parts())
        return self._xp.concat([block @ self.to_rows(weights) for block in squares])

    def gram(self, weights: Array, budget: Budget = UNLIMITED) -> Floats:
        if self.n_stored * self.width <= TINY_GRAM:
            return to_host((self.array.T * weights) @ self.array).astype(np.float64, copy=False)
        return blocked_gram(self, weights, budget, self.array.dtype)

    def take(self, rows: Ints) -> Matrix:
        return self._of(self.to_array(rows))

    def take_columns(self, columns: Ints) -> Matrix:
        array = self._xp.take(
            self.array, beside(np.append(columns, self.width - 1), self.array), axis=1
        )
        return DenseMatrix(array, self.centre[columns], self.constant, self.workers)

    def scaled(self, scales: Floats) -> Matrix:
        array = self.array * self.to_rows(np.append(scales, 1))
        return DenseMatrix(array, self.centre * scales, self.constant, self.workers)

    def to_array(self, rows: Ints) -> Array:
        return self._xp.take(self.array, beside(rows, self.array), axis=0)

    def enclose_times(self, thetas: Floats) -> Enclosure:
        # In whatever order BLAS sums, a term meets the centring, a product and width - 1 sums.
        magnitude = self.to_rows(np.abs(thetas)) @ self._sizes.T
        return enclose_sum(self.times(thetas), magnitude, self.width + 1, self.width)

    def enclose_transpose_times(self, u: Array) -> Enclosure:
        """BLAS sums short runs of rows, so that the error does not grow with their number."""
        xp, run = self._xp, min(SHORT_SUM, math.isqrt(self.n_rows) + 1)
        run = max(run, u.shape[0])  # The runs' sums must take no more memory than the rows.
        n_runs = self.n_rows // run
        whole = n_runs * run
        factors = xp.permute_dims(xp.reshape(u[:, :whole], (u.shape[0], n_runs, run)), (1, 0, 2))
        runs = factors @ xp.reshape(self.array[:whole, :], (n_runs, run, self.width))
        value = sum_in_runs(xp.permute_dims(runs, (1, 2, 0)))
        if whole < self.n_rows:
            value += to_host(u[:, whole:] @ self.array[whole:, :])
        roundings = 2 + min(run, self.n_rows) + roundings_in_runs(n_runs)
        return enclose_sum(value, to_host(xp.abs(u) @ self._sizes), roundings, self.n_rows)

    def in_cache(self) -> Matrix:
        return self._of(self.array)  # So that |Z| lasts only as long as the part is in use.

    @cached_property
    def _sizes(self) -> Array:
        return self._xp.abs(self.array)

    @cached_property
    def _single(self) -> Matrix:
        return self._of(self._xp.astype(self.array, self._xp.float32, copy=False))

    def _part(self, run: slice) -> "DenseMatrix":
        return self._of(self.array[run, :])

    def _of(self, array: Array) -> "DenseMatrix":
        return DenseMatrix(array, self.centre, self.constant, self.workers)


def write_centred(X: Features, centre: Floats, constant: float, array: Floats) -> None:
    """Fill `array` with the rows of Z. If they are short, it goes down the columns."""
    np.subtract(X, centre, out=array[:, :-1], order="F" if centre.size <= SHORT_ROW else "K")
    array[:, -1] = constant


def blocked_gram(
    matrix: Matrix, weights: Array, budget: Budget, precision: DTypeLike = np.float64
) -> Floats:
    """Zᵀ diag(weights) Z from dense blocks of rows, each by a symmetric rank-k update."""
    block_rows = max(BLOCK // matrix.width, LEAST_GRAM_ROWS)
    gram = np.zeros((matrix.width, matrix.width))

    def block_gram(block: Ints) -> Floats:
        scaled = matrix.to_array(block)
        scaled *= np.sqrt(np.abs(weights[block]))[:, None]
        with np.errstate(all="ignore"):  # An overflow shows in the result.
            rounded = scaled.astype(precision, copy=False)
            return rounded.T @ rounded

    def accumulate(rows: Ints, combine: Callable[..., Floats]) -> None:
        def part(chunk: slice) -> Floats:
            own = rows[chunk]
            total = block_gram(own[:block_rows])
            for start in range(block_rows, own.size, block_rows):
                budget.check()
                total += block_gram(own[start : start + block_rows])
            return total

        if rows.size:
            chunks = row_chunks(rows.size, rows.size * matrix.gram_work / 4, GRAM_CHUNKS)
            combine(gram, reduce(np.add, matrix.workers.map(part, chunks)), out=gram)

    accumulate(np.flatnonzero(weights > 0), np.add)
    accumulate(np.flatnonzero(weights < 0), np.subtract)
    return gram
