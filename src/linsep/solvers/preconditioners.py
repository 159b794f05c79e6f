"""Approximations to the inverse Hessian, from the cheapest to the exact one."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from linsep.certificates.objective import Objective
from linsep.data.matrix import CALL, MATRIX_PRODUCT, SCORE
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import UNDERFLOW, Array, Floats, namespace, to_host
from linsep.runtime.budget import Budget
from linsep.solvers.hessians import factor_work, factored, inverse_hessian, inverse_work

# A Hessian is sampled to this many terms for each unknown. It is then right to about a fifth.
TERMS_AN_UNKNOWN = 80
# It has more if they cost under this many passes, since a few rows may hold much of the curvature.
SAMPLE_PASSES = 6.0
# A two-class Hessian is sampled only if that leaves at most one row in this many.
LEAST_THINNING = 3
# Planes are alike if their curvatures are within this factor.
LIKE_PLANES = 3.0
# Blocks up to this wide are inverted outright, so that one product applies them all.
MOST_INVERTED = 120
# Centring leaves a column at least this share of its curvature. Less could be rounding alone.
LEAST_SPREAD = 1e-8

Operator: TypeAlias = Callable[[Floats], Floats]
# From an objective, its curvature, and the penalty's diagonal for each plane.
Maker: TypeAlias = Callable[[Objective, Array, Floats, Budget], Operator]


class Preconditioner(NamedTuple):
    """With the work of making it, and of each use."""

    make: Maker
    work: float
    use: float

    def made(
        self, objective: Objective, curvature: Array, diagonal: Floats, budget: Budget
    ) -> Operator:
        """Under a smooth penalty, a joint loss's planes sum to 0, and are kept so."""
        solve = self.make(objective, curvature, diagonal, budget)
        if not (objective.loss.is_joint and objective.penalty.is_smooth):
            return solve

        def centred(target: Floats) -> Floats:
            preconditioned = solve(target - target.sum(axis=0) / len(target))
            return preconditioned - preconditioned.sum(axis=0) / len(preconditioned)

        return centred


def preconditioners(objective: Objective, is_exact: bool = False) -> list[Preconditioner]:
    """Those that differ for this objective, each better and dearer than the one before."""
    matrix, (k, width) = objective.matrix, objective.shape
    one = inverse_work(matrix) + 30 * CALL
    solve = min(width * width, 4 * matrix.n_stored) + 4 * CALL * (width > MOST_INVERTED)
    found = [Preconditioner(by_diagonal, matrix.product_work(k) + 20 * CALL, 4 * k * width)]
    if k > 1:
        found.append(
            Preconditioner(
                by_shared_gram, one + factor_work(width), solve * (1 + 2 * MATRIX_PRODUCT * k)
            )
        )
    elif not is_exact and _has_rows_to_spare(objective):
        drawing = inverse_work(matrix, 1, _most_terms(objective)) + SCORE * matrix.n_rows
        found.append(Preconditioner(by_some_rows, drawing, solve))
    found.append(Preconditioner(by_plane, k * one, k * solve))
    if objective.loss.is_joint:
        n_terms = min(_most_terms(objective), matrix.n_rows * k * (k - 1) / 2)
        whole = inverse_work(matrix, k, None if is_exact else n_terms)
        found.append(Preconditioner(_by_whole if is_exact else by_sample, whole, (k * width) ** 2))
    return found


class _Centring(NamedTuple):
    """Each plane's intercept, eliminated exactly. That centres the columns on the plane's own mean.

    The curvature of a class lies mostly at its own rows, whose mean is far from that of all.
    """

    totals: Floats
    intercept: Floats  # Its curvature.
    coupling: Floats

    @classmethod
    def of(cls, objective: Objective, own: Array, diagonal: Floats) -> "_Centring":
        totals = to_host(objective.loss.xp.sum(own, axis=1))[:, None].astype(np.float64) + UNDERFLOW
        intercept = totals * objective.matrix.constant + diagonal[:, -1:]
        sums = objective.matrix.transpose_times(own)[:, :-1] * objective.matrix.constant
        return cls(totals, intercept, sums / intercept)

    def around(self, solve_weights: Operator) -> Operator:
        def solve(target: Floats) -> Floats:
            result = np.empty(target.shape)
            w = result[:, :-1] = solve_weights(target[:, :-1] - self.coupling * target[:, -1:])
            result[:, -1] = target[:, -1] / self.intercept[:, 0] - np.vecdot(self.coupling, w)
            return result

        return solve


