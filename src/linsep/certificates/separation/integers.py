"""Exact numbers, as arrays of Python integers.

Every double is a whole number times a power of two, and no question of sign depends on a common
positive factor. So planes, rows and weights are all held as integers, without that factor.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from linsep.runtime.arrays import Floats, Ints

Exact: TypeAlias = NDArray[np.object_]

MANTISSA_BITS = 53
# A ratio above 2 to this power counts as infinite, since a double cannot go much higher.
LARGEST_EXPONENT = 1020


def as_integers(values: Floats) -> Exact:
    """The values, all times the one power of two that makes them the smallest whole numbers."""
    integers = np.zeros(values.shape, dtype=object)
    used = values != 0
    if used.any():
        fraction, exponent = np.frexp(values[used])
        mantissa = np.ldexp(fraction, MANTISSA_BITS).astype(np.int64)
        trailing_zeros = np.frexp(mantissa & -mantissa)[1] - 1
        exponent += trailing_zeros
        odd = (mantissa >> trailing_zeros).astype(object)
        integers[used] = odd << (exponent - exponent.min()).astype(object)
    return integers


def are_exact(numbers: Sequence[Any]) -> bool:
    return all(isinstance(number, Fraction | int) for number in numbers)


def without_denominators(fractions: Sequence[Fraction]) -> Exact:
    common = math.lcm(*{fraction.denominator for fraction in fractions})
    return np.array([f.numerator * (common // f.denominator) for f in fractions], dtype=object)


def in_lowest_terms(integers: Exact) -> Exact:
    """Each vector along the last axis, divided by its greatest common divisor."""
    divisors = np.gcd.reduce(integers, axis=-1, keepdims=True, initial=0)
    return integers // np.maximum(divisors, 1)


def bit_lengths(integers: Exact) -> Ints:
    return np.asarray(np.frompyfunc(int.bit_length, 1, 1)(integers)).astype(np.intp)


def natural_unit(integers: Exact) -> int:
    """The power of two halfway between the smallest and the largest size, zeros aside."""
    bits = bit_lengths(integers[integers != 0])
    return 1 << int(bits.min() + bits.max() - 2) // 2 if bits.size else 1


def rounded(integers: Exact, denominator: int | Exact) -> Floats:
    """The nearest doubles to the ratios, or an infinity for one that is out of their range."""
    exponents = bit_lengths(integers) - bit_lengths(np.array(denominator, dtype=object))
    too_large = exponents > LARGEST_EXPONENT
    ratios = (np.where(too_large, 0, integers) / denominator).astype(np.float64)
    return np.where(too_large, np.where(integers > 0, np.inf, -np.inf), ratios)


def product(left: Exact, right: Exact) -> Exact:
    """The matrix product. With one column, handing the numbers to FLINT would cost more."""
    if right.shape[1] == 1 or not left.size or not right.size:
        return left @ right
    from flint import fmpz_mat

    return from_flint(fmpz_mat(left.tolist()) * fmpz_mat(right.tolist()))


def from_flint(matrix: Any) -> Exact:
    entries = np.array([int(entry) for entry in matrix.entries()], dtype=object)
    return entries.reshape(matrix.nrows(), matrix.ncols())


def product_signs(block: Floats, right: Exact) -> Ints:
    """The exact sign of each entry of a matrix product."""
    limit = 2**MANTISSA_BITS
    largest = max(float(np.abs(block).max(initial=0)), 1.0)
    if (block == np.rint(block)).all() and int(largest) * abs(right).sum(axis=0).max() < limit:
        # Whole numbers this small are multiplied and added without any rounding.
        return np.sign(block @ right.astype(np.float64)).astype(np.int8)
    return np.sign(product(as_integers(block), right)).astype(np.int8)
