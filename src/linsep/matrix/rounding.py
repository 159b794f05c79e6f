"""Bounds on the rounding error of the products.

With u = ε/2, a value that passes through k roundings is off by at most k·u / (1 - k·u),
relatively. The bounds below count ε for each rounding. That is twice the need, and the spare
half covers the second-order terms and the rounding of the bound itself.
"""

from linsep.matrix.base import UNDERFLOW, Enclosure
from linsep.runtime.arrays import EPSILON, Floats, Ints


def enclose_sum(value: Floats, magnitude: Floats, roundings: float | Ints, terms: int) -> Enclosure:
    """A sum of `terms` products, whose absolute values add up to `magnitude`."""
    error = magnitude * (roundings * EPSILON)
    error += terms * UNDERFLOW
    return Enclosure(value, error)


def enclose_column_sums(
    value: Floats, magnitude: Floats, roundings: float, terms: int
) -> tuple[Enclosure, Floats]:
    """The same, with `magnitude` itself, a plain sum of `terms` values, raised to a bound."""
    magnitude = magnitude * (1 + (terms + 2) * EPSILON)
    return enclose_sum(value, magnitude, roundings, terms), magnitude
