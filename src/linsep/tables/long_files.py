"""A Parquet or CSV file that is read a run of rows at a time."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from linsep.tables.grid import MARGIN_ROWS, Grid, NoRows
from linsep.tables.libsvm import is_libsvm
from linsep.tables.options import ReadOptions
from linsep.tables.sheets import data_columns, is_parquet, naming_damage, read_sheet, refuse_unused
from linsep.tables.source import GZIP_START, Source, as_utf8, read_source
from linsep.tables.workbook import WORKBOOK_STARTS

# A text file's header and dialect are read from this much of it, and it is cut about this often.
HEAD_BYTES = 1 << 18
# While it is read, a byte of text takes about this many, and a byte of a packed file that many.
TEXT_GROWTH, PACKED_GROWTH = 3, 12
# The starts of files that cannot be entered midway. Little-endian UTF-32 starts as UTF-16 does.
_WIDE_STARTS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_SEALED = (GZIP_START, *_WIDE_STARTS, *WORKBOOK_STARTS)
# What empty rows are made of.
_BLANK = b' \t\r\n,;|"'

Run = Callable[[], Grid]


class LongFile(NamedTuple):
    """`runs(n)` cuts the file into runs of about n rows at most, each read when it is called."""

    name: str
    columns: pl.Schema
    is_typed: bool  # Whether the columns' types are the file's own, or all text.
    runs: Callable[[int], list[Run]]


def open_long_file(
    name: str, options: ReadOptions, expected: Collection[str], run_bytes: int
) -> LongFile | None:
    """None for a file with no rows. A run takes about `run_bytes` of memory at most."""
    path = Path(name).expanduser().absolute()  # A worker has a working directory of its own.
    with path.open("rb") as file:
        head, size = Source(name, file.read(HEAD_BYTES)), path.stat().st_size
    if is_parquet(head):
        refuse_unused(head, options, "separator", "encoding", "header")
        return _parquet(name, path)
    if path.suffix.lower() == ".parquet":
        raise ValueError(f"{name} is a damaged Parquet file (it does not start as one).")
    if is_libsvm(head):
        raise ValueError(f"{name} is a LIBSVM file, which is only read alone and whole.")
    is_sealed = head.data.startswith(_SEALED) or b"\n" not in head.data or b"\0" in head.data
    if is_sealed and size > max(run_bytes // PACKED_GROWTH, HEAD_BYTES):
        raise ValueError(
            f"{name} can only be read whole, and is too large for that within --memory. Raise "
            "--memory, or save it as Parquet or as plain UTF-8 CSV."
        )
    try:
        if is_sealed or size <= HEAD_BYTES:
            whole = partial(_read_whole, name, path, options, expected)
            return LongFile(name, whole().cells.schema, False, lambda _: [whole])
        return _text(head, path, options, expected, run_bytes // TEXT_GROWTH)
    except NoRows:
        return None


def _read_whole(name: str, path: Path, options: ReadOptions, expected: Collection[str]) -> Grid:
    return read_sheet(replace(read_source(path), name=name), options, expected)


def _parquet(name: str, path: Path) -> LongFile | None:
    with naming_damage(name):
        scan = _scan(path)
        columns, n_rows = scan.collect_schema(), scan.select(pl.len()).collect().item()

    def runs(most_rows: int) -> list[Run]:
        count = -(-n_rows // most_rows)
        edges = [n_rows * i // count for i in range(count + 1)]
        return [partial(_read_parquet, name, path, *ends) for ends in pairwise(edges)]

    return LongFile(name, columns, True, runs) if n_rows else None


def _scan(path: Path) -> pl.LazyFrame:
    scan = pl.scan_parquet(path, glob=False)
    return scan.select(pl.nth(data_columns(scan.collect_schema().names())))


def _read_parquet(name: str, path: Path, start: int, stop: int) -> Grid:
    with naming_damage(name):
        # The streaming engine would load whole row groups, however few of their rows are wanted.
        cells = _scan(path).slice(start, stop - start).collect(engine="in-memory")
    return Grid(cells, start + 1 + np.arange(cells.height), "row")


class _Mark(NamedTuple):
    """Where a row starts."""

    offset: int
    line: int
    last_filled: int = 0  # The last line before it that is not empty.

    def after(self, text: bytes) -> "_Mark":
        line, filled = self.line + text.count(b"\n"), len(text.rstrip(_BLANK))
        last_filled = line - text.count(b"\n", filled) if filled else self.last_filled
        return _Mark(self.offset + len(text), line, last_filled)


@dataclass(frozen=True)
class _Text:
    """Each run is read as a file of its own, under a plain header with the columns' names."""

    name: str
    path: Path
    options: ReadOptions
    header: bytes
    notes: list[str]
    end: _Mark

    def read(self, start: _Mark, stop: _Mark) -> Grid:
        with self.path.open("rb") as file:
            file.seek(start.offset)
            body = Source(self.name, file.read(stop.offset - start.offset))
        with self._renumbering(start.line - 1):
            body = replace(body, data=self.header + as_utf8(body, self.options.encoding)[0])
        with self._renumbering(shift := start.line - 1 - self.header.count(b"\n")):
            grid = read_sheet(body, replace(self.options, encoding=None), (), stop != self.end)
        return replace(grid, lines=grid.lines + shift, notes=self.notes)

    @contextmanager
    def _renumbering(self, shift: int) -> Iterator[None]:
        """Make an error name the line of the file, and not that of the run."""
        try:
            yield
        except ValueError as error:
            place = rf"(?<=^{re.escape(self.name)}, line )\d+"
            error.args = (re.sub(place, lambda line: str(int(line[0]) + shift), str(error)),)
            raise


