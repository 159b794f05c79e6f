"""The cells of a CSV or TSV file, and the line that each row came from."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice

import clevercsv
import numpy as np
import polars as pl

from linsep.tables.grid import MARGIN_ROWS, Grid, filled, first_table_row
from linsep.tables.options import ReadOptions
from linsep.tables.source import Source, as_utf8

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# The separator is judged on the top of the file.
SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 80
# Lines that need care are parsed in Python, about this many cells at a time.
BATCH_CELLS = 1 << 18
# Each column costs time of its own. Whole-genome expression tables have about 60,000.
MOST_COLUMNS = 100_000
# From this width on, separators are counted before polars pads any short lines.
WIDE = 100

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_WORD = re.compile(r'[^,;\t|"\n]+')
_SHORT_NUMBER = re.compile(r"[-+.0-9 ]{1,24}")
_END = "\uffff"  # Follows the last line. An open quote swallows it.


def read_delimited(source: Source, options: ReadOptions) -> Grid:
    data, encoding = as_utf8(source, options.encoding)
    separator = _stated(options.separator) if options.separator else _detect(data)
    head = _head(source.name, data, separator)
    start = first_table_row([row for _, row in head])
    first_line, first_row = head[start]
    notes = [f"Cells are separated by {SEPARATORS.get(separator, repr(separator))}."]
    if encoding != "utf_8":
        notes.append(f"The encoding is {encoding.replace('_', '-')}.")
    grid = Grid(pl.DataFrame(), np.arange(0), separator=separator, notes=notes)
    if any(filled(row) for _, row in head[:start]):
        notes.append(f"Left out {grid.span(1, first_line - 1)}, above the table.")
    if len(first_row) > MOST_COLUMNS:
        raise ValueError(
            f"{source.name} has {len(first_row):,} columns; the limit is {MOST_COLUMNS:,}. "
            "Save wider data in the LIBSVM format."
        )
    body = data.split(b"\n", first_line - 1)[-1] if first_line > 1 else data
    cells = _regular_cells(body, separator, len(first_row))
    if cells is not None:
        return Grid(cells, first_line + np.arange(cells.height), "line", separator, None, notes)
    rows = _rows(source.name, body, separator, first_line)
    cells, lines, lengths = _irregular_cells(source.name, rows, len(first_row), len(body))
    return Grid(cells, lines, "line", separator, lengths, notes)


def _stated(separator: str) -> str:
    separator = _SEPARATOR_NAMES.get(separator.lower(), separator)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise ValueError(f"--separator must be one character, tab or space, not {separator!r}.")
    return separator


def _detect(data: bytes) -> str:
    lines = data[:SAMPLE_BYTES].decode(errors="ignore").split("\n")
    whole_lines = lines[:-1] if len(data) > SAMPLE_BYTES and len(lines) > 1 else lines
    # Only the shape of the cells matters, and on long words CleverCSV's patterns can take hours.
    sample = _WORD.sub(_outline, "\n".join(whole_lines[:SAMPLE_LINES]))
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _outline(word: re.Match[str]) -> str:
    return word[0] if _SHORT_NUMBER.fullmatch(word[0]) else "a"


def _head(name: str, data: bytes, separator: str) -> list[tuple[int, list[str]]]:
    head, n_cells = [], 0
    for line, row in islice(_rows(name, data, separator, 1), MARGIN_ROWS):
        head.append((line, row))
        if (n_cells := n_cells + len(row)) > BATCH_CELLS:
            break
    if not any(filled(row) for _, row in head):
        raise ValueError(f"{name} is empty.")
    return head


def _regular_cells(data: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """None unless each line is one full row: polars is quick, but gives no line numbers."""
    mark, has_quotes = separator.encode(), b'"' in data
    if separator == " " or (has_quotes and (mark + b' "' in data or b'" ' + mark in data)):
        return None
    if data.endswith(b"\n\n"):
        data = data.rstrip(b"\n")
    if width > WIDE and data.count(mark) < data.count(b"\n") * (width - 1):
        return None  # Padding many short lines to a great width could fill memory.
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    try:
        cells = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if has_quotes and cells.height != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    if cells.to_series(-1).has_nulls():  # An empty cell, or the padding of a short line.
        marks = pl.all().str.count_matches(separator, literal=True).sum()
        quoted_marks = sum(cells.select(marks).row(0)) if has_quotes else 0
        if data.count(mark) - quoted_marks != cells.height * (width - 1):
            return None
    return cells


def _irregular_cells(
    name: str, rows: Iterator[tuple[int, list[str]]], width: int, size: int
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The cells, and each row's line and length. `size` is that of the text, in bytes."""
    lines: list[int] = []
    lengths: list[int] = []
    batches = []
    rows = ((line, row) for line, row in rows if row)
    while batch := list(islice(rows, BATCH_CELLS // width + 1)):
        for line, row in batch:
            lines.append(line)
            lengths.append(len(row))
            if len(row) > width and filled(row[width:]):
                raise ValueError(wrong_length(name, line, len(row), width))
            row[width:] = [""] * (width - len(row))
        if len(lines) * width > 2 * size + BATCH_CELLS:  # Mostly padding, which could fill memory.
            short = int(np.argmin(lengths))
            raise ValueError(wrong_length(name, lines[short], lengths[short], width))
        batches.append(pl.Series(list(chain.from_iterable(row for _, row in batch))))
    flat = pl.concat(batches, rechunk=True).replace("", None)
    cells = pl.DataFrame({str(place): flat.gather_every(width, place) for place in range(width)})
    return cells, np.array(lines), np.array(lengths)


def wrong_length(name: str, line: int, length: int, width: int) -> str:
    return (
        f"{name}, line {line}: {length} cell{'s' * (length != 1)}, but the table has {width} "
        f"column{'s' * (width != 1)}. Give each line one cell for each column, with quotes round "
        "a cell that holds the separator, or name the right separator with --separator."
    )


def _rows(name: str, data: bytes, separator: str, line: int) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line that it starts on."""
    text = chain(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), [_END])
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    first = line
    try:
        for row in reader:
            if row and row[-1].endswith(_END):
                if row != [_END]:
                    raise ValueError(f"{name}, line {line}: a quote opens and is never closed.")
                return
            yield line, row
            line = first + reader.line_num
    except csv.Error:
        raise ValueError(
            f"{name}, line {line}: a cell of over {csv.field_size_limit():,} characters. "
            "Close its quote, or name the right separator with --separator."
        ) from None
