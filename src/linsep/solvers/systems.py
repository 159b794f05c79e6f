"""Ways to solve the Newton system (P + ZᵀDZ) δ = r, where P is diagonal.

One is a Cholesky factor. The others use the method of Hestenes and Stiefel (1952), "Methods of
conjugate gradients for solving linear systems".
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from linsep.certificates.objective import Objective
from linsep.data.matrix import CALL, Matrix
from linsep.data.sparse import SparseMatrix
from linsep.runtime.arrays import Array, Floats, take_rows
from linsep.runtime.budget import Budget
from linsep.solvers.hessians import factor_work, inverse_hessian, inverse_work
from linsep.solvers.preconditioners import Operator, by_diagonal, preconditioners

MOST_PRODUCTS = 1000
# About how many products conjugate gradients take for one step, where the loss has corners.
LIKELY_PRODUCTS = 200
# Where the Hessian is near its diagonal, they take about this many, each with so many NumPy calls.
FEW_PRODUCTS, PRODUCT_CALLS = 20, 25
# Refinement of a blurred factor stops at this share of the first residual, squared.
REFINED, MOST_REFINEMENTS = 1e-16, 50
# Conjugate gradients stop when the error of δ, squared in the Hessian's norm, is about this share
# of δ's own.
COLUMN_ACCURACY, ROW_ACCURACY = 1e-3, 0.02
# Unknowns that the preconditioner among the rows takes exactly, at about the cost of a product.
HEAVY_UNKNOWNS = 512
# Among the rows, a weight with no ridge gets this share of its curvature. Its step barely shortens.
LENT_CURVATURE = 1e-4


class Step(NamedTuple):
    """δ, the change Zδ in the scores, and the change -DZδ in u that goes with it."""

    direction: Floats
    move: Array
    correction: Array


class System(ABC):
    work = 0.0  # That of its products so far.

    def __init__(self, objective: Objective, curvature: Array, diagonal: Floats, budget: Budget):
        self.objective, self.diagonal, self.budget = objective, diagonal, budget
        self.matrix, self._hessian_times = objective.matrix, objective.loss.hessian_times
        self.curvature = self._band_curvature = curvature
        # The band is the rows whose D is not zero, or all the rows if those are most of them.
        self._rows, self._band = objective.loss.curved_rows(curvature), self.matrix
        if 0 < 2 * self._rows.shape[0] < self.matrix.n_rows:
            self._band = self.matrix.take(self._rows)
            self._band_curvature = take_rows(curvature, self._rows)
        self._prepare()

    def solve(self, target: Floats) -> Step:
        direction = self.direction(target)
        move = self.matrix.times(direction)
        return Step(direction, move, -self._hessian_times(self.curvature, move))

    @abstractmethod
    def direction(self, target: Floats) -> Floats: ...

    @abstractmethod
    def _prepare(self) -> None: ...

    def _product(self, direction: Floats) -> Floats:
        self.work += 2 * self._band.product_work(len(direction))
        weighted = self._hessian_times(self._band_curvature, self._band.times(direction))
        return self._band.transpose_times(weighted) + self.diagonal * direction


class Direct(System):
    """By a Cholesky factor."""

    def _prepare(self) -> None:
        is_joint = self.objective.loss.is_joint
        rows = (self._band, self._band_curvature) if is_joint else (self.matrix, self.curvature)
        self._inverse = inverse_hessian(*rows, self.diagonal, self.budget)

    def direction(self, target: Floats) -> Floats:
        direction = self._inverse.times(target)
        if self._inverse.is_blurred:
            refined = conjugate_gradients(self._product, self._inverse.times, target, self.budget)
            _, _, first = next(refined)
            for direction, _, size in islice(refined, MOST_REFINEMENTS):  # noqa: B007
                if size <= REFINED * first:
                    break
        return direction


class AmongColumns(System):
    """By conjugate gradients in δ, with the best preconditioner that costs less than they do."""

    def _prepare(self) -> None:
        band = replace(self.objective, matrix=self._band)
        diagonal, *others = preconditioners(band)
        allowed = LIKELY_PRODUCTS * self._band.product_work(len(self.diagonal))
        *_, best = (
            diagonal,
            *(one for one in others if one.work + LIKELY_PRODUCTS * one.use / 4 <= 2 * allowed),
        )
        self._precondition = best.made(band, self._band_curvature, self.diagonal, self.budget)

    def direction(self, target: Floats) -> Floats:
        steps = conjugate_gradients(self._product, self._precondition, target, self.budget)
        for direction, _, size in steps:
            if size <= COLUMN_ACCURACY * np.vdot(target, direction):
                break
        return direction


class NearDiagonal(AmongColumns):
    """The same with the diagonal alone: see `is_near_diagonal`."""

    def _prepare(self) -> None:
        band = replace(self.objective, matrix=self._band)
        self._precondition = by_diagonal(band, self._band_curvature, self.diagonal, self.budget)


class AmongRows(System):
    """For wide sparse data, by conjugate gradients in the change Δ of the dual variables.

    That solves (D⁻¹ + Z P⁻¹ Zᵀ) Δ = -Z P⁻¹ r, and then δ = P⁻¹ (r + ZᵀΔ). Unlike the system in δ,
    it stays well conditioned as D grows. The preconditioner takes the heaviest columns exactly,
    by Woodbury's identity, and the rest by their diagonal.
    """

    def _prepare(self) -> None:
        band, curvature, diagonal = self._band, self._band_curvature, self.diagonal
        if band is self.matrix and 0 < self._rows.size < band.n_rows:
            band = self._band = band.take(self._rows)
            curvature = self._band_curvature = curvature[:, self._rows]
        self._give = 1 / np.where(curvature > 0, curvature, np.inf)
        self._inverse = 1 / diagonal
        if not self._rows.size:
            return
        light = self._inverse.max(axis=0)
        weight = (band.gram_diagonal(np.ones(band.n_rows)) * light)[:-1]
        count = min(HEAVY_UNKNOWNS // len(diagonal), band.n_rows // 4 + 1, weight.size)
        heavy = np.sort(np.argpartition(-weight, max(count - 1, 0))[:count])
        exact = np.append(heavy, -1)
        light[exact] = 0
        self._softened = curvature / (1 + curvature * band.squares_times(light))
        self._heavy = band.take_columns(heavy)
        # Digits would be lost where P is far below the column's own curvature.
        held = np.maximum(
            diagonal[:, exact], LENT_CURVATURE * self._heavy.gram_diagonal(self._softened)
        )
        self._inverse[:, exact] = 1 / held
        self._heavy_inverse = inverse_hessian(self._heavy, self._softened, held, self.budget)

    def solve(self, target: Floats) -> Step:
        direction, correction = self._inverse * target, np.zeros(self.curvature.shape)
        if self._rows.size:
            change = self._change(-self._band.times(direction), float(np.vdot(target, direction)))
            direction += self._inverse * self._band.transpose_times(change)
            correction[:, self._rows] = change
        return Step(direction, self.matrix.times(direction), correction)

    def direction(self, target: Floats) -> Floats:
        return self.solve(target).direction

    def _change(self, target: Floats, unresisted: float) -> Floats:
        def product(change: Floats) -> Floats:
            direction = self._band.transpose_times(change)
            direction *= self._inverse
            return self._band.times(direction) + self._give * change

        steps = conjugate_gradients(product, self._precondition, target, self.budget)
        for change, residual, _ in steps:
            decrement = unresisted - np.vdot(change, target)  # r·δ
            error = np.vdot(residual, self._hessian_times(self._band_curvature, residual))
            if error <= ROW_ACCURACY * decrement:
                break
        return change

    def _precondition(self, residual: Floats) -> Floats:
        preconditioned = self._hessian_times(self._softened, residual)
        direction = self._heavy_inverse.times(self._heavy.transpose_times(preconditioned))
        return preconditioned - self._hessian_times(self._softened, self._heavy.times(direction))


def diagonal_work(matrix: Matrix) -> float:
    """That of solving a `NearDiagonal` system."""
    return FEW_PRODUCTS * (2 * matrix.product_work() + PRODUCT_CALLS * CALL)


def is_near_diagonal(objective: Objective) -> bool:
    """For many sparse columns and even more rows, as short texts and large categories give.

    Two such columns seldom meet in a row, while a factor costs far more than a few products.
    """
    matrix = objective.matrix
    return (
        isinstance(matrix, SparseMatrix)
        and not (objective.penalty.has_l1 or objective.loss.is_joint)
        and objective.penalty.has_ridge
        and factor_work(matrix.width) > diagonal_work(matrix)
        and matrix.n_rows > matrix.n_used_columns
    )


def step_work(objective: Objective) -> tuple[float, type[System]]:
    """The cheapest way to a Newton step, and about what it takes."""
    matrix, loss = objective.matrix, objective.loss
    n_terms = matrix.n_rows * (1 if loss.is_piecewise_quadratic else max(loss.n_planes - 1, 1))
    direct = inverse_work(matrix, loss.n_planes, n_terms)
    iterative = 2 * LIKELY_PRODUCTS * matrix.product_work(loss.n_planes)
    if direct <= iterative or (matrix.is_small and direct <= 10 * iterative):
        return direct, Direct
    has_few_curved_rows = not loss.is_smooth or matrix.width > matrix.n_rows
    is_by_rows = isinstance(matrix, SparseMatrix) and objective.penalty.has_ridge
    return iterative, AmongRows if is_by_rows and has_few_curved_rows else AmongColumns


def conjugate_gradients(
    product: Operator, precondition: Operator, target: Floats, budget: Budget
) -> Iterator[tuple[Floats, Floats, float]]:
    """Ever better x for product(x) = target, each with its residual r and r·precondition(r)."""
    x, residual = np.zeros_like(target), target.copy()
    search = precondition(residual)
    size = float(np.vdot(residual, search))
    yield x, residual, size
    for _ in range(MOST_PRODUCTS):
        budget.check()
        image = product(search)
        curve = np.vdot(search, image)
        if not (size > 0 and curve > 0):
            return
        x += size / curve * search
        residual -= size / curve * image
        preconditioned = precondition(residual)
        size, previous = float(np.vdot(residual, preconditioned)), size
        yield x, residual, size
        search = preconditioned + size / previous * search
