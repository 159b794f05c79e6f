"""Exact linear algebra, by python-flint."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from linsep.certificates.separation.integers import Exact, from_flint, in_lowest_terms, product
from linsep.certificates.separation.rows import Tick
from linsep.runtime.arrays import Ints

# FLINT solves a system with up to this many bits in its matrix in under a second. It cannot be
# interrupted, so a larger one is solved step by step.
MOST_BITS_AT_ONCE = 2_000_000


class Minor(NamedTuple):
    """The rows and the columns of a square, regular part of a matrix."""

    rows: Ints
    columns: Ints


def primes() -> Iterator[int]:
    """The primes that fit a machine word with room to spare, from the largest down."""
    from flint import fmpz

    return (number for number in count(2**62 - 1, -2) if fmpz(number).is_prime())


def independent(matrix: Exact, prime: int) -> Minor:
    """The earliest rows and columns that meet in a largest block that is regular modulo `prime`.

    That block is regular in the integers too. Very seldom, they have a larger one.
    """
    residues = (matrix % prime).astype(np.int64)
    columns = _pivots(residues, prime)
    if columns.size == len(matrix):
        return Minor(np.arange(len(matrix)), columns)
    return Minor(_pivots(residues[:, columns].T, prime), columns)


def _pivots(residues: Ints, prime: int) -> Ints:
    from flint import nmod_mat

    pivots: list[int] = []
    if residues.size:
        echelon, rank = nmod_mat(residues.tolist(), prime).rref()
        column = 0
        for row in range(rank):
            while not int(echelon[row, column]):
                column += 1
            pivots.append(column)
    return np.array(pivots, dtype=np.intp)


def solve(matrix: Exact, right: Exact, tick: Tick) -> tuple[Exact, int]:
    """The numerators and the positive denominator of matrix⁻¹ right, for a regular matrix."""
    from flint import fmpz_mat

    tick()
    if not right.any():
        return right, 1
    matrix, right = np.hsplit(in_lowest_terms(np.hstack([matrix, right])), [len(matrix)])
    if right.size * len(matrix) * abs(matrix).max().bit_length() > MOST_BITS_AT_ONCE:
        return _solve_by_lifting(matrix, right, tick)
    solution: Any = fmpz_mat(matrix.tolist()).solve(fmpz_mat(right.tolist()))
    numerators, denominator = solution.numer_denom()
    return from_flint(numerators), int(denominator)


def _solve_by_lifting(matrix: Exact, right: Exact, tick: Tick) -> tuple[Exact, int]:
    """Dixon's method: each step finds one more digit of the solution, in base p.

        digit = A⁻¹ r mod p,   r ← (r - A digit) / p,   from r = right

    Fractions are read from the digits each time that there are a quarter more of them, and the
    first that fit are the answer.
    """
    from flint import fmpz_mat, nmod_mat

    A, remainder = fmpz_mat(matrix.tolist()), fmpz_mat(right.tolist())
    prime = next(p for p in primes() if nmod_mat(A, p).rank() == len(matrix))
    inverse = nmod_mat(A, prime).inv()
    residues, modulus, next_try, steps = np.zeros(right.shape, dtype=object), 1, 1, 0
    while True:
        tick()
        digit = from_flint(inverse * nmod_mat(remainder, prime))
        remainder = (remainder - A * fmpz_mat(digit.tolist())) / prime
        residues += digit * modulus
        modulus *= prime
        steps += 1
        if steps == next_try:
            next_try += steps // 4 + 1
            guess = _read_fractions(residues, modulus, tick)
            if guess is not None:
                numerators, denominator = guess
                if (product(matrix, numerators) == right * denominator).all():
                    return guess


def _read_fractions(residues: Exact, modulus: int, tick: Tick) -> tuple[Exact, int] | None:
    """Small fractions with one denominator that have these residues, by Euclid's algorithm."""
    bound, denominator = math.isqrt(modulus // 2), 1
    numerators = np.zeros(residues.size, dtype=object)
    for position, residue in enumerate(residues.ravel().tolist()):
        tick()
        # Throughout, numerator ≡ factor × residue × denominator.
        previous, numerator = modulus, residue * denominator % modulus
        previous_factor, factor = 0, 1
        while numerator > bound:
            quotient, rest = divmod(previous, numerator)
            previous, numerator = numerator, rest
            previous_factor, factor = factor, previous_factor - quotient * factor
        if abs(factor) > 1:
            denominator *= abs(factor)
            if denominator > bound:
                return None
            numerators[:position] *= abs(factor)
        numerators[position] = numerator if factor > 0 else -numerator
    return numerators.reshape(residues.shape), denominator
