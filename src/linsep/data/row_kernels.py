"""What a kernel can do with one row x - centre, written once for each storage.

A solver's kernel takes `Matrix.rows`, and Numba picks the form that suits it as it compiles.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from linsep.runtime.arrays import Features, Floats, Ints
from linsep.runtime.cholesky import add_gram
from linsep.runtime.kernels import CACHE_LINE, FAST_MATH, compiled_form, inner_kernel, prefetch

ONE = np.uint64(1)
# How many of a coming row's entries are worth asking for early.
AHEAD_ENTRIES = 128
# How many rows early a row is asked for.
AHEAD_ROWS = 4
# Rows that are gathered for one update of a Gram matrix.
BLOCK_ROWS = 128


class SparseRows(NamedTuple):
    """Compressed rows, each in the order of its columns. Numba need not test unsigned indices."""

    indptr: Ints
    indices: Ints
    data: Floats


class DenseRows(NamedTuple):
    """X may have more columns than `centre`. Those are not read."""

    X: Features
    centre: Floats


Rows: TypeAlias = SparseRows | DenseRows


def _by_storage(sparse: Callable[..., Any], dense: Callable[..., Any]) -> Any:
    """One function for kernels to call. Sparse sums stay scalar: SIMD gathers are slower."""

    def either(*arguments: Any) -> Any:
        return (sparse if isinstance(arguments[0], SparseRows) else dense)(*arguments)

    compiled_form(either, SparseRows)(sparse)
    compiled_form(either, DenseRows, FAST_MATH)(dense)
    return either


def _sparse_length(rows: SparseRows, i: Any) -> Any:
    return float(rows.indptr[i + ONE] - rows.indptr[i])


def _dense_length(rows: DenseRows, i: Any) -> Any:
    return float(rows.centre.size)


def _sparse_dot(rows: SparseRows, i: Any, w: Floats) -> Any:
    total, other = 0.0, 0.0  # Two sums take turns, so that no addition waits for the last.
    for p in range(rows.indptr[i], rows.indptr[i + ONE]):
        total, other = other, total + rows.data[p] * w[rows.indices[p]]
    return total + other


def _dense_dot(rows: DenseRows, i: Any, w: Floats) -> Any:
    total = 0.0
    for j in range(rows.centre.size):
        total += (rows.X[i, j] - rows.centre[j]) * w[j]
    return total


# The product with w clipped. `bounds` has a row (lower, upper) for each column.
def _sparse_dot_within(rows: SparseRows, i: Any, w: Floats, bounds: Floats) -> Any:
    total = 0.0
    for p in range(rows.indptr[i], rows.indptr[i + ONE]):
        j = rows.indices[p]
        total += rows.data[p] * min(max(w[j], bounds[j, 0]), bounds[j, 1])
    return total


def _dense_dot_within(rows: DenseRows, i: Any, w: Floats, bounds: Floats) -> Any:
    total = 0.0
    for j in range(rows.centre.size):
        total += (rows.X[i, j] - rows.centre[j]) * min(max(w[j], bounds[j, 0]), bounds[j, 1])
    return total


def _sparse_add(rows: SparseRows, i: Any, factor: float, w: Floats) -> None:
    for p in range(rows.indptr[i], rows.indptr[i + ONE]):
        w[rows.indices[p]] += factor * rows.data[p]


def _dense_add(rows: DenseRows, i: Any, factor: float, w: Floats) -> None:
    for j in range(rows.centre.size):
        w[j] += factor * (rows.X[i, j] - rows.centre[j])


def _sparse_dot_each(rows: SparseRows, chosen: Ints, w: Floats, products: Floats) -> None:
    for k in range(chosen.size):
        fetch_row(rows, np.uint64(chosen[min(k + AHEAD_ROWS, chosen.size - 1)]))
        products[k] = row_dot(rows, np.uint64(chosen[k]), w)


# Four rows at a time share the loop, and the reading of w and the centre.
def _dense_dot_each(rows: DenseRows, chosen: Ints, w: Floats, products: Floats) -> None:
    X, centre = rows
    for k in range(0, chosen.size, 4):
        p, q, r, s = _four_from(k, chosen.size)
        a, b, c, d = X[chosen[p]], X[chosen[q]], X[chosen[r]], X[chosen[s]]
        of_a = of_b = of_c = of_d = 0.0
        for j in range(centre.size):
            of_a, of_b = of_a + (a[j] - centre[j]) * w[j], of_b + (b[j] - centre[j]) * w[j]
            of_c, of_d = of_c + (c[j] - centre[j]) * w[j], of_d + (d[j] - centre[j]) * w[j]
        products[p], products[q], products[r], products[s] = of_a, of_b, of_c, of_d


def _sparse_add_each(rows: SparseRows, chosen: Ints, factors: Floats, w: Floats) -> None:
    for k in range(chosen.size):
        add_row(rows, np.uint64(chosen[k]), factors[k], w)


def _dense_add_each(rows: DenseRows, chosen: Ints, factors: Floats, w: Floats) -> None:
    X, centre = rows
    for k in range(0, chosen.size, 4):
        p, q, r, s = _four_from(k, chosen.size)
        a, b, c, d = X[chosen[p]], X[chosen[q]], X[chosen[r]], X[chosen[s]]
        of_a, of_b, of_c, of_d = (
            factors[p],
            factors[q] * (q > p),
            factors[r] * (r > q),
            factors[s] * (s > r),
        )
        for j in range(centre.size):
            w[j] += (of_a * (a[j] - centre[j]) + of_b * (b[j] - centre[j])) + (
                of_c * (c[j] - centre[j]) + of_d * (d[j] - centre[j])
            )


@inner_kernel
def _four_from(k: int, size: int) -> tuple[Any, Any, Any, Any]:
    """Past the end, the last is repeated."""
    first, last = np.uint64(k), np.uint64(size - 1)
    return (
        first,
        min(first + ONE, last),
        min(first + ONE + ONE, last),
        min(first + ONE + ONE + ONE, last),
    )


def _sparse_dots(rows: SparseRows, i: Any, w: Floats, scores: Floats) -> None:
    for p in range(rows.indptr[i], rows.indptr[i + ONE]):
        value, j = rows.data[p], rows.indices[p]
        for k in range(scores.size):
            scores[k] += value * w[j, k]


# Four planes at a time share the reading and centring of the row.
def _dense_dots(rows: DenseRows, i: Any, w: Floats, scores: Floats) -> None:
    X, centre = rows
    for k in range(0, scores.size, 4):
        p, q, r, s = _four_from(k, scores.size)
        of_p, of_q, of_r, of_s = scores[p], scores[q], scores[r], scores[s]
        for j in range(centre.size):
            x = X[i, j] - centre[j]
            of_p, of_q = of_p + x * w[j, p], of_q + x * w[j, q]
            of_r, of_s = of_r + x * w[j, r], of_s + x * w[j, s]
        scores[p], scores[q], scores[r], scores[s] = of_p, of_q, of_r, of_s


def _sparse_add_to_each(rows: SparseRows, i: Any, factors: Floats, w: Floats) -> None:
    for p in range(rows.indptr[i], rows.indptr[i + ONE]):
        value, j = rows.data[p], rows.indices[p]
        for k in range(factors.size):
            w[j, k] += value * factors[k]


def _dense_add_to_each(rows: DenseRows, i: Any, factors: Floats, w: Floats) -> None:
    for k in range(factors.size):
        if factors[k]:
            for j in range(rows.centre.size):
                w[j, k] += factors[k] * (rows.X[i, j] - rows.centre[j])


def _sparse_squares(
    rows: SparseRows, chosen: Ints, weights: Floats, constant: float, block: Floats, gram: Floats
) -> None:
    indptr, indices, data = rows
    last = block.shape[1] - 1
    for k in range(chosen.size):
        i = np.uint64(chosen[k])
        gram[last, last] += weights[k] * constant * constant
        for p in range(indptr[i], indptr[i + ONE]):
            j, scaled = indices[p], weights[k] * data[p]
            for q in range(indptr[i], p + ONE):
                gram[j, indices[q]] += scaled * data[q]
            gram[last, j] += scaled * constant


def _dense_squares(
    rows: DenseRows, chosen: Ints, weights: Floats, constant: float, block: Floats, gram: Floats
) -> None:
    last = rows.centre.size
    for sign in (1.0, -1.0):
        count = 0
        for k in range(chosen.size):
            if sign * weights[k] > 0:
                i, scale = np.uint64(chosen[k]), math.sqrt(sign * weights[k])
                for j in range(last):
                    block[count, j] = scale * (rows.X[i, j] - rows.centre[j])
                block[count, last] = scale * constant
                count += 1
            if count == len(block) or (count and k == chosen.size - 1):
                add_gram(block, count, sign, gram)
                count = 0


def _sparse_fetch(rows: SparseRows, i: Any) -> None:
    first = rows.indptr[i]
    for p in range(first, min(rows.indptr[i + ONE], first + np.uint64(AHEAD_ENTRIES)), CACHE_LINE):
        prefetch(rows.data, p)
        prefetch(rows.indices, p)


def _dense_fetch(rows: DenseRows, i: Any) -> None:
    for j in range(0, min(rows.centre.size, AHEAD_ENTRIES), CACHE_LINE):
        prefetch(rows.X, np.int64(i) * rows.X.shape[1] + j)


# In each of these, i is an np.uint64.
# row_length(rows, i) is the number of entries that x_i stores
row_length = _by_storage(_sparse_length, _dense_length)
# row_dot(rows, i, w) is x_i·w
row_dot = _by_storage(_sparse_dot, _dense_dot)
row_dot_within = _by_storage(_sparse_dot_within, _dense_dot_within)
# add_row(rows, i, factor, w) does w += factor x_i
add_row = _by_storage(_sparse_add, _dense_add)
# The same for all the chosen rows: dot_each(rows, chosen, w, products)
dot_each = _by_storage(_sparse_dot_each, _dense_dot_each)
# and add_each(rows, chosen, factors, w)
add_each = _by_storage(_sparse_add_each, _dense_add_each)
# With a column of w for each plane, row_dots(rows, i, w, scores) does scores += x_i w. It is
# quickest with w in C order for sparse rows, and in Fortran order for dense ones.
row_dots = _by_storage(_sparse_dots, _dense_dots)
# add_row_to_each(rows, i, factors, w) does w += x_iᵀ factors
add_row_to_each = _by_storage(_sparse_add_to_each, _dense_add_to_each)
# add_squares(rows, chosen, weights, constant, block, gram) adds Σ weights_k z zᵀ over the chosen
# rows z = (x_i, constant) to the lower triangle of gram. It may overwrite block, as wide as z.
add_squares = _by_storage(_sparse_squares, _dense_squares)
# fetch_row(rows, i) asks early for a row that the processor could not guess
fetch_row = _by_storage(_sparse_fetch, _dense_fetch)
