"""Split inseparable rows into those that some plane lifts off itself and those that none can.

Rows that balance lie on every plane that has no row on its wrong side, and so does all that they
span. Among the planes through that span, the other rows are either strictly separable, which ends
the search, or some of them balance, which enlarges the span.
"""

from dataclasses import replace

import numpy as np

from linsep.certificates.separation.balance import Balance, completed
from linsep.certificates.separation.elimination import solve
from linsep.certificates.separation.integers import Exact, as_integers, in_lowest_terms
from linsep.certificates.separation.rows import SignedRows
from linsep.certificates.separation.sides import Sides, sides_of
from linsep.certificates.separation.span import Span, empty_span, span_of
from linsep.solvers.separation.crowd import guess_overlap
from linsep.solvers.separation.peel import peel
from linsep.solvers.separation.prove import prove_balance
from linsep.solvers.separation.strict import separate_through


def refine(Z: SignedRows, witness: Balance) -> tuple[Balance, Sides | None]:
    """The overlap, and a plane with all other rows off it, if there are any."""
    if _spans_everything(Z, witness):
        return witness, None
    peeling = peel(Z)
    outside, plane = peeling.rest, np.zeros(Z.width, dtype=object)
    guessed = _guessed_balance(empty_span(Z.width), Z.take(outside))
    overlap = replace(guessed, rows=outside[guessed.rows]) if guessed else witness
    while not _spans_everything(Z, overlap):
        span = span_of(Z, overlap.rows)
        outside = outside[~span.contains(Z.take(outside))]
        if not outside.size:
            break
        others = Z.take(outside)
        found = _guessed_balance(span, others) or separate_through(span, others)
        if isinstance(found, Sides):
            plane = found.plane
            break
        overlap = _merge(Z, overlap, span, replace(found, rows=outside[found.rows]))
    plane = peeling.extend(plane)
    return overlap, sides_of(Z, plane) if plane.any() else None


def _spans_everything(Z: SignedRows, balance: Balance) -> bool:
    full = Z.width - (not Z.constant)
    if balance.equations is not None:
        return balance.equations.size == full
    return balance.rows.size > full and span_of(Z, balance.rows).rank == full


def _guessed_balance(span: Span, Z: SignedRows) -> Balance | None:
    guessed = guess_overlap(span.rounded_quotient(Z))
    return prove_balance(Z, span, *guessed) if guessed else None


def _merge(Z: SignedRows, overlap: Balance, span: Span, found: Balance) -> Balance:
    """One balance of the rows of both, where `found` balances only in the span's quotient.

    What `found` leaves over lies in the span. Its basis cancels that, with weights of any sign,
    and enough of the overlap's own weights makes those positive.
    """
    old, new = _exact_weights(Z, overlap), _exact_weights(Z, found)
    basis = overlap.rows[span.basis]
    points = as_integers(Z.block(np.append(basis, found.rows), np.sort(span.pivots)))
    new = new * (old.sum() // new.sum() + 1)
    load = new @ points[span.rank :]
    correction, denominator = solve(points[: span.rank].T, -load[:, None], Z.tick)
    needed = 2 * abs(correction[:, 0]) // old[span.basis]
    old = old * (max(needed, default=0) + denominator)
    old[span.basis] += correction[:, 0]
    weights = in_lowest_terms(np.append(old, new * denominator))
    return Balance(np.append(overlap.rows, found.rows), weights)


def _exact_weights(Z: SignedRows, balance: Balance) -> Exact:
    if balance.equations is None:
        return balance.weights.astype(object)
    points = as_integers(Z.block(balance.rows, Z.touched(balance.rows)))
    return completed(points, balance.equations, balance.weights.astype(np.float64), Z.tick)
