"""The cells of an Excel workbook's first sheet that holds any."""

import io
import zipfile
from dataclasses import replace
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


def read_workbook(source: Source) -> Grid:
    try:
        import fastexcel
    except ImportError:
        raise ImportError(
            f"Reading {source.name} needs the Excel extra: pip install 'linsep[excel]'"
        ) from None
    try:
        if source.data.startswith(ZIP_START):
            members = zipfile.ZipFile(io.BytesIO(source.data)).infolist()
            check_unpacked_size(source.name, len(source.data), sum(m.file_size for m in members))
        book = fastexcel.read_excel(source.data)
        for sheet in book.sheet_names:
            if not (cells := _cells(book, sheet)).is_empty():
                return _table(cells, f"Read the sheet {quoted(sheet)}.")
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise ValueError(
            f"{source.name} is not a workbook that can be read: it is damaged, has a password, "
            "or is another kind of archive. Save the table as .xlsx or CSV."
        ) from None
    raise ValueError(f"{source.name} is empty.")


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text, with each number's digits in full."""
    text, numbers = (
        pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))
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
