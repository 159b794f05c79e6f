"""Turn weights that balance in floats into a proof."""

import numpy as np
import scipy.linalg

from linsep.certificates.separation.balance import Balance, encloses, exact_balance
from linsep.certificates.separation.rows import SignedRows
from linsep.certificates.separation.span import Span, span_of
from linsep.runtime.arrays import Floats, Ints

# Exact weights cost the fourth power of their number, so more than this are left until read.
MOST_EAGER_WEIGHTS = 40
# A weight this small beside the largest is most likely a true 0.
SPURIOUS = 1e-12


def prove_balance(Z: SignedRows, span: Span, rows: Ints, estimate: Floats) -> Balance | None:
    """Weights near the estimate under which the rows balance in the quotient, if there are any."""
    if not (np.isfinite(estimate).all() and estimate.any()):
        return None

    def exactly(rows: Ints, estimate: Floats) -> Balance | None:
        return exact_balance(rows, span.quotient(Z, rows)[0], estimate, Z.tick)

    solid = estimate > SPURIOUS * estimate.max()
    if solid.sum() > MOST_EAGER_WEIGHTS and not span.rank:
        return _enclose(Z, rows[solid], estimate[solid]) or exactly(rows, estimate)
    found = None if solid.all() else exactly(rows[solid], estimate[solid])
    return found or exactly(rows, estimate)


def _enclose(Z: SignedRows, rows: Ints, estimate: Floats) -> Balance | None:
    """A proof by error bounds. Every column is an equation, or failing that independent ones."""
    columns = Z.touched(rows)
    block = Z.block(rows, columns)

    def attempt(equations: Ints) -> Balance | None:
        if not 0 < equations.size < rows.size:
            return None
        Z.tick()
        # The heaviest row goes last, to fix the scale. The best at absorbing errors go first.
        order = np.argsort(estimate)
        if rows.size > equations.size + 1:
            loads = block[np.ix_(order[:-1], equations)] * estimate[order[:-1], None]
            loads /= np.abs(block[:, equations]).max(axis=0)
            pivots = scipy.linalg.qr(loads.T, mode="r", pivoting=True, check_finite=False)[1]
            order[:-1] = order[pivots]
        if not encloses(block[np.ix_(order, equations)], estimate[order]):
            return None
        return Balance(rows[order], estimate[order], equations)

    if balance := attempt(np.arange(columns.size)):
        return balance
    return attempt(np.searchsorted(columns, span_of(Z, rows).pivots))
