"""The losses Σ c_i loss(f_i), each with its value, its derivatives and its conjugate.

A loss is bound to its rows. Every array has a row for each plane and a column for each data row.

Each data row has multipliers α >= 0, and from them signed dual variables u, such that

    c·loss(f) >= g(α) - u·f    for every score f.

That is the Fenchel-Young inequality, and the whole proof behind a lower bound. Each g is concave,
and 0 at α = 0. At the optimum, u is minus the derivative of c·loss.

The joint hinge is from Crammer and Singer (2001), "On the algorithmic implementation of multiclass
kernel-based vector machines".

A new loss starts as a subclass here, with a name in `TWO_CLASS` or `JOINT`. The kernels and the
checker have formulas of their own: docs/architecture.md lists every place.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from linsep.runtime.arrays import (
    EPSILON,
    UNDERFLOW,
    Array,
    Floats,
    Ints,
    beside,
    inner,
    namespace,
    summed,
    take_rows,
    to_host,
)

# An error e in a probability moves the entropy by at most e (1 + log(1/e)): under 40 e at e = ε.
ENTROPY_SLOPE = 40
# exp of this is past 1/ε, and still finite in single precision.
STEEPEST = 40.0


class Derivatives(NamedTuple):
    """Minus the first derivative in each score, and the second: see `Loss.hessian_times`."""

    dual: Array
    curvature: Array


@dataclass(frozen=True)
class Loss(ABC):
    """`costs` holds each c_i: C times the row's weight. One row of them may serve every plane."""

    targets: Array
    costs: Array

    formula: ClassVar[str]
    # Whether the planes belong to one problem. If not, each is a two-class problem of its own.
    is_joint: ClassVar[bool]
    # Whether it has a derivative everywhere, and whether it is made of quadratic pieces.
    is_smooth: ClassVar[bool]
    is_piecewise_quadratic: ClassVar[bool]
    # The least curvature of -g, in units of 1/c. A row's own curvature is at most c over this.
    dual_curvature: ClassVar[float]
    most_share: ClassVar[float] = 1.0  # The range of α is 0 to this times c.
    # About what the optimum is, in units of Σα. It makes a solver's guess at its gap relative.
    objective_per_multiplier: ClassVar[float] = 0.5

    @cached_property
    def mean_cost(self) -> float:
        return float(summed(self.costs)) / math.prod(self.costs.shape)

    @property
    def xp(self) -> Any:
        return namespace(self.targets)

    @property
    def n_planes(self) -> int:
        return int(self.targets.shape[0])

    @property
    def n_problems(self) -> int:
        return 1 if self.is_joint else self.n_planes

    @property
    def planes_by_problem(self) -> list[slice]:
        step = self.n_planes // self.n_problems
        return [slice(start, start + step) for start in range(0, self.n_planes, step)]

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(take_rows(self.targets, rows), take_rows(self.costs, rows))

    def take_planes(self, planes: slice) -> Self:
        costs = self.costs[planes, :] if self.costs.shape[0] > 1 else self.costs
        return type(self)(self.targets[planes, :], costs)

    def like(self, array: Array) -> Self:
        """In the precision of this array."""
        if array.dtype == self.targets.dtype:
            return self
        targets, costs = (self.xp.astype(one, array.dtype) for one in (self.targets, self.costs))
        return type(self)(targets, costs)

    @property
    @abstractmethod
    def signs(self) -> Array:
        """+1 where a higher score lowers the loss, and -1 where it raises it."""

    @property
    @abstractmethod
    def labels(self) -> Array:
        """Each row's class, counted from 0. With several problems, that in the first."""

    @abstractmethod
    def values(self, scores: Array) -> Array:
        """c·loss, with a row for each problem."""

    @abstractmethod
    def derivatives(self, scores: Array, centre: Array = None, smoothing: float = 0) -> Derivatives:
        """Of the loss itself or, for a piecewise quadratic one, of its Moreau envelope.

        The envelope rounds each corner off over `smoothing` units of the score. Its u is the one
        that maximises g(α) - u·f - ‖u - centre‖² smoothing / 2c.
        """

    def value_and_dual(self, scores: Array) -> tuple[Floats, Array]:
        """Of a smooth loss: each problem's total, and u. It may overwrite the scores."""
        return _row_sums(self.values(scores)), self.derivatives(scores).dual

    def curvature(self, dual: Array) -> Array:
        """Of a smooth loss, at the scores where it has this u."""
        return self.room(self.multipliers(dual))

    def curved_rows(self, curvature: Array) -> Array:
        """The rows whose D is not zero."""
        counts = self.xp.sum(self.xp.astype(curvature > 0, self.xp.int32), axis=0)
        return self.xp.nonzero(counts > int(self.is_joint))[0]

    def gap(self, scores: Array, dual: Array) -> float:
        """The slack in the Fenchel-Young inequality, for a u that `derivatives` gave."""
        return 0.0

    @abstractmethod
    def hessian_times(self, curvature: Array, move: Array) -> Array:
        """D times a move of the scores, for the Hessian D that `curvature` stands for."""

    @abstractmethod
    def hessian_diagonal(self, curvature: Array) -> Array: ...

    @abstractmethod
    def multipliers(self, dual: Array) -> Array:
        """The α of these u, brought into range. A certificate stores α."""

    @abstractmethod
    def dual(self, alpha: Array) -> Array:
        """The u of these α."""

    @abstractmethod
    def dual_terms(self, alpha: Array) -> Array:
        """g(α), with a row for each problem."""

    @abstractmethod
    def room(self, alpha: Array) -> Array:
        """A curvature under which a small change -D·move of u keeps α in its range."""


