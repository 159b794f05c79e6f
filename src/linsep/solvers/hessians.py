"""The Hessian ZᵀDZ of a loss, formed whole and factored. `Loss.hessian_times` says what D is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrs

from linsep.data.matrix import MATRIX_PRODUCT, SECONDS_A_UNIT, SPARSE_ENTRY, Matrix
from linsep.data.row_kernels import BLOCK_ROWS, Rows, add_squares
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import UNDERFLOW, Array, Floats, Ints, namespace, take_rows, to_host
from linsep.runtime.budget import Budget
from linsep.runtime.cholesky import cholesky
from linsep.runtime.kernels import fast_kernel, inner_kernel
from linsep.runtime.workers import row_chunks

# The most unknowns that are ever factored. The system and its factor then take 1 GB.
MOST_FACTORED = 8000
# Shares of the diagonal that are added, in turn, until rounding no longer hides definiteness.
DAMPINGS = (1e-15, 1e-13, 1e-10, 1e-7, 1e-5, 1e-3)
# A pivot under this many times its damping is blurred by it, as collinear columns at a huge C are.
CLEAR_PIVOT = 100
# With fewer columns than this, eliminating some of them saves less than it costs.
LEAST_TO_ELIMINATE = 300
# A run of this many rows is passed over at once if none of them is drawn.
RUN = 16
# The work of SciPy's product of sparse matrices, for each entry.
SPARSE_PRODUCT = 12 * SPARSE_ENTRY


class Inverse(NamedTuple):
    """`times` solves the system. If damping has blurred it, it serves only to precondition."""

    times: Callable[[Floats], Floats]
    is_blurred: bool = False


def inverse_hessian(
    matrix: Matrix, curvature: Array, diagonal: Floats, budget: Budget, most_terms: float = math.inf
) -> Inverse:
    """Of ZᵀDZ + diag(diagonal), for one problem. A joint one may be sampled to `most_terms`."""
    if curvature.shape[0] > 1:
        return factored(joint_hessian(matrix, curvature, budget, most_terms), diagonal, budget)
    if isinstance(matrix, SparseMatrix) and _eliminating_work(matrix) < _whole_work(matrix, 1):
        return _after_elimination(matrix, curvature[0], diagonal.ravel(), budget)
    return factored(matrix.gram(curvature[0, :], budget), diagonal, budget)


def inverse_work(matrix: Matrix, n_planes: int = 1, n_terms: float | None = None) -> float:
    """That of `inverse_hessian`, with so many rows and pairs of classes. Infinite if too large."""
    whole = _whole_work(matrix, n_planes, n_terms)
    if n_planes > 1 or not isinstance(matrix, SparseMatrix):
        return whole
    return min(whole, _eliminating_work(matrix))


@inner_kernel
def factor_work(size: float) -> float:
    return size * size * (10 + MATRIX_PRODUCT * size / 5) if size <= MOST_FACTORED else math.inf


def _whole_work(matrix: Matrix, n_planes: int, n_terms: float | None = None) -> float:
    pairs = n_planes * (n_planes - 1) // 2
    terms = matrix.n_rows * max(pairs, 1) if n_terms is None else n_terms
    if matrix.is_on_device:  # It takes all the pairs at once.
        terms = matrix.n_rows * n_planes**2
    return (
        terms * matrix.gram_work + 2 * pairs * matrix.n_rows + factor_work(n_planes * matrix.width)
    )


def factored(gram: Floats, diagonal: Floats, budget: Budget, peak: Floats | None = None) -> Inverse:
    """Of gram + diag(diagonal). `peak` is the size of the terms that made gram's diagonal."""
    peak = gram.diagonal() if peak is None else peak
    for damping in DAMPINGS:
        hessian = gram.copy()
        hessian.ravel()[:: len(hessian) + 1] += diagonal.ravel() + damping * peak
        if (factor := cholesky(hessian, budget)) is not None:
            break
    else:  # Only an overflow gets here. The solver sees it, and stops.
        return Inverse(lambda target: target * math.nan)

    def times(target: Floats) -> Floats:
        if target.size == len(
            factor
        ):  # For one vector, LAPACK's own solve is several times slower.
            halfway = dtrsv(factor, target.ravel(), lower=True)
            return dtrsv(factor, halfway, lower=True, trans=1).reshape(target.shape)
        return dpotrs(factor, target.reshape(-1, len(factor)).T, lower=True)[0].T.reshape(
            target.shape
        )

    return Inverse(times, bool((np.square(factor.diagonal()) < CLEAR_PIVOT * damping * peak).any()))


def _eliminating_work(matrix: SparseMatrix) -> float:
    # No row has two of the disjoint columns, so there are at most as many as rows.
    if not LEAST_TO_ELIMINATE <= matrix.width <= MOST_FACTORED + matrix.n_rows:
        return math.inf
    n_disjoint = matrix.disjoint_columns.size
    rest = matrix.width - n_disjoint
    filled = min(rest, matrix.n_stored / max(n_disjoint, 1))
    passes = matrix.n_rows * matrix.gram_work + 3 * SPARSE_PRODUCT * matrix.n_stored
    return passes + n_disjoint * SPARSE_ENTRY * filled**2 / 2 + factor_work(rest)


