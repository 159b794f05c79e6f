"""Split the directions of a scatter into those along which the rows spread and those of no spread.

A Gram matrix squares the condition of the columns, so its rounding hides any direction whose
spread is below about 1e-8 of theirs. It is trusted only well above that level. The few directions
below, if there are any, are measured again on the rows themselves. Each test is relative to the
columns' own sizes, so their units do not matter.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from linsep.runtime.arrays import EPSILON, Floats, Ints
from linsep.solvers.classical.scatter import Scatter

# The Gram matrix is trusted along directions with at least this share of their columns' squares.
TRUSTED_SHARE = 1e-6
# A direction with less than this share, measured on the rows, has no spread.
FLAT_SHARE = 1e-18
# A stored value may be this far from the one meant, relatively. Near 1.7e9 that is 7e-7, which
# would make a column that is the total of others look independent of them.
STORED_ERROR = 2 * EPSILON


class Directions(NamedTuple):
    """Columns with spreadᵀ A spread = I and A flat = 0, which together span the space."""

    spread: Floats
    flat: Floats


class Whitening(NamedTuple):
    """The `Directions` of S + ridge I, leaving out the columns that are constant throughout."""

    spread: Floats
    flat: Floats
    noise: Floats  # For each column, the scatter that cannot be told from none.


def split_directions(A: Floats, floor: Floats) -> Directions:
    """Cholesky's method with pivoting, until the others explain each column to within its floor."""
    scale = 1 / np.sqrt(floor)
    scaled = A * scale * scale[:, None]
    if not (scaled.diagonal() > 1).any():
        return Directions(np.empty((len(A), 0)), np.eye(len(A)))
    factor, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=1, overwrite_a=True)
    basis, rest = pivots[:rank] - 1, pivots[rank:] - 1
    inverse = np.triu(lapack.dtrtri(factor[:rank, :rank])[0])
    spread, flat = np.zeros((len(A), rank)), np.zeros((len(A), rest.size))
    spread[basis] = scale[basis, None] * inverse
    flat[basis] = -(spread[basis] @ factor[:rank, rank:]) / scale[rest]
    flat[rest, np.arange(rest.size)] = 1
    return Directions(spread, flat)


def whiten(scatter: Scatter, ridge: float) -> Whitening:
    S, squares = scatter.whole()
    used = np.flatnonzero(squares)
    stored_noise = scatter.totals.sum() * (STORED_ERROR * scatter.matrix.centre[used]) ** 2
    noise = FLAT_SHARE * squares[used] + stored_noise
    S = S[np.ix_(used, used)]
    S.flat[:: used.size + 1] += ridge
    spread, flat = split_directions(S, TRUSTED_SHARE * squares[used] + stored_noise)
    spread, flat, noise = (_on_all(part, used, squares.size) for part in (spread, flat, noise))
    if flat.size and not _all_flat(scatter, ridge, flat, noise):
        spread, flat = _measure_again(scatter, ridge, Directions(spread, flat), noise)

    # Rounding leaves a trace of every column in a flat direction. In the user's units, the trace
    # of a tiny column could outweigh the columns that are really involved.
    shares = flat**2 * squares[:, None]
    flat[shares < FLAT_SHARE * shares.max(axis=0, initial=0)] = 0
    return Whitening(spread, flat, noise)


def _on_all(part: Floats, used: Ints, n_columns: int) -> Floats:
    whole = np.zeros((n_columns, *part.shape[1:]))
    whole[used] = part
    return whole


def _all_flat(scatter: Scatter, ridge: float, doubtful: Floats, noise: Floats) -> bool:
    """One pass over a random mix of the directions settles the usual case, of one-hot columns."""
    count = doubtful.shape[1]
    mix = doubtful @ (np.random.default_rng(0).uniform(1, 2, count) / np.sqrt(noise @ doubtful**2))
    return bool(scatter.weights @ scatter.deviations(mix) ** 2 + ridge * mix @ mix < 1)


def _measure_again(scatter: Scatter, ridge: float, first: Directions, noise: Floats) -> Directions:
    """Make the doubtful directions S-orthogonal to the trusted ones, and split them in turn."""
    trusted, doubtful = first
    images = np.column_stack(scatter.matrix.workers.map(scatter.times, doubtful.T))
    images += ridge * doubtful
    overlap = trusted.T @ images
    remaining = doubtful.T @ images - overlap.T @ overlap
    doubtful = doubtful - trusted @ overlap
    second = split_directions((remaining + remaining.T) / 2, noise @ doubtful**2)
    return Directions(np.hstack([trusted, doubtful @ second.spread]), doubtful @ second.flat)
