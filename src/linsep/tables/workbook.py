"""The cells of an Excel workbook's first sheet that holds any."""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from linsep.tables.grid import MARGIN_ROWS, Grid, filled, first_table_row
from linsep.tables.source import Source, check_unpacked_size
from linsep.tables.words import quoted

# How the zip of .xlsx and .ods files begins, and how the older .xls does.
ZIP_START = b"PK\x03\x04"
WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")

# The library writes a number as text to 9 decimals.
TEXT_ROUNDING = 1e-9
# It also holds every cell up to the farthest filled one, and aborts if memory runs out.
MOST_CELLS = 100_000_000

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]*>')


def read_workbook(source: Source) -> Grid:
    try:
        import fastexcel
    except ImportError:
        raise ImportError(
            f"Reading {source.name} needs the Excel extra: pip install 'linsep[excel]'"
        ) from None
    try:
        if source.data.startswith(ZIP_START):
            _check_size(source)
        book = fastexcel.read_excel(source.data)
        for sheet in book.sheet_names:
            if not (cells := _cells(book, sheet)).is_empty():
                return _table(cells, f"Read the sheet {quoted(sheet)}.")
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise ValueError(
            f"{source.name} is not a workbook that can be read: it is damaged, has a password, "
            "or is another kind of archive. Save the table as .xlsx or CSV."
        ) from None
    raise ValueError(f"{source.name} is empty.")


def _check_size(source: Source) -> None:
    archive = zipfile.ZipFile(io.BytesIO(source.data))
    members = archive.infolist()
    check_unpacked_size(source.name, len(source.data), sum(m.file_size for m in members))
    for member in members:
        if member.filename.startswith("xl/worksheets/"):
            with archive.open(member) as sheet:
                _check_extent(source.name, sheet.read(member.file_size))


def _check_extent(name: str, xml: bytes) -> None:
    columns, last_row = {b"A"}, b"1"
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        last_row = cell[2]
    last_column = max(columns, key=lambda letters: (len(letters), letters))
    width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, last_column, 0)
    if width * int(last_row) > MOST_CELLS:
        raise ValueError(
            f"{name} has a sheet that reaches to {(last_column + last_row).decode()}; the limit is "
            f"{MOST_CELLS:,} cells. Clear the cells outside the table, or save it as CSV."
        )


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text, with each number's digits in full."""
    text, numbers = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in ("string", "float")
    )
    columns = []
    for written, exact in zip(text, numbers, strict=True):
        error = (written.cast(pl.Float64, strict=False) - exact).abs()
        is_rounded = ((error > 0) & (error <= TEXT_ROUNDING)).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(is_rounded, written))
    return pl.DataFrame(columns)


def _table(cells: pl.DataFrame, note: str) -> Grid:
    head = cells.head(MARGIN_ROWS).rows()
    start = first_table_row(head)
    grid = Grid(cells, np.arange(1, cells.height + 1), "row", notes=[note])
    if any(map(filled, head[:start])):
        grid = replace(grid, notes=[note, f"Left out {grid.span(1, start)}, above the table."])
    return grid.take(slice(start, None))
