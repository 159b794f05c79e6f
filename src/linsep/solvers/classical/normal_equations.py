"""Solve (S + ridge I) w = b for a scatter S that may be singular."""

from typing import Literal, NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, cg

from linsep.matrix.base import Matrix
from linsep.matrix.sparse import SparseMatrix
from linsep.runtime.arrays import Floats
from linsep.runtime.budget import Budget
from linsep.solvers.classical.columns import centred_values, column_squares
from linsep.solvers.classical.scatter import Scatter
from linsep.solvers.classical.whitening import Whitening, whiten

Ridge = float | Literal["auto"]

# Sparse data with more rows and more columns than this is solved by conjugate gradients.
MOST_FACTORED = 3000
# The "auto" ridge, as a share of the least scatter that is not 0.
TINY_SHARE = 1e-8
# b has a part along a flat direction only if that exceeds the direction's noise by this factor.
CLEAR_OF_NOISE = 100
# Conjugate gradients cannot find the rank. Their "auto" ridge is this share of a typical column's
# squares, and they stop at this relative residual, or after this many steps.
ITERATIVE_SHARE = 1e-4
ITERATIVE_TOLERANCE = 1e-10
MOST_STEPS = 10_000


class Solved(NamedTuple):
    w: Floats  # A row for each row of b.
    ridge: float
    converged: bool = True


def can_factor(matrix: Matrix) -> bool:
    """Whether a square matrix on the shorter side is affordable. Dense data is larger than that."""
    shorter = min(matrix.n_rows, matrix.width - 1)
    return shorter <= MOST_FACTORED or not isinstance(matrix, SparseMatrix)


def solve_normal_equations(scatter: Scatter, b: Floats, ridge: Ridge, budget: Budget) -> Solved:
    """A ridge of 0 gives the pseudo-inverse. "auto" is 0 if S is regular, and otherwise tiny.

    Each row of b must be scaled so that b bᵀ is at most the total scatter of the rows.
    """
    if not can_factor(scatter.matrix):
        return _iterate(scatter, b, ridge, budget)
    budget.report("factoring the scatter")
    whitening = whiten(scatter, 0 if ridge == "auto" else ridge)
    spread = whitening.spread
    if ridge == "auto":
        singular = spread.shape[1] < len(spread)
        ridge = TINY_SHARE * whitening.least_scatter if singular else 0.0
    if not whitening.flat.size:
        return Solved(b @ spread @ spread.T, ridge)

    # Along flat directions w is b / ridge, and across them the ridge is too small to matter.
    flat_basis, flat_b = _flat_part(whitening, b)
    w = (b - flat_b) @ spread @ spread.T
    w -= w @ flat_basis @ flat_basis.T
    return Solved(w + flat_b / ridge if ridge else w, ridge)


def _flat_part(whitening: Whitening, b: Floats) -> tuple[Floats, Floats]:
    """An orthonormal basis of the flat directions, and b's projection on them, less its noise."""
    flat = whitening.flat
    along = b @ flat
    along *= (along**2).max(axis=0) > CLEAR_OF_NOISE * (whitening.noise @ flat**2)
    # With pivoting, and its largest rows first, QR is accurate in every row whatever its units.
    order = np.argsort(-np.abs(flat).max(axis=1), kind="stable")
    basis = np.empty_like(flat)
    basis[order], triangle, pivots = scipy.linalg.qr(flat[order], mode="economic", pivoting=True)
    coordinates = scipy.linalg.solve_triangular(triangle, along.T[pivots], trans="T")
    return basis, (basis @ coordinates).T


def _iterate(scatter: Scatter, b: Floats, ridge: Ridge, budget: Budget) -> Solved:
    """Conjugate gradients. From 0 they stay in the range of S, so they find the shortest w."""
    matrix, size = scatter.matrix, b.shape[1]
    squares = column_squares(centred_values(matrix), scatter.weights)
    if ridge == "auto":
        ridge = ITERATIVE_SHARE * float(np.median(squares[squares > 0])) if squares.any() else 1.0
    shift = float(ridge)

    def times(v: Floats) -> Floats:
        if not budget.spend():
            raise InterruptedError  # Another thread has failed or met Ctrl-C, and reports that.
        budget.report("conjugate gradients")
        return scatter.times(v) + shift * v

    def solve(right: Floats) -> tuple[Floats, bool]:
        operator = LinearOperator((size, size), times, dtype=np.float64)
        w, failed = cg(operator, right, rtol=ITERATIVE_TOLERANCE, maxiter=MOST_STEPS)
        return w, not failed

    def solve_row(right: Floats) -> tuple[Floats, bool]:
        in_range = True
        if not shift and scatter.totals.size > 1:  # Only then can b leave the range of S.
            right, in_range = solve(scatter.times(right))
        w, converged = solve(right)
        return w, converged and in_range

    rows, converged = zip(*matrix.workers.map(solve_row, b), strict=True)
    return Solved(np.array(rows), shift, all(converged))
