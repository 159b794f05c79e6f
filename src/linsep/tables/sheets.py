"""From any kind of table file to its rows of data, under their column names."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from linsep.tables.delimited import read_delimited, wrong_length
from linsep.tables.grid import Grid, NoRows, filled, without_blank_rows, without_footer
from linsep.tables.header import name_columns
from linsep.tables.options import ReadOptions
from linsep.tables.source import Source, check_unpacked_size
from linsep.tables.workbook import WORKBOOK_STARTS, read_workbook

PARQUET_START = b"PAR1"
INDEX_NAMES = ("__index_level_", "__null_dask_index__")


def read_sheet(
    source: Source, options: ReadOptions, expected: Collection[str], goes_on: bool = False
) -> Grid:
    """The content decides the format, so a wrong extension or standard input does no harm.

    With `goes_on`, more of the table follows this text, so its last rows are no footer.
    """
    if is_parquet(source):
        refuse_unused(source, options, "separator", "encoding", "header")
        grid = _read_parquet(source)
    elif source.data.startswith(WORKBOOK_STARTS):
        refuse_unused(source, options, "separator", "encoding")
        grid = _tidied(source.name, read_workbook(source), options, expected, goes_on)
    else:
        grid = _tidied(source.name, read_delimited(source, options), options, expected, goes_on)
    if grid.cells.is_empty():
        raise NoRows(f"{source.name} has no rows of data.")
    return grid


def is_parquet(source: Source) -> bool:
    """A text file may start with the same letters, but holds no NUL."""
    return source.data.startswith(PARQUET_START) and b"\0" in source.data


def _tidied(
    name: str, grid: Grid, options: ReadOptions, expected: Collection[str], goes_on: bool
) -> Grid:
    grid = without_blank_rows(grid)
    if not goes_on:
        grid = without_footer(grid)
    if grid.cells.is_empty():
        return grid
    if grid.lengths is not None:
        # Separators after the last column's name do not make a column.
        first = grid.cells.row(0)
        width = max(place for place, cell in enumerate(first, start=1) if filled([cell]))
        if (short := np.flatnonzero(grid.lengths < width)).size:
            line, length = int(grid.lines[short[0]]), int(grid.lengths[short[0]])
            raise ValueError(wrong_length(name, line, length, width))
    return name_columns(name, grid, options.header, expected)


def _read_parquet(source: Source) -> Grid:
    with naming_damage(source.name):
        scan = pl.scan_parquet(io.BytesIO(source.data))
        n_cells = scan.select(pl.len()).collect().item() * len(scan.collect_schema())
        check_unpacked_size(source.name, len(source.data), n_cells)
        frame = scan.collect()
    return Grid(frame[:, data_columns(frame.columns)], np.arange(1, frame.height + 1), "row")


def data_columns(names: Sequence[str]) -> list[int]:
    """The places of all but the row index that pandas or Dask may have stored."""
    return [place for place, name in enumerate(names) if not name.startswith(INDEX_NAMES)]


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{name} is a damaged Parquet file ({reason}).") from None


def refuse_unused(source: Source, options: ReadOptions, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise ValueError(f"--{name} does not apply to {source.name}, which is not plain text.")
