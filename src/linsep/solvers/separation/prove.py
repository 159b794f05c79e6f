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
    if not np.isfinite(estimate).all():
        return None
    if rows.size > MOST_EAGER_WEIGHTS and not span.rank:
        solid = estimate > SPURIOUS * estimate.max()
        if enclosed := _enclose(Z, rows[solid], estimate[solid]):
            return enclosed
    return exact_balance(rows, span.quotient(Z, rows)[0], estimate, Z.tick)


def _enclose(Z: SignedRows, rows: Ints, estimate: Floats) -> Balance | None:
    columns = Z.touched(rows)
    block = Z.block(rows, columns)

    def attempt(equations: Ints) -> Balance | None:
        if not 0 < equations.size < rows.size:
            return None
        Z.tick()
        # The rows that can absorb a correction best go first: heavy ones, far from dependent.
        loads = block[:, equations] * estimate[:, None]
        loads /= np.abs(loads).max(axis=0)
        order = scipy.linalg.qr(loads.T, mode="r", pivoting=True, check_finite=False)[1]
        if not encloses(block[np.ix_(order, equations)], estimate[order]):
            return None
        return Balance(rows[order], estimate[order], equations)

    return attempt(np.arange(columns.size)) or attempt(
        np.searchsorted(columns, span_of(Z, rows).pivots)
    )
