"""Two facts that say how much a verdict means."""

import numpy as np
import scipy.sparse as sp
from scipy.special import betainc

from linsep.runtime.arrays import Features, Floats, Ints, Mask

# About this many rows rule out nearly every column, before the others are read.
SCREENING_ROWS = 64


def chance(n_rows: int, n_weights: int) -> float:
    """Cover's probability that random labels on rows in general position are separable.

    It is 2^(1-n) Σ binom(n-1, k) over k below the number of weights, the bias included.
    """
    if n_rows <= n_weights:
        return 1.0
    return float(betainc(n_rows - n_weights, n_weights, 0.5))


def single_columns(X: Features, labels: np.ndarray, through_origin: bool = False) -> Ints:
    """The columns in which no two classes' ranges meet.

    Through the origin, 0 must also lie between the two classes.
    """
    step = max(1, labels.size // SCREENING_ROWS)
    columns = np.flatnonzero(_apart(*class_ranges(X[::step], labels[::step])))
    if not columns.size:
        return columns
    low, high = class_ranges(X if columns.size == X.shape[1] else X[:, columns], labels)
    if through_origin:
        return columns[(high.min(axis=0) < 0) & (low.max(axis=0) > 0)]
    return columns[_apart(low, high)]


def class_ranges(X: Features, labels: np.ndarray) -> tuple[Floats, Floats]:
    """The least and the greatest value, for each class and column."""
    ends = [column_ranges(X[np.flatnonzero(labels == label)]) for label in np.unique(labels)]
    low, high = np.swapaxes(ends, 0, 1)
    return low, high


def column_ranges(X: Features) -> tuple[Floats, Floats]:
    if not sp.issparse(X):
        return X.min(axis=0), X.max(axis=0)
    by_column = X.tocsc()
    return by_column.min(axis=0).toarray().ravel(), by_column.max(axis=0).toarray().ravel()


def _apart(low: Floats, high: Floats) -> Mask:
    return np.all(np.sort(high, axis=0)[:-1] < np.sort(low, axis=0)[1:], axis=0)
