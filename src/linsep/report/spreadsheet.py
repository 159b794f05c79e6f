"""CSV whose text stays text, whether a spreadsheet opens it or a terminal prints it."""

from itertools import chain
from typing import BinaryIO

import polars as pl

from linsep.report.text import printable

# A spreadsheet runs a cell that starts so, unless it is only a sign or a number.
_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
_HARMLESS = r"^\s*[-+]([\d.,]+([eE][-+]?\d+)?%?)?\s*$"
# Tabs and line breaks belong in a cell; no other control code does.
_CONTROLS = [chr(code) for code in [*range(0x20), *range(0x7F, 0xA0)] if chr(code) not in "\t\n\r"]

ROWS_AT_ONCE = 50_000


def write_csv(table: pl.DataFrame, file: BinaryIO, with_header: bool = True) -> None:
    """Python does the writing, so a full disk or a closed pipe raises its usual `OSError`."""
    header = pl.DataFrame([[name] for name in table.columns], orient="col")
    for part in chain([header] if with_header else [], table.iter_slices(ROWS_AT_ONCE)):
        safe = pl.DataFrame(
            [_inert(cells) if cells.dtype == pl.String else cells for cells in part]
        )
        file.write(safe.write_csv(include_header=False).encode())


def _inert(cells: pl.Series) -> pl.Series:
    """A leading apostrophe is a spreadsheet's own mark for text."""
    cells = cells.str.replace_many(_CONTROLS, [printable(code) for code in _CONTROLS])
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return cells.zip_with(~is_formula.fill_null(False), "'" + cells)