class TwoClassLoss(Loss):
    """A function of the margin m = y f. `targets` holds each y, as +1 or -1, and u = α y."""

    is_joint = False

    @property
    def signs(self) -> Array:
        return self.targets

    @property
    def labels(self) -> Array:
        return self.xp.astype(self.targets[0, :] > 0, self.xp.int8)

    def hessian_times(self, curvature: Array, move: Array) -> Array:
        return curvature * move

    def hessian_diagonal(self, curvature: Array) -> Array:
        return curvature

    def multipliers(self, dual: Array) -> Array:
        alpha = dual * self.targets
        if isinstance(alpha, np.ndarray):  # In place, since fresh memory costs more than the rest.
            np.maximum(alpha, 0, out=alpha)
            return np.minimum(alpha, self.costs, out=alpha) if self.most_share == 1 else alpha
        alpha = _positive_part(alpha)
        return self.xp.minimum(alpha, self.costs) if self.most_share == 1 else alpha

    def dual(self, alpha: Array) -> Array:
        return alpha * self.targets

    def room(self, alpha: Array) -> Array:
        room = alpha / self.costs
        room *= -1 / self.most_share
        room += 1
        room *= alpha
        return room


class PiecewiseQuadratic(TwoClassLoss):
    """With s = 1 - m and a = α/c, g = c (a - dual_curvature·a²/2) for a from 0 to `most_share`."""

    is_piecewise_quadratic = True

    # The envelope has a = clip((smoothing·centre's a + s) / (smoothing + dual_curvature)).
    def derivatives(self, scores: Array, centre: Array = None, smoothing: float = 0) -> Derivatives:
        xp, width = self.xp, smoothing + self.dual_curvature
        free = scores * self.targets if centre is None else self._less(scores, centre, smoothing)
        free -= 1
        free *= -1 / width
        share = _between(free, 0.0, self.most_share)
        curvature = xp.astype(share == free, share.dtype) * self.costs
        curvature /= width
        share *= self.costs
        share *= self.targets
        return Derivatives(share, curvature)

    def gap(self, scores: Array, dual: Array) -> float:
        shortfall, share = 1 - scores * self.targets, dual * self.targets / self.costs
        best = self._best_share(shortfall)
        slope = shortfall - self.dual_curvature / 2 * (best + share)
        return inner((best - share) * self.costs, slope)

    @abstractmethod
    def _best_share(self, shortfall: Array) -> Array: ...

    def _less(self, scores: Array, centre: Array, smoothing: float) -> Array:
        return (scores - smoothing * centre / self.costs) * self.targets


class Hinge(PiecewiseQuadratic):
    formula = "max(0, 1 - y f)"
    is_smooth = False
    dual_curvature = 0.0

    def values(self, scores: Array) -> Array:
        return _positive_part(1 - scores * self.targets) * self.costs

    def dual_terms(self, alpha: Array) -> Array:
        return alpha

    def _best_share(self, shortfall: Array) -> Array:
        return self.xp.astype(shortfall > 0, shortfall.dtype)


