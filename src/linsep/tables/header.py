"""Whether the first row names the columns, and what to call them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from linsep.tables.dates import Dates
from linsep.tables.grid import Grid
from linsep.tables.numbers import Numbers
from linsep.tables.words import MISSING, PLACEHOLDERS, SPACES, key, quoted

# The corner of the table that is looked at: its first rows, and the columns at each end.
SAMPLE_ROWS = 1000
SAMPLE_CELLS = 20_000
SAMPLE_COLUMNS = 100
# pandas calls nameless columns 0, 1, 2, ... A shorter count than this could well be data.
LEAST_NUMBERED = 4


@dataclass
class _Evidence:
    """The columns, counted by how their first cell compares with those below."""

    word_over_figures: int = 0  # Figures are numbers or dates.
    figure_over_figures: int = 0
    repeats: int = 0  # Text that comes again below.
    stands_out: int = 0  # Text that is the only value not to come again.


def name_columns(name: str, grid: Grid, header: bool | None, expected: Collection[str]) -> Grid:
    """The rows below the header, under its names. `expected` are names that it may hold."""
    first = [(cell or "").strip(SPACES) for cell in grid.cells.row(0)]
    if header is None:
        header = _has_header(name, grid, first, expected)
    if header:
        grid = grid.take(slice(1, None))
    else:
        first = [""] * len(first)
        note = "There is no header, so the columns are column_1, column_2 and so on."
        grid = replace(grid, notes=[*grid.notes, note])
    # An empty column with no name is a margin. Without a header, only the last can be one.
    columns = [
        column.alias(title or f"column_{place}")
        for place, (title, column) in enumerate(zip(first, grid.cells, strict=True), start=1)
        if title or not ((header or place == len(first)) and _is_empty(column))
    ]
    repeated = [title for title, n in Counter(column.name for column in columns).items() if n > 1]
    if repeated:
        raise ValueError(
            f"{name} has two columns called {quoted(repeated[0])}. Rename one, or pass "
            "--no-header if the first row is data."
        )
    return replace(grid, cells=pl.DataFrame(columns))


def _is_empty(column: pl.Series) -> bool:
    return bool((column.str.strip_chars(SPACES).fill_null("") == "").all())


def _has_header(name: str, grid: Grid, first: list[str], expected: Collection[str]) -> bool:
    keys = set(map(key, expected))
    if keys & set(map(key, first)):
        return True
    if len(keys) > 1 and all(title.startswith("column_") for title in keys):
        return False  # The names that a file with no header gets.
    numbered = first if first[-1].isdigit() else first[:-1]
    if len(numbered) >= LEAST_NUMBERED and numbered == list(map(str, range(len(numbered)))):
        return True
    seen = _evidence(grid.cells)
    is_outweighed = seen.repeats and seen.figure_over_figures > seen.word_over_figures
    if seen.word_over_figures and not is_outweighed:
        return True
    if not seen.figure_over_figures:
        return seen.repeats <= seen.stands_out
    if not (seen.word_over_figures or seen.stands_out > seen.repeats):
        return False
    raise ValueError(
        f"{name}, {grid.unit} {grid.lines[0]}: this could be a header or a row of data. "
        "Pass --header or --no-header."
    )


def _evidence(cells: pl.DataFrame) -> _Evidence:
    if cells.width > 2 * SAMPLE_COLUMNS:
        cells = cells[:, np.r_[:SAMPLE_COLUMNS, -SAMPLE_COLUMNS:0].tolist()]
    cells = cells.head(min(SAMPLE_ROWS, SAMPLE_CELLS // cells.width))
    words = pl.concat(cells.get_columns()).fill_null("").str.strip_chars(SPACES).str.to_lowercase()
    shape = cells.width, cells.height
    figures = (Numbers(words).readable | Dates(words).readable).to_numpy().reshape(shape)
    present = ~words.is_in([*MISSING, *PLACEHOLDERS]).to_numpy().reshape(shape)
    seen = _Evidence()
    for column, is_figure, is_present in zip(
        words.to_numpy().reshape(shape), figures, present, strict=True
    ):
        below = Counter(column[1:][is_present[1:]])
        if not is_present[0]:
            continue
        if 2 * is_figure[1:].sum() > below.total() or (not below and is_figure[0]):
            if is_figure[0]:
                seen.figure_over_figures += 1
            else:
                seen.word_over_figures += 1
        elif column[0] in below:
            seen.repeats += 1
        elif below and min(below.values()) > 1:
            seen.stands_out += 1
    return seen