# Columns that share no row, as the levels of one category do, have a diagonal block a. With B their
# coupling to the rest, only the Schur complement G - Bᵀ a⁻¹ B needs a factor.
def _after_elimination(
    matrix: SparseMatrix, weights: Floats, diagonal: Floats, budget: Budget
) -> Inverse:
    disjoint, by_column, others, rest = matrix.around_disjoint_columns
    weighted = sp.csr_array(
        (by_column.data * weights[by_column.indices], by_column.indices, by_column.indptr),
        shape=by_column.shape,
    )
    own = diagonal[disjoint] + weighted.multiply(by_column).sum(axis=1) + UNDERFLOW**0.25
    coupling = weighted @ rest.centred
    coupling.sort_indices()
    gram = rest.gram(weights, budget)[:-1, :-1]
    lost = SparseMatrix(coupling, rest.centre, 0, matrix.workers).gram(1 / own, budget)[:-1, :-1]
    schur = factored(gram - lost, diagonal[others], budget, gram.diagonal())

    def times(target: Floats) -> Floats:
        x, first = np.empty(target.shape), target[0, disjoint] / own
        x[0, others] = schur.times(target[0, others] - first @ coupling)
        x[0, disjoint] = first - coupling @ x[0, others] / own
        return x

    return Inverse(times, schur.is_blurred)


# D = Σ over pairs of classes of (a_j a_l / Σa) (e_j - e_l)(e_j - e_l)ᵀ. So each pair has a Gram
# matrix, and a block on the diagonal is the sum of those beside it: nothing cancels.
def joint_hessian(
    matrix: Matrix, curvature: Array, budget: Budget, most_terms: float = math.inf
) -> Floats:
    xp, (k, n_rows), width = namespace(curvature), curvature.shape, matrix.width
    roots = curvature / xp.sqrt(xp.sum(curvature, axis=0) + 1e-30)
    at_once = n_rows * k * width * (3 + MATRIX_PRODUCT * k * width / 2)
    by_pairs = _whole_work(matrix, k, min(most_terms, n_rows * k * k / 2)) - factor_work(k * width)
    saved = SECONDS_A_UNIT * (at_once - by_pairs)
    if xp is np and saved > 0 and (not matrix.is_small or _pair_grams.pays_off(saved)):
        blocks = _by_pairs(matrix, roots.astype(np.float64, copy=False), most_terms, budget)
    else:
        blocks = _all_pairs_at_once(matrix, roots, budget)
    own = np.arange(k)
    blocks[own, :, own] = 0
    blocks[own, :, own] = -blocks.sum(axis=2)
    return blocks.reshape(k * width, k * width)


def _all_pairs_at_once(matrix: Matrix, roots: Array, budget: Budget) -> Floats:
    xp, size = namespace(roots), roots.shape[0] * matrix.width
    total, step = 0.0, max(matrix.block_entries // size, BLOCK_ROWS)
    for start in range(0, matrix.n_rows, step):
        budget.check()
        rows = xp.arange(start, min(start + step, matrix.n_rows), device=roots.device)
        block = take_rows(roots, rows)[:, None, :] * matrix.to_array(rows).T
        block = xp.reshape(block, (size, -1))
        total = total - block @ block.T
    return to_host(total).astype(np.float64).reshape(2 * (roots.shape[0], matrix.width))


def _by_pairs(matrix: Matrix, roots: Floats, most_terms: float, budget: Budget) -> Floats:
    k, width = len(roots), matrix.width
    blocks = np.zeros((k, width, k, width))
    pairs = np.column_stack(np.triu_indices(k, 1))
    # The mean leverage is about the width, so half of the sample goes by weight alone.
    leverages = matrix.leverages + width if most_terms < math.inf else np.ones(matrix.n_rows)
    leverages = leverages.astype(np.float64, copy=False)
    rows, roots = matrix.rows, np.multiply(roots, np.sqrt(leverages), order="C")
    cutoff = (np.square(roots.sum(axis=0)).sum() - np.vdot(roots, roots)) / 2 / most_terms

    def fill(run: slice) -> None:
        budget.check()
        scratch = np.empty(matrix.n_rows, np.intp), np.empty(matrix.n_rows)
        squares = np.empty((BLOCK_ROWS, width)), np.empty((width, width))
        _pair_grams(
            rows, matrix.constant, roots, leverages, pairs[run], cutoff, *scratch, *squares, blocks
        )

    work = _whole_work(matrix, k, min(most_terms, int(np.count_nonzero(roots))))
    matrix.workers.map(fill, row_chunks(len(pairs), work / 4))
    return blocks


# A weight under the cutoff is carried on to the next row. That is a systematic sample, in which
# each row is drawn in proportion to its weight times its leverage, which `roots` include. By weight
# alone, the few rows of a rare category would be missed, and their columns left with no curvature.
@fast_kernel
def _pair_grams(
    rows: Rows,
    constant: float,
    roots: Floats,
    leverages: Floats,
    pairs: Ints,
    cutoff: float,
    chosen: Ints,
    weights: Floats,
    block: Floats,
    gram: Floats,
    blocks: Floats,
) -> None:
    for pair in range(len(pairs)):
        one, other, count, carried = pairs[pair, 0], pairs[pair, 1], 0, 0.0
        for start in range(0, roots.shape[1], RUN):
            rows_of_run, mass = (
                range(np.uint64(start), np.uint64(min(start + RUN, roots.shape[1]))),
                0.0,
            )
            for i in rows_of_run:
                mass += roots[one, i] * roots[other, i]
            if carried + mass <= cutoff:
                carried += mass
                continue
            for i in rows_of_run:
                carried += roots[one, i] * roots[other, i]
                if carried > cutoff:
                    chosen[count], weights[count] = i, carried / leverages[i]
                    count, carried = count + 1, 0.0
        if count:
            for j in range(len(gram)):
                for m in range(j + 1):
                    gram[j, m] = 0.0
            add_squares(rows, chosen[:count], weights, constant, block, gram)
            for j in range(len(gram)):
                for m in range(len(gram)):
                    entry = -gram[max(j, m), min(j, m)]
                    blocks[one, j, other, m] = blocks[other, j, one, m] = entry
