"""The penalty Σ ridge_j θ_j²/2 + l1_j |θ_j| within bounds, with its proximal map and conjugate."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from linsep.certificates.certificate import Problem
from linsep.certificates.rounding import allowance, sum_at_most
from linsep.data.storage import Intercept
from linsep.runtime.arrays import EPSILON, Floats, Ints, Mask

# The roundings in a coefficient, such as factor × (1 - ρ), and in comparing a sum with it.
COEFFICIENT_ROUNDINGS = 4


@dataclass(frozen=True)
class Penalty:
    """Each array has an entry for each weight, and the intercept's last.

    Methods take a row for each plane, and give a figure for each.
    """

    ridge: Floats
    l1: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, problem: Problem, columns: Ints | slice, width: int) -> Self:
        """For these of the user's columns. With `width` less one of them, slice(None) is all."""
        ridge, l1, lower, upper = (np.empty(width) for _ in range(4))
        ridge.fill(problem.has_penalty * (1 - problem.l1_ratio))
        l1.fill(problem.has_penalty * problem.l1_ratio)
        lower.fill(-np.inf)
        upper.fill(np.inf)
        if problem.penalty_factor is not None:
            factors = _of_columns(problem.penalty_factor, columns)
            ridge[:-1], l1[:-1] = factors * (1 - problem.l1_ratio), factors * problem.l1_ratio
        if problem.bounds is not None:
            lower[:-1], upper[:-1] = (_of_columns(side, columns) for side in problem.bounds)
        if problem.intercept == "penalized":
            ridge[-1] /= problem.intercept_scaling**2
            l1[-1] /= problem.intercept_scaling
        else:  # With none, a ridge holds θ's last entry at 0.
            ridge[-1], l1[-1] = problem.intercept == "none", 0
        return cls(ridge, l1, lower, upper)

    @classmethod
    def plain(cls, width: int, free_intercept: bool = True) -> Self:
        """‖w‖²/2."""
        intercept: Intercept = "free" if free_intercept else "penalized"
        return cls.of(Problem("hinge", 1.0, 0.0, intercept, "ovr", ()), slice(None), width)

    def take(self, columns: Ints) -> Self:
        """For some columns of X, with the intercept after them."""
        used = np.append(columns, -1)
        return type(self)(self.ridge[used], self.l1[used], self.lower[used], self.upper[used])

    def followed_by(self, other: Self) -> Self:
        """This one's weights, and then the other's weights and intercept."""
        pairs = ((getattr(self, one.name), getattr(other, one.name)) for one in fields(self))
        return type(self)(*(np.append(first[:-1], second) for first, second in pairs))

    @cached_property
    def has_corner(self) -> Mask:
        return (self.l1 > 0) | (self.lower > -np.inf) | (self.upper < np.inf)

    @cached_property
    def is_plain(self) -> bool:
        """Whether every weight has the ridge ‖w‖²/2."""
        return bool((self.ridge[:-1] == 1).all())

    @cached_property
    def has_bounds(self) -> bool:
        return bool(self.lower.max() > -np.inf or self.upper.min() < np.inf)

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @cached_property
    def has_ridge(self) -> bool:
        """On some weight. The intercept does not count."""
        return bool(self.ridge[:-1].any())

    @property
    def is_smooth(self) -> bool:
        return not (self.has_l1 or self.has_bounds)

    @cached_property
    def is_strongly_convex(self) -> bool:
        """In the weights. The intercept does not count."""
        return bool(self.ridge[:-1].all())

    @cached_property
    def unpenalised(self) -> Mask:
        return self.ridge + self.l1 == 0

    @property
    def has_unpenalised_weights(self) -> bool:
        return not self.is_strongly_convex and bool(self.unpenalised[:-1].any())

    @property
    def free_intercept(self) -> bool:
        return not (self.ridge[-1] or self.l1[-1])

    @cached_property
    def inverse_ridge(self) -> Floats:
        """0 where there is no ridge."""
        return np.divide(1, self.ridge, out=np.zeros(self.ridge.size), where=self.ridge > 0)

    def clip(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.lower), self.upper) if self.has_bounds else theta

    def value(self, theta: Floats) -> float:
        """Of all the planes together, rounding aside."""
        value = float(np.vdot(theta * self.ridge, theta)) / 2
        return value + float((np.abs(theta) @ self.l1).sum()) if self.has_l1 else value

    def upper_bound(self, planes: Floats) -> Floats:
        """At least the penalty of each plane, which is infinite outside the bounds."""
        terms = planes * self.ridge  # Twice the penalty, in place: fresh memory is slow.
        if self.has_l1:
            terms += np.copysign(2 * self.l1, planes)
        terms *= planes
        bound = sum_at_most(terms) / 2
        if self.has_bounds:
            bound[(self.clip(planes) != planes).any(axis=1)] = np.inf
        return bound

    def prox(self, theta: Floats, step: Floats) -> Floats:
        """The proximal map of the L1 term and the bounds: soft-threshold, and then clip."""
        return self.clip(_soft_threshold(theta, step * self.l1))

    def is_at_corner(self, theta: Floats) -> Mask:
        """Where the penalty has no derivative."""
        return ((theta == 0) & (self.l1 > 0)) | (theta == self.lower) | (theta == self.upper)

    def subgradient(self, theta: Floats, v: Floats) -> Floats:
        """Of the subgradients at θ, the nearest to v. At the optimum, Zᵀu is one of them."""
        if self.is_smooth:
            return self.ridge * theta
        low = np.where(theta == self.lower, -np.inf, np.where(theta > 0, self.l1, -self.l1))
        high = np.where(theta == self.upper, np.inf, np.where(theta < 0, -self.l1, self.l1))
        from_ridge = self.ridge * theta
        return np.minimum(np.maximum(v, from_ridge + low), from_ridge + high)

    def inside(self, v: Floats, error: Floats) -> Floats:
        """v, moved further than its error from where the conjugate becomes infinite."""
        limit = np.where(self.ridge == 0, np.maximum(self.l1 - 2 * error, 0), np.inf)
        highest, lowest = (
            np.where(self.upper == np.inf, limit, np.inf),
            np.where(self.lower == -np.inf, -limit, -np.inf),
        )
        return np.minimum(np.maximum(v, lowest), highest)

    def must_vanish(self, v: Floats, error: Floats) -> Mask:
        """Where an unpenalised weight could grow without end, unless v is exactly 0."""
        rises, falls = (v + error > 0) & (self.upper == np.inf), v - error < 0
        return self.unpenalised & (rises | (falls & (self.lower == -np.inf)))

    # With no ridge, the conjugate is finite only if v does not pass l1 on a side that is open.
    def feasible_scale(self, v: Floats, error: Floats) -> Floats:
        """The share of a dual point that keeps every v within `error` of this one feasible."""
        if self.is_strongly_convex or not self.has_l1:
            return np.ones(len(v))
        rise, fall = (self.upper == np.inf) * (error + v), (self.lower == -np.inf) * (error - v)
        limit = np.where((self.ridge == 0) & (self.l1 > 0), self.l1, np.inf)
        excess = (np.maximum(rise, fall) / limit).max(axis=1)
        return 1 / np.maximum(excess * (1 + 4 * COEFFICIENT_ROUNDINGS * EPSILON), 1)

    # R(v) = Σ_j max over w of v_j w - ridge_j w²/2 - l1_j |w|. The best w is v_j soft-thresholded,
    # divided by ridge_j and clipped. R_j is convex, so over an interval it is largest at an end.
    def conjugate(self, v: Floats, error: Floats) -> Floats:
        """At least R, for every v within `error` of this one."""
        if self.has_l1:
            error = error + COEFFICIENT_ROUNDINGS * EPSILON * np.minimum(np.abs(v) + error, self.l1)
        if self.has_bounds:
            ends = [self._conjugate_terms(v + side * error) for side in (-1, 1)]
            terms, sizes = np.maximum(*ends)
            return terms.sum(axis=1) + allowance(sizes.sum(axis=1), v.shape[1], in_runs=False)
        excess = np.abs(v)
        excess += error
        if self.has_l1:
            excess = np.maximum(excess - self.l1, 0)
        is_infinite = excess.take(self._without_ridge, axis=1).any(axis=1)
        excess *= excess
        excess *= self.inverse_ridge
        bound = sum_at_most(excess) / 2
        bound[is_infinite] = np.inf
        return bound

    @cached_property
    def _without_ridge(self) -> Ints:
        return (self.ridge == 0).nonzero()[0]

    def _conjugate_terms(self, v: Floats) -> Floats:
        """Each R_j, and the sizes of the products in it."""
        excess = _soft_threshold(v, self.l1)
        best = self.clip(np.where(excess == 0, 0.0, excess / self.ridge))
        size = np.abs(best)
        penalty = size * (self.ridge / 2 * size + self.l1)
        return np.array([v * best - penalty, np.abs(v) * size + penalty])


def _of_columns(values: tuple[float, ...], columns: Ints | slice) -> Floats:
    return np.array(values)[columns if len(values) > 1 else 0]


def _soft_threshold(values: Floats, threshold: Floats) -> Floats:
    return values - np.minimum(np.maximum(values, -threshold), threshold)
