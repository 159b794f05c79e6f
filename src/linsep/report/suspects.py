"""Columns that flatter a model: ids, and those that give the label away."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl
import scipy.sparse as sp

from linsep.report.rows import Rows, numbered, positions
from linsep.report.text import some
from linsep.runtime.arrays import Floats, Ints

# In fewer rows than this, distinct values are no sign of anything.
FEWEST_ROWS = 10
# An id may repeat here and there, as when a row was pasted twice.
DISTINCT_SHARE = 0.95
# Row numbers that lost some rows, or were shuffled, still fill this much of their range.
FILLED_SHARE = 0.9
# A category gives the label away only if it has this many rows a level; an id trivially does.
ROWS_A_LEVEL = 5

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|index|no|nr|number)$|^id[\W_]|^unnamed)|[a-z]I[dD]$"
)


def suspicions(rows: Rows, zero_based: bool | None = None) -> Iterator[str]:
    rows = rows.counted()
    labels = positions(rows.y, rows.classes)
    if sp.issparse(rows.X):
        leaks = numbered(np.flatnonzero(_sparse_leaks(rows.X, labels)), zero_based)
    else:
        leaks = [column.name for column in rows.X if _is_leak(column, labels)]
        if ids := [column.name for column in rows.X if _is_id(column)]:
            yield (
                f"{_subject(ids)} looks like a row number or an id, which says nothing of new "
                "rows. Leave it out with --drop."
            )
    if leaks:
        yield (
            f"{_subject(leaks)} separates the classes on its own. If it is the label in another "
            "form, or is only known afterwards, leave it out with --drop."
        )


def _subject(columns: list[str]) -> str:
    names = some([repr(column) for column in columns])
    return f"The column {names}" if len(columns) == 1 else f"Each of the columns {names}"


def _is_id(column: pl.Series) -> bool:
    if len(column) < FEWEST_ROWS or column.null_count() > (1 - DISTINCT_SHARE) * len(column):
        return False
    is_named = bool(_ID_NAME.search(column.name))
    if column.dtype == pl.String:
        return column.n_unique() >= DISTINCT_SHARE * len(column)
    if not column.dtype.is_numeric():
        return False
    values = column.drop_nulls().cast(pl.Float64).to_numpy()
    if (values != np.round(values)).any() or column.n_unique() < DISTINCT_SHARE * len(column):
        return False
    counts_up = bool((np.diff(values) > 0).all())
    return is_named or counts_up or FILLED_SHARE * np.ptp(values) <= values.size


def _is_leak(column: pl.Series, labels: Ints) -> bool:
    if column.has_nulls() and _levels_tell(column.is_null(), labels):
        return True
    if column.dtype in (pl.String, pl.Boolean):
        return _levels_tell(column, labels)
    values = column.to_physical().cast(pl.Float64).to_numpy()
    lows, highs = np.full((2, labels.max() + 1), np.nan)
    np.fmin.at(lows, labels, values)
    np.fmax.at(highs, labels, values)
    return bool(_ranges_apart(lows[:, None], highs[:, None])[0])


def _levels_tell(column: pl.Series, labels: Ints) -> bool:
    """Whether each level has one class, with too few levels for that to be chance."""
    levels, n_classes = column.n_unique(), labels.max() + 1
    if not n_classes <= levels <= max(len(column) / ROWS_A_LEVEL, n_classes):
        return False
    return pl.DataFrame({"level": column, "label": labels}).n_unique() == levels


def _sparse_leaks(X: sp.csr_array, labels: Ints) -> np.ndarray:
    """Only one class can lack a value in such a column, which rules out nearly all of them."""
    is_leak = (
        np.bincount(X.indices, minlength=X.shape[1]) >= len(labels) - np.bincount(labels).max()
    )
    if is_leak.any():
        by_class = [X[labels == label][:, is_leak] for label in range(labels.max() + 1)]
        lows = np.vstack([part.min(axis=0).toarray() for part in by_class])
        highs = np.vstack([part.max(axis=0).toarray() for part in by_class])
        is_leak[is_leak] = _ranges_apart(lows, highs)
    return is_leak


def _ranges_apart(lows: Floats, highs: Floats) -> np.ndarray:
    """For each column, whether no two classes' ranges meet. A row is a class; NaN is no range."""
    return np.asarray((np.sort(highs, axis=0)[:-1] < np.sort(lows, axis=0)[1:]).all(axis=0))
