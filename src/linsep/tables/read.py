"""Read a table of features and labels from a file as people save it."""

import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from linsep.runtime.arrays import Floats, Ints
from linsep.tables.cells import BadCell
from linsep.tables.columns import ColumnReader, as_text, kind_of
from linsep.tables.grid import Grid
from linsep.tables.labels import as_array, read_labels
from linsep.tables.numbers import DecimalHints, Numbers
from linsep.tables.options import Kind, Layout, ReadOptions
from linsep.tables.parallel import side_by_side
from linsep.tables.sheets import read_sheet
from linsep.tables.source import Source, read_source
from linsep.tables.words import SPACES, listed, match_names, quoted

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


@dataclass(frozen=True)
class Table:
    """A table, and how it was read."""

    name: str
    X: pl.DataFrame
    y: np.ndarray | None
    label: str | None
    unlabelled: int
    notes: list[str]
    layout: Layout
    _grid: Grid
    _reader: ColumnReader

    @property
    def lines(self) -> Ints:
        return self._grid.lines

    @cached_property
    def columns(self) -> dict[str, str]:
        orders = self._reader.found_orders
        return {column.name: _in_words(column, orders.get(column.name)) for column in self.X}

    def has(self, name: str) -> bool:
        return bool(match_names([name], self._grid.cells.columns))

    def text(self, name: str) -> pl.Series:
        """Any column of the file, as it was written."""
        return as_text(self._column(name))

    def numbers(self, name: str) -> Floats:
        """Any column of the file, which must hold a number in every row."""
        with _naming_lines(self.name, self._grid):
            values = self._reader.read(self._column(name), "number")
            if values.has_nulls():
                problem = f"column {quoted(name)}: a number is missing. Fill it in."
                raise BadCell(values.is_null().arg_true()[0], problem)
        return values.cast(pl.Float64).to_numpy(writable=True)

    def _column(self, name: str) -> pl.Series:
        return self._grid.cells.get_column(_find(self.name, self._grid, [name])[name])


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
    named = [*drop, *extra, *options.categorical, *([label] if label else [])]
    grid = read_sheet(source, options, [*named, *(like.kinds if like else ())])
    found = _find(source.name, grid, named)
    aside = {found[name] for name in (*drop, *extra)}
    categorical = {found[name] for name in options.categorical}
    reader = _column_reader(grid, options, like)

    y, label_name, notes, all_rows = None, None, list(grid.notes), grid.cells.height
    if label is not False:
        label_name = found[label] if label else _last_column(source.name, grid, aside)
        with _naming_lines(source.name, grid):
            column = grid.cells.get_column(label_name)
            labels, merged = read_labels(column, reader.na, label_name in categorical, classes)
        if labels.null_count() == all_rows:
            raise ValueError(
                f"{source.name}: the label {quoted(label_name)} is empty in every row."
            )
        if labels.has_nulls():
            grid = grid.take(labels.is_not_null().to_numpy())
        y, notes = as_array(labels.drop_nulls()), notes + merged

    wanted = _feature_columns(source.name, grid, like, {*aside, label_name}, categorical)
    with _naming_lines(source.name, grid):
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
    return Table(source.name, X, y, label_name, all_rows - X.height, notes, layout, grid, reader)


def _only(found: set[str]) -> str | None:
    return next(iter(found)) if len(found) == 1 else None


def _find(name: str, grid: Grid, wanted: Collection[str], needed_by: str = "") -> dict[str, str]:
    columns = grid.cells.columns
    found = match_names(wanted, columns)
    if missing := [column for column in dict.fromkeys(wanted) if column not in found]:
        hint = " If it has more, name what separates them with --separator." * (len(columns) == 1)
        raise ValueError(
            f"{name} has no column {listed(missing)}{needed_by}. "
            f"Its columns are {listed(columns)}.{hint}"
        )
    return found


def _last_column(name: str, grid: Grid, aside: Collection[str]) -> str:
    candidates = [column for column in grid.cells.columns if column not in aside]
    if len(candidates) < 2:
        raise ValueError(_no_features(name, grid))
    return candidates[-1]


def _feature_columns(
    name: str, grid: Grid, like: Layout | None, aside: Collection[Any], categorical: Collection[str]
) -> list[tuple[pl.Series, Kind | None]]:
    if like is not None:
        found = _find(name, grid, like.kinds, ", which the model needs")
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
    if grid.separator is not None:  # Elsewhere most numbers are typed, and say nothing of the rest.
        top = grid.cells.head(SAMPLE_CELLS // grid.cells.width + 1)
        words = pl.concat(top.get_columns()).alias("word").drop_nulls().str.strip_chars(SPACES)
        usual = Numbers(words).evident_mark() or usual
    # Spreadsheets choose semicolons where the comma is the decimal mark.
    hints = DecimalHints(options.decimal, usual, trust_point=grid.separator != ";")
    na = tuple(dict.fromkeys([*like.na, *options.na]))
    return ColumnReader(na, hints, options.date_order, like.date_order)


@contextmanager
def _naming_lines(name: str, grid: Grid) -> Iterator[None]:
    try:
        yield
    except BadCell as bad:
        raise ValueError(f"{name}, {grid.unit} {grid.lines[bad.row]}, {bad.problem}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _in_words(column: pl.Series, date_order: str | None) -> str:
    kind, missing = kind_of(column), column.null_count()
    if missing == len(column):
        return "empty"
    if kind == "category":
        count = column.drop_nulls().str.to_lowercase().n_unique()
        words = f"{count:,} categories" if count > 1 else "1 category"
    else:
        order = {"dmy": ", day first", "mdy": ", month first", None: ""}[date_order]
        words = {"number": "numbers", "date": f"dates{order}", "yes/no": "yes/no"}[kind]
    return f"{words}, {missing:,} missing" if missing else words
