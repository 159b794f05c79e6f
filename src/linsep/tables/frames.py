"""The columns of a polars frame, a pandas frame or an array, as polars series."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_array

from linsep.tables.words import quoted


def column_names(X: Any) -> list[str] | None:
    """None for an array, and for a frame whose columns are only numbered."""
    names = list(getattr(X, "columns", [None]))
    if not any(isinstance(name, str) for name in names):
        return None
    titles = [str(name) for name in names]
    if repeated := [title for title, count in Counter(titles).items() if count > 1]:
        raise ValueError(f"X has two columns called {quoted(repeated[0])}. Rename one.")
    return titles


def as_table(X: Any) -> Any:
    """A frame as it is, and anything else as an array with rows and columns."""
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if not (isinstance(X, pl.DataFrame) or hasattr(X, "iloc")):
        # Lists stay objects, or one word would turn every number into text.
        dtype = object if isinstance(X, list | tuple) else None
        return check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    if len(X.shape) != 2 or 0 in X.shape:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
    return X


def column_at(table: Any, place: int, name: str) -> pl.Series:
    if isinstance(table, pl.DataFrame):
        return table.to_series(place).alias(name)
    if isinstance(table, np.ndarray):
        return _from_array(table[:, place], name)
    return _from_pandas(table.iloc[:, place], name)


def _from_pandas(column: Any, name: str) -> pl.Series:
    """By way of NumPy, since polars' own conversion needs pyarrow."""
    if column.dtype.name == "category":
        levels = _from_pandas(column.cat.categories.to_series(), name).cast(pl.String)
        codes = pl.Series(column.cat.codes.to_numpy())
        return levels.gather(codes.set(codes < 0, None))
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_array(column.to_numpy(), name)
    return _from_array(column.astype(object).where(column.notna(), None).to_numpy(), name)


def _from_array(values: np.ndarray, name: str) -> pl.Series:
    if values.dtype.kind in "Mm":
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind == "f":
        return pl.Series(name, values.astype(np.float64, copy=False))
    if values.dtype.kind != "O":
        return pl.Series(name, values)
    cells = [None if cell != cell else cell for cell in values.tolist()]  # NaN is missing too.
    types = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, dict | list | tuple | set) for kind in types):
        raise TypeError(
            f"Each cell of the argument must be a string, a date or a number, but column "
            f"{quoted(name)} holds collections."
        )
    if len(types) > 1 and any(issubclass(kind, str) for kind in types):
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, strict=False)
