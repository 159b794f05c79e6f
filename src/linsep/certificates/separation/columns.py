"""Exactly which columns are linear combinations of others."""

import numpy as np

from linsep.certificates.separation.elimination import independent, primes
from linsep.certificates.separation.integers import as_integers
from linsep.certificates.separation.rows import SignedRows
from linsep.certificates.separation.span import span_of
from linsep.runtime.arrays import Features, Ints


def independent_columns(X: Features, with_constant: bool) -> Ints:
    """A largest independent set of the columns of (X, 1), in increasing order.

    The constant has position d, and is always among them if it is asked for. Of the others the
    earliest are preferred. Rows are sampled until they span all the rest.
    """
    Z = SignedRows(X, np.ones(X.shape[0]), float(with_constant))
    basis, outside = np.arange(0), np.arange(len(Z))
    while outside.size:
        rows = np.append(basis, outside[:: max(1, outside.size // (2 * Z.width))])
        span = span_of(Z, rows)
        basis = rows[span.basis]
        if span.rank == Z.width - (not with_constant):
            return np.sort(span.pivots)
        outside = outside[~span.contains(Z.take(outside))]
    order = np.roll(np.arange(Z.width), 1)
    points = as_integers(Z.block(basis, np.arange(Z.width))[:, order])
    pivots = (independent(points, prime).columns for prime in primes())
    return np.sort(order[next(found for found in pivots if found.size == basis.size)])
