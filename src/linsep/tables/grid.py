"""A file's cells before they have names or kinds, and where in them the table lies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median_high

import numpy as np
import polars as pl

from linsep.runtime.arrays import Ints, Mask
from linsep.tables.words import SPACES, key

# The header lies within this many lines of the top, and no footer is longer.
MARGIN_ROWS = 200

_FIGURE = re.compile(r"[-+., ]*[0-9][-+., 0-9]*")
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}


class NoRows(ValueError):
    """A table has no rows to use. That is no fault in one part of a longer table."""


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame
    lines: Ints  # Where each row starts in the file, counted from 1.
    unit: str = "line"  # What a message calls that place.
    separator: str | None = None
    lengths: Ints | None = None  # How many cells each line had, if they were not all alike.
    notes: list[str] = field(default_factory=list)

    def take(self, rows: slice | Mask) -> "Grid":
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(rows)
        lengths = None if self.lengths is None else self.lengths[rows]
        return replace(self, cells=cells, lines=self.lines[rows], lengths=lengths)

    def span(self, first: int, last: int) -> str:
        return f"{self.unit} {first}" if first == last else f"{self.unit}s {first} to {last}"


def filled(row: Sequence[str | None]) -> int:
    return sum(bool(cell and cell.strip(SPACES)) for cell in row)


def first_table_row(rows: Sequence[Sequence[str | None]]) -> int:
    """The first row that is neither empty nor a title.

    A title fills at most half of a row. Above a full row of names it may fill more, if a gap sets
    it off or its line is short.
    """
    counts = [filled(row) for row in rows]
    usual = median_high([count for count in counts if count > 1] or [1])
    full = next((place for place, count in enumerate(counts) if count >= usual), 0)
    is_set_off = full and not counts[full - 1]
    are_names = not any(map(_is_figure, rows[full]))

    def is_title(row: Sequence[str | None], count: int) -> bool:
        if are_names and (is_set_off or len(row) < counts[full]):
            return True
        is_sparse_data = not are_names and len(row) >= usual and bool(filled(row[-1:]))
        return 2 * count <= usual and not is_sparse_data

    return next((place for place in range(full) if not is_title(rows[place], counts[place])), full)


def _is_figure(cell: str | None) -> bool:
    return bool(cell and _FIGURE.fullmatch(cell))


def without_blank_rows(grid: Grid) -> Grid:
    """Each column narrows the rows in question, so a full first column ends the search."""
    first = grid.cells.to_series(0)
    # Text that sorts within visible ASCII starts with no space, which spares stripping it.
    is_plainly_filled = ((first >= "!") & (first <= "~")).fill_null(False)
    blank = (~is_plainly_filled).arg_true().to_numpy()
    for column in grid.cells:
        blank = blank[(column.gather(blank).str.strip_chars(SPACES).fill_null("") == "").to_numpy()]
        if not blank.size:
            return grid
    return grid.take(~np.isin(np.arange(grid.cells.height), blank))


def without_footer(grid: Grid) -> Grid:
    """Drop a row of totals, and remarks: lone first cells that a gap or a short line sets off."""
    height, width = grid.cells.shape
    end = height
    while end > max(1, height - MARGIN_ROWS) and width > 1:
        last = grid.cells.row(end - 1)
        if filled(last) != 1 or not filled(last[:1]):
            break
        end -= 1
    # Rows with only a first value may precede the remarks.
    while end < height and not _is_set_off(grid, end):
        end += 1
    if end > 2 and _is_totals(grid.cells[:end]):
        end -= 1
    if end == height:
        return grid
    note = f"Left out {grid.span(grid.lines[end], grid.lines[-1])}, below the table."
    return replace(grid.take(slice(end)), notes=[*grid.notes, note])


def _is_set_off(grid: Grid, row: int) -> bool:
    is_short = grid.lengths is not None and grid.lengths[row] == 1
    return is_short or bool(grid.lines[row] > grid.lines[row - 1] + 1)


def _is_totals(cells: pl.DataFrame) -> bool:
    """The last row opens with a word such as Total, which no row above it has in that place."""
    row = cells.row(-1)
    place = next(place for place, cell in enumerate(row) if filled([cell]))
    if key(row[place]).rstrip(":") not in _TOTALS:
        return False
    rest = [cell for cell in row[place + 1 :] if filled([cell])]
    are_figures = all(any(map(str.isdigit, cell)) for cell in rest)
    return are_figures and (cells.to_series(place) == row[place]).sum() == 1