def _text(
    head: Source, path: Path, options: ReadOptions, expected: Collection[str], most_bytes: int
) -> LongFile:
    whole_rows = head.data[: _last_row_end(head.data)]
    top = read_sheet(replace(head, data=whole_rows), options, expected)
    header, first_line = io.StringIO(), int(top.lines[0])
    writer = csv.writer(header, delimiter=top.separator or ",", lineterminator="\n")
    writer.writerow(top.cells.columns)
    own = replace(options, separator=top.separator, header=True)
    start = len(whole_rows) - len(whole_rows.split(b"\n", first_line - 1)[-1])
    with path.open("rb") as file:
        first, *cuts, end = _marks(file, _Mark(start, first_line))
    # Only the last run is searched for a footer, so it must hold all that could be one.
    marks = [first, *(cut for cut in cuts if cut.line + MARGIN_ROWS < end.last_filled), end]
    text = _Text(head.name, path, own, header.getvalue().encode(), top.notes, end)

    def runs(most_rows: int) -> list[Run]:
        ends = marks[:1]
        for last, mark in pairwise(marks[1:]):
            if mark.offset - ends[-1].offset > most_bytes or mark.line - ends[-1].line > most_rows:
                ends.append(last)
        return [partial(text.read, *run) for run in pairwise([*ends, end])]

    return LongFile(head.name, top.cells.schema, False, runs)


def _marks(file: BinaryIO, mark: _Mark) -> Iterator[_Mark]:
    """From the first row to the end of the file, without parsing it."""
    file.seek(mark.offset)
    rest = b""
    while chunk := file.read(HEAD_BYTES):
        rest += chunk
        if end := _last_row_end(rest):
            yield mark
            mark, rest = mark.after(rest[:end]), rest[end:]
    if rest:
        yield mark
    yield mark.after(rest)


def _last_row_end(data: bytes) -> int:
    """After the last line break outside quotes. With none, a quote is a stray, as in 5" nail."""
    last = end = data.rfind(b"\n")
    quotes = data.count(b'"', 0, max(end, 0))
    while quotes % 2 and end >= 0:
        end, later = data.rfind(b"\n", 0, end), end
        quotes -= data.count(b'"', max(end, 0), later)
    return (end if end >= 0 else last) + 1