class HardMargin(Hinge):
    """The hinge with every c infinite. A plane counts as scaled so that it just separates."""


class SquaredHinge(PiecewiseQuadratic):
    formula = "max(0, 1 - y f)²"
    is_smooth = True
    most_share = math.inf
    dual_curvature = 0.5

    def values(self, scores: Array) -> Array:
        return self.xp.square(_positive_part(1 - scores * self.targets)) * self.costs

    def value_and_dual(self, scores: Array) -> tuple[Floats, Array]:
        scores *= self.targets
        shortfalls = _positive_part(1 - scores)
        alpha = shortfalls * self.costs
        value = _row_sums(alpha * shortfalls)
        alpha *= self.targets
        return value, 2 * alpha

    def curvature(self, dual: Array) -> Array:
        return self.xp.astype(dual != 0, dual.dtype) * (2 * self.costs)

    def dual_terms(self, alpha: Array) -> Array:
        return alpha * (1 - alpha / self.costs / 4)

    def _best_share(self, shortfall: Array) -> Array:
        return 2 * _positive_part(shortfall)


class Logistic(TwoClassLoss):
    formula = "log(1 + exp(-y f))"
    is_smooth = True
    is_piecewise_quadratic = False
    dual_curvature = 4.0
    objective_per_multiplier = 1.5

    def value_and_dual(self, scores: Array) -> tuple[Floats, Array]:
        scores *= self.targets
        clipped = _between(scores, -STEEPEST, math.inf)  # Past it the loss is linear.
        odds = self.xp.exp(-clipped)
        value = self.xp.log1p(odds)
        clipped -= scores
        value += clipped
        value *= self.costs
        odds /= odds + 1
        odds *= self._signed_costs
        return _row_sums(value), odds

    @cached_property
    def _signed_costs(self) -> Array:
        return self.targets * self.costs

    def values(self, scores: Array) -> Array:
        xp, margins = self.xp, scores * self.targets
        return (xp.log1p(xp.exp(-xp.abs(margins))) + _positive_part(-margins)) * self.costs

    def derivatives(self, scores: Array, centre: Array = None, smoothing: float = 0) -> Derivatives:
        wrong = self.xp.exp(scores * self.targets)
        wrong += 1
        wrong = 1 / wrong  # The probability given to the wrong class.
        alpha = wrong * self.costs
        return Derivatives(alpha * self.targets, alpha * (1 - wrong))

    def dual_terms(self, alpha: Array) -> Array:
        share = alpha / self.costs
        return -self.costs * (_x_log_x(share) + _rest_log_rest(share))


class JointLoss(Loss):
    """A function of all k scores. `targets` is 1 at each row's own class y, and 0 at the others.

    A row has a multiplier α_j = c q_j for each other class, and at most c in all, so that q is a
    probability vector and u = c (e_y - q). A curvature a stands for D = diag(a) - a aᵀ / Σa.
    """

    is_joint = True

    @property
    def signs(self) -> Array:
        return 2 * self.targets - 1

    @property
    def labels(self) -> Array:
        return self.xp.argmax(self.targets, axis=0)

    @cached_property
    def others(self) -> Array:
        return 1 - self.targets

    def hessian_times(self, curvature: Array, move: Array) -> Array:
        product = curvature * move
        product -= curvature * (self._sum(product) / (self._sum(curvature) + UNDERFLOW))
        return product

    def hessian_diagonal(self, curvature: Array) -> Array:
        return curvature * (1 - curvature / (self._sum(curvature) + UNDERFLOW))

    def multipliers(self, dual: Array) -> Array:
        alpha = _positive_part(-dual) * self.others
        limit = self.costs * (1 - 2 * self.n_planes * EPSILON)  # However the sum is rounded.
        return alpha * (limit / self.xp.maximum(self._sum(alpha), limit))

    def dual(self, alpha: Array) -> Array:
        return self.targets * self._sum(alpha) - alpha

    def room(self, alpha: Array) -> Array:
        return alpha + self.targets * _positive_part(self.costs - self._sum(alpha))

    def _leads(self, scores: Array) -> Array:
        """Each score less that of the row's own class."""
        return scores - self._sum(scores * self.targets)

    def _sum(self, array: Array) -> Array:
        return summed(array, axis=0, keepdims=True)

    def _largest(self, array: Array) -> Array:
        return self.xp.max(array, axis=0, keepdims=True)


