"""Read a table of features and labels from a file as people save it."""

import os
import warnings
from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import polars as pl

from linsep.tables.columns import ColumnReader, kind_of
from linsep.tables.grid import Grid, NoRows
from linsep.tables.labels import as_array, read_labels
from linsep.tables.numbers import DecimalHints, Numbers
from linsep.tables.options import Kind, Layout, ReadOptions
from linsep.tables.parallel import side_by_side
from linsep.tables.sheets import read_sheet
from linsep.tables.source import Source, read_source
from linsep.tables.table import Table, find_columns, naming_lines
from linsep.tables.words import SPACES, listed, quoted

# How many cells from the top of a file are searched for its decimal mark.
SAMPLE_CELLS = 20_000

Label = str | Literal[False] | None
INFER_ALL = ReadOptions()


def read_table(
    path: str | os.PathLike[str], label: Label = None
) -> tuple[pl.DataFrame, np.ndarray | None]:
    """Read a CSV, TSV, Parquet or Excel file, gzipped or not, as `(X, y)`.

    `label` names the column of classes. None takes the last column, and False none, which makes y
    None. X is a polars frame of numbers, dates, booleans and text, ready for `TableEncoder`. Rows
    with no label are left out, with a warning that counts them.
    """
    table = read_data(read_source(path), label=label)
    if table.unlabelled:
        warnings.warn(
            f"{table.name}: left out {table.unlabelled:,} of the rows, which have no label.",
            stacklevel=2,
        )
    return table.X, table.y


def read_data(
    source: Source,
    options: ReadOptions = INFER_ALL,
    *,
    label: Label = None,
    drop: Collection[str] = (),
    extra: Collection[str] = (),
    like: Layout | None = None,
    classes: Any = None,
) -> Table:
    """X holds every column but `label`, `drop` and `extra`, or else the columns of `like`.

    `like` and `classes` come from a fitted model, so that a later file is read as its own was.
    """
    if not (label is None or label is False or isinstance(label, str)):
        raise ValueError(f"label must be the name of a column, None or False, not {label!r}.")
    expected = [*_named(options, label, drop, extra), *(like.kinds if like else ())]
    grid = read_sheet(source, options, expected)
    return table_of(
        source.name, grid, options, label=label, drop=drop, extra=extra, like=like, classes=classes
    )


def table_of(
    file: str,
    grid: Grid,
    options: ReadOptions = INFER_ALL,
    *,
    label: Label = None,
    drop: Collection[str] = (),
    extra: Collection[str] = (),
    like: Layout | None = None,
    classes: Any = None,
) -> Table:
    """As `read_data`, from cells that already have their column names."""
    found = find_columns(file, grid, _named(options, label, drop, extra))
    aside = {found[name] for name in (*drop, *extra)}
    categorical = {found[name] for name in options.categorical}
    reader = _column_reader(grid, options, like)

    y, label_name, notes, all_rows = None, None, list(grid.notes), grid.cells.height
    if label is not False:
        label_name = found[label] if label else _last_column(file, grid, aside)
        with naming_lines(file, grid):
            column = grid.cells.get_column(label_name)
            labels, merged = read_labels(column, reader.na, label_name in categorical, classes)
        if labels.null_count() == all_rows:
            raise NoRows(f"{file}: the label {quoted(label_name)} is empty in every row.")
        if labels.has_nulls():
            grid = grid.take(labels.is_not_null().to_numpy())
        y, notes = as_array(labels.drop_nulls()), notes + merged

    wanted = _feature_columns(file, grid, like, {*aside, label_name}, categorical)
    with naming_lines(file, grid):
        X = pl.DataFrame(side_by_side(lambda job: reader.read(*job), wanted, grid.cells.height))
    layout = Layout(
        {column.name: kind_of(column) for column in X},
        reader.na,
        grid.separator,
        _only(reader.found_decimals) or reader.decimal.stated or reader.decimal.usual,
        _only(set(reader.found_orders.values())),
    )
    if layout.decimal == ",":
        notes.append("Numbers have a decimal comma.")
    return Table(file, X, y, label_name, all_rows - X.height, notes, layout, grid, reader)


def _named(
    options: ReadOptions, label: Label, drop: Collection[str], extra: Collection[str]
) -> list[str]:
    return [*drop, *extra, *options.categorical, *([label] if label else [])]


def _only(found: set[str]) -> str | None:
    return next(iter(found)) if len(found) == 1 else None


def _last_column(name: str, grid: Grid, aside: Collection[str]) -> str:
    candidates = [column for column in grid.cells.columns if column not in aside]
    if len(candidates) < 2:
        raise ValueError(_no_features(name, grid))
    return candidates[-1]


def _feature_columns(
    name: str, grid: Grid, like: Layout | None, aside: Collection[Any], categorical: Collection[str]
) -> list[tuple[pl.Series, Kind | None]]:
    if like is not None:
        found = find_columns(name, grid, like.kinds, ", which the model needs")
        return [
            (grid.cells.get_column(found[title]).alias(title), kind)
            for title, kind in like.kinds.items()
        ]
    columns = [column for column in grid.cells if column.name not in aside]
    if not columns:
        raise ValueError(_no_features(name, grid))
    return [(column, "category" if column.name in categorical else None) for column in columns]


def _no_features(name: str, grid: Grid) -> str:
    fix = (
        "name what separates its cells with --separator" if grid.cells.width == 1 else "drop fewer"
    )
    return (
        f"{name} has no column to learn from besides the label: {fix}. "
        f"Its columns are {listed(grid.cells.columns)}."
    )


def _column_reader(grid: Grid, options: ReadOptions, like: Layout | None) -> ColumnReader:
    """A file's own clear numbers say more about its decimal mark than the training file does."""
    like = like or Layout({})
    usual = like.decimal if like.separator == grid.separator else None
    top = grid.cells.head(SAMPLE_CELLS // grid.cells.width + 1)
    if texts := [column for column in top if column.dtype == pl.String]:
        words = pl.concat(texts).alias("word").drop_nulls().str.strip_chars(SPACES)
        usual = Numbers(words).evident_mark() or usual
    # Spreadsheets choose semicolons where the comma is the decimal mark.
    hints = DecimalHints(options.decimal, usual, trust_point=grid.separator != ";")
    na = tuple(dict.fromkeys([*like.na, *options.na]))
    return ColumnReader(na, hints, options.date_order, like.date_order)
