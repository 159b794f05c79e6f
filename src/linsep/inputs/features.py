"""Check X, and bring it to one of the storages that the kernels read."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from linsep.runtime.arrays import Features, Sparse
from linsep.runtime.workers import SERIAL, Workers, row_chunks

# Sparse kernels hold a column's index in 32 bits.
MOST_COLUMNS = 2**31 - 1

_ACCEPTED = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,  # Checked here, on all threads and with the place named.
}


def check_features(X: Any, workers: Workers = SERIAL) -> Features:
    """A finite float array or canonical CSR array. X is never changed, and seldom copied."""
    return _finite(check_array(X, input_name="X", **_ACCEPTED), workers)


def check_features_for(
    model: BaseEstimator, X: Any, *, fitting: bool, workers: Workers = SERIAL
) -> Features:
    """The same, recording the width and column names in `model`, or checking them against it."""
    return _finite(validate_data(model, X, reset=fitting, **_ACCEPTED), workers)


def _finite(X: Any, workers: Workers) -> Features:
    if sp.issparse(X):
        X = _canonical(X)
    values = X.data if sp.issparse(X) else X

    def is_finite(chunk: slice) -> bool:
        flat = values[chunk].ravel(order="K")
        with np.errstate(all="ignore"):
            return bool(np.isfinite(flat @ flat) or np.isfinite(flat).all())

    if values.flags.f_contiguous:
        values = values.T.ravel()
    if not all(workers.map(is_finite, row_chunks(len(values), values.size))):
        raise ValueError(_describe_first_bad_value(X))
    return X


def _canonical(X: Any) -> Sparse:
    if X.shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has {X.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.")
    X = sp.csr_array(X)
    if X.nnz and not 0 <= X.indices.min() <= X.indices.max() < X.shape[1]:
        raise ValueError(f"Sparse X has a column index outside its {X.shape[1]} columns.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X.astype(np.float64, copy=False)


def _describe_first_bad_value(X: Features) -> str:
    if sp.issparse(X):
        entry = np.argmin(np.isfinite(X.data))
        row, column = np.searchsorted(X.indptr, entry, side="right") - 1, X.indices[entry]
    else:
        row, column = np.unravel_index(np.argmin(np.isfinite(X)), X.shape)
    place = f"at row {row}, column {column} (counted from 0)"
    if np.isnan(X[row, column]):
        return f"X contains NaN {place}. Drop or fill missing values; TableEncoder fills them."
    return f"X contains infinity {place}. Every value must be finite."