class CrammerSinger(JointLoss):
    formula = "max_j ([j ≠ y] + f_j - f_y), Crammer and Singer's loss"
    is_smooth = False
    is_piecewise_quadratic = True
    dual_curvature = 0.0

    def values(self, scores: Array) -> Array:
        return self._largest(self._leads(scores) + self.others) * self.costs

    # The envelope's q is the projection on the simplex of centre's q + (f - e_y) / smoothing. With
    # the entries sorted, that subtracts the largest (sum of the first j, less 1) / j from each.
    def derivatives(self, scores: Array, centre: Array = None, smoothing: float = 0) -> Derivatives:
        xp = self.xp
        free = (scores - self.targets) / smoothing + (self.targets - centre / self.costs)
        free -= self._largest(free)
        sums = xp.cumulative_sum(xp.flip(xp.sort(free, axis=0, stable=False), axis=0), axis=0)
        counts = beside(np.arange(1.0, self.n_planes + 1)[:, None], sums)
        q = _positive_part(free - self._largest((sums - 1) / counts))
        curvature = xp.astype(q > 0, q.dtype) * (self.costs / smoothing)
        return Derivatives(self.dual(q * self.others * self.costs), curvature)

    def gap(self, scores: Array, dual: Array) -> float:
        leads = scores - self.targets
        return inner(self.targets * self.costs - dual, self._largest(leads) - leads)

    def dual_terms(self, alpha: Array) -> Array:
        return self._sum(alpha)


class Softmax(JointLoss):
    formula = "(log Σ_j exp(f_j) - f_y), the softmax loss"
    is_smooth = True
    is_piecewise_quadratic = False
    dual_curvature = 2.0
    objective_per_multiplier = 1.5

    def values(self, scores: Array) -> Array:
        """As log1p of the other classes' part, which stays accurate where the loss is tiny."""
        xp, leads = self.xp, self._leads(scores)
        top = self._largest(leads)
        rest = self._sum(xp.exp(leads - top) * self.others) + xp.expm1(-top)
        return (top + xp.log1p(rest)) * self.costs

    def derivatives(self, scores: Array, centre: Array = None, smoothing: float = 0) -> Derivatives:
        masses = self.xp.exp(scores - self._largest(scores))
        masses *= self.costs / self._sum(masses)
        return Derivatives(self.dual(masses * self.others), masses)

    def value_and_dual(self, scores: Array) -> tuple[Floats, Array]:
        """u is formed from the other classes alone, which keeps it accurate where it is tiny."""
        scores -= self._largest(scores)
        masses = self.xp.exp(scores)
        total = self._sum(masses)
        scores *= self.targets
        value = _row_sums((self.xp.log(total) - self._sum(scores)) * self.costs)
        masses *= self.others
        masses *= self.costs / total
        return value, self.dual(masses)

    def dual_terms(self, alpha: Array) -> Array:
        shares = alpha / self.costs
        return -self.costs * (self._sum(_x_log_x(shares)) + _rest_log_rest(self._sum(shares)))


TWO_CLASS: dict[str, type[Loss]] = {
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
    "logistic": Logistic,
}
JOINT: dict[str, type[Loss]] = {"hinge": CrammerSinger, "logistic": Softmax}


def _row_sums(terms: Array) -> Floats:
    return to_host(summed(terms, axis=1)).astype(np.float64, copy=False)


def _between(values: Array, low: float, high: float) -> Array:
    if isinstance(values, np.ndarray):
        return values.clip(low, high)
    return namespace(values).clip(values, low, high)


def _positive_part(values: Array) -> Array:
    return (
        np.maximum(values, 0) if isinstance(values, np.ndarray) else _between(values, 0, math.inf)
    )


def _x_log_x(x: Array) -> Array:
    """0 at 0. Keeping the logarithm finite never lowers this, so it never raises an entropy."""
    return x * namespace(x).log(x + UNDERFLOW)


def _rest_log_rest(x: Array) -> Array:
    """(1 - x) log(1 - x), likewise."""
    return (1 - x) * namespace(x).log1p(-_between(x, 0.0, 1 - EPSILON / 2))
