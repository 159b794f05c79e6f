"""Find a plane with every row strictly on its side, or rows that balance. One of them exists."""

from dataclasses import replace

import numpy as np

from linsep.certificates.separation.balance import Balance
from linsep.certificates.separation.integers import Exact, as_integers, in_lowest_terms
from linsep.certificates.separation.rows import SignedRows
from linsep.certificates.separation.sides import Sides, sides_of
from linsep.certificates.separation.span import Span, empty_span
from linsep.runtime.arrays import Floats, Ints
from linsep.solvers.separation.descent import is_large
from linsep.solvers.separation.guess import guess
from linsep.solvers.separation.nearest import batch_size, lowest
from linsep.solvers.separation.peel import peel
from linsep.solvers.separation.prove import prove_balance
from linsep.solvers.separation.settle import settle
from linsep.solvers.separation.stop import OutOfTime

# A plane through other rows is more likely to fit in doubles if its free weights are this short.
SHORT_BITS = 8


def separate(Z: SignedRows) -> Sides | Balance:
    """Large sparse data first sheds the rows that single columns can take care of."""
    origin = empty_span(Z.width)
    if not (Z.sparse and is_large(Z)):
        return separate_through(origin, Z)
    peeling = peel(Z)
    plane = np.zeros(Z.width, dtype=object)
    if peeling.rest.size:
        try:
            found = separate_through(origin, Z.take(peeling.rest))
        except OutOfTime as stop:
            if stop.nearest:
                stop.nearest = stop.nearest._replace(rows=peeling.rest[stop.nearest.rows])
            raise
        if isinstance(found, Balance):
            return replace(found, rows=peeling.rest[found.rows])
        plane = found.plane
    return sides_of(Z, peeling.extend(plane))


def separate_through(span: Span, Z: SignedRows) -> Sides | Balance:
    """Among the planes through a span. A balance is then one in its quotient."""
    quotient = span.rounded_quotient(Z)
    candidate = guess(quotient)
    if candidate.weights is not None:
        if balance := prove_balance(Z, span, candidate.rows, candidate.weights):
            return balance
    elif candidate.plane is not None and np.isfinite(candidate.plane).all():
        plane = _shortened(candidate.plane, quotient) if span.rank else candidate.plane
        sides = sides_of(Z, _lift(span, np.arange(plane.size), as_integers(plane)))
        if (sides.signs > 0).all():
            return sides
    return _continue_exactly(span, Z, candidate.rows)


def _continue_exactly(span: Span, Z: SignedRows, rows: Ints) -> Sides | Balance:
    """The working set only grows, so this ends."""
    while True:
        points, columns = span.quotient(Z, rows)
        found = settle(points, Z.tick)
        if isinstance(found, Balance):
            return replace(found, rows=rows[found.rows])
        sides = sides_of(Z, _lift(span, columns, found))
        wrong = np.flatnonzero(sides.signs <= 0)
        if not wrong.size:
            return sides
        rows = np.union1d(rows, wrong[lowest(sides.scores[wrong], batch_size(Z.width) // 2)])


def _lift(span: Span, columns: Ints, weights: Exact) -> Exact:
    """The plane through the span that has these weights in the quotient."""
    free = np.zeros(span.width + 1, dtype=object)
    free[columns] = weights
    return in_lowest_terms(span.lift(free)) if span.rank else free[: span.width]


def _shortened(plane: Floats, Z: SignedRows) -> Floats:
    """The plane with `SHORT_BITS` to each weight, if that keeps over half of its least score."""
    fraction, exponent = np.frexp(plane)
    short = np.ldexp(np.rint(fraction * 2**SHORT_BITS), exponent - SHORT_BITS)
    return short if Z.times(short).min() > Z.times(plane).min() / 2 else plane