def by_diagonal(objective: Objective, curvature: Array, diagonal: Floats, _: Budget) -> Operator:
    """The columns are taken to be uncorrelated, and dense ones to spread alike in any rows.

    A sparse column's few rows may have all the curvature or none, so its own is summed.
    """
    matrix, own = objective.matrix, objective.loss.hessian_diagonal(curvature)
    centring = _Centring.of(objective, own, diagonal)
    if isinstance(matrix, SparseMatrix):
        squares = matrix.gram_diagonal(own)[:, :-1]
        spreads = np.maximum(
            squares - np.square(centring.coupling) * centring.intercept, LEAST_SPREAD * squares
        )
    else:
        spreads = centring.totals * matrix.spreads
    inverse = 1 / (spreads + diagonal[:, :-1])
    return centring.around(lambda target: target * inverse)


def by_shared_gram(
    objective: Objective, curvature: Array, diagonal: Floats, budget: Budget
) -> Operator:
    """Each plane's block is taken as a multiple of one scatter matrix. Like ones share a factor."""
    own = objective.loss.hessian_diagonal(curvature)
    centring, mean = _Centring.of(objective, own, diagonal), objective.loss.xp.mean(own, axis=0)
    gram = objective.matrix.gram(mean, budget)[:-1, :-1]
    scatter = gram - centring.coupling.T @ (centring.coupling * centring.intercept) / len(diagonal)
    shares = centring.totals[:, 0] / centring.totals.mean()
    powers = np.rint(np.log(shares) / np.log(LIKE_PLANES)).clip(-2, 2)
    groups = [np.flatnonzero(powers == power) for power in np.unique(powers)]
    inverses = [
        factored(scatter * shares[planes].mean(), diagonal[planes[0], :-1], budget, gram.diagonal())
        for planes in groups
    ]

    def solve(target: Floats) -> Floats:
        result = np.empty(target.shape)
        for planes, inverse in zip(groups, inverses, strict=True):
            result[planes] = inverse.times(target[planes])
        return result

    return centring.around(solve)


def by_plane(objective: Objective, curvature: Array, diagonal: Floats, budget: Budget) -> Operator:
    """Each plane's own block. For a two-class loss, that is the Hessian."""
    matrix, loss = objective.matrix, objective.loss
    own = loss.hessian_diagonal(curvature)
    if loss.n_planes == 1:
        return inverse_hessian(matrix, own, diagonal, budget).times
    planes = [slice(j, j + 1) for j in range(loss.n_planes)]
    blocks = matrix.workers.map(
        lambda j: inverse_hessian(matrix, _without_slight_rows(own[j, :]), diagonal[j], budget),
        planes,
    )
    if matrix.width <= MOST_INVERTED:
        inverses = np.array([one.times(np.eye(matrix.width)) for one in blocks])
        return lambda target: (inverses @ target[:, :, None])[:, :, 0]
    return lambda target: np.vstack(
        [one.times(target[j]) for one, j in zip(blocks, planes, strict=True)]
    )


def by_some_rows(
    objective: Objective, curvature: Array, diagonal: Floats, budget: Budget
) -> Operator:
    """A two-class Hessian from a systematic sample, which draws rows by their curvature."""
    xp = objective.loss.xp
    totals = xp.cumulative_sum(curvature, axis=1, dtype=xp.float64, include_initial=True)
    unit = float(totals[0, -1]) / _most_terms(objective) + UNDERFLOW
    draws = xp.floor(totals / unit)
    weights = xp.astype((draws[:, 1:] - draws[:, :-1]) * unit, curvature.dtype)
    return inverse_hessian(objective.matrix, weights, diagonal, budget).times


def by_sample(objective: Objective, curvature: Array, diagonal: Floats, budget: Budget) -> Operator:
    most_terms = _most_terms(objective)
    return inverse_hessian(objective.matrix, curvature, diagonal, budget, most_terms).times


def _has_rows_to_spare(objective: Objective) -> bool:
    """Sparse rows never have: their Gram matrix is cheap, and a sample would miss rare columns."""
    matrix = objective.matrix
    return matrix.is_dense and matrix.n_rows > LEAST_THINNING * _most_terms(objective)


def _most_terms(objective: Objective) -> float:
    matrix, (k, width) = objective.matrix, objective.shape
    affordable = SAMPLE_PASSES * (matrix.product_work(k) + SCORE * k * matrix.n_rows)
    return max(TERMS_AN_UNKNOWN * k * width, affordable / matrix.gram_work)


def _by_whole(objective: Objective, curvature: Array, diagonal: Floats, budget: Budget) -> Operator:
    return inverse_hessian(objective.matrix, curvature, diagonal, budget).times


def _without_slight_rows(weights: Array) -> Array:
    """Those under a twentieth of the mean hold under a twentieth of the total."""
    xp = namespace(weights)
    return xp.where(20 * weights < xp.mean(weights), xp.zeros_like(weights), weights)
