"""A table as it was read, which can still say where each cell came from."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from linsep.runtime.arrays import Floats, Ints
from linsep.tables.cells import BadCell
from linsep.tables.columns import ColumnReader, as_text, kind_of
from linsep.tables.grid import Grid
from linsep.tables.options import Kind, Layout
from linsep.tables.words import listed, match_names, quoted


@dataclass(frozen=True)
class Table:
    """A file's features and labels. `unlabelled` counts the rows left out for having no label."""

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
        """How each column of X was read, in words."""

        def words(column: pl.Series) -> str:
            kind, order = kind_of(column), self._reader.found_orders.get(column.name)
            levels = column.drop_nulls().str.to_lowercase().n_unique() if kind == "category" else 0
            return in_words(kind, len(column), column.null_count(), levels, order)

        return {column.name: words(column) for column in self.X}

    def place(self, row: int) -> str:
        """Where a row is in the file, as a message names it."""
        return f"{self.name}, {self._grid.unit} {self.lines[row]}"

    def has(self, name: str) -> bool:
        return bool(match_names([name], self._grid.cells.columns))

    def text(self, name: str) -> pl.Series:
        """Any column of the file, as it was written."""
        return as_text(self._column(name))

    def numbers(self, name: str) -> Floats:
        """Any column of the file, which must hold a number in every row."""
        with naming_lines(self.name, self._grid):
            values = self._reader.read(self._column(name), "number")
            if values.has_nulls():
                problem = f"column {quoted(name)}: a number is missing. Fill it in."
                raise BadCell(values.is_null().arg_true()[0], problem)
        return values.cast(pl.Float64).to_numpy(writable=True)

    def _column(self, name: str) -> pl.Series:
        return self._grid.cells.get_column(find_columns(self.name, self._grid, [name])[name])


def find_columns(
    name: str, grid: Grid, wanted: Collection[str], needed_by: str = ""
) -> dict[str, str]:
    columns = grid.cells.columns
    found = match_names(wanted, columns)
    if missing := [column for column in dict.fromkeys(wanted) if column not in found]:
        hint = " If it has more, name what separates them with --separator." * (len(columns) == 1)
        raise ValueError(
            f"{name} has no column {listed(missing)}{needed_by}. "
            f"Its columns are {listed(columns)}.{hint}"
        )
    return found


@contextmanager
def naming_lines(name: str, grid: Grid) -> Iterator[None]:
    """Make an error name the file, and the line of a bad cell."""
    try:
        yield
    except BadCell as bad:
        raise ValueError(f"{name}, {grid.unit} {grid.lines[bad.row]}, {bad.problem}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def in_words(kind: Kind, n_rows: int, missing: int, levels: int, date_order: str | None) -> str:
    if missing == n_rows:
        return "empty"
    if kind == "category":
        words = f"{levels:,} categories" if levels > 1 else "1 category"
    else:
        order = {"dmy": ", day first", "mdy": ", month first", None: ""}[date_order]
        words = {"number": "numbers", "date": f"dates{order}", "yes/no": "yes/no"}[kind]
    return f"{words}, {missing:,} missing" if missing else words
