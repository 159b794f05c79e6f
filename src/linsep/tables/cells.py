"""A column of text, held as its distinct values, so that each is parsed once."""

from collections.abc import Sequence
from typing import NoReturn

import polars as pl

from linsep.tables.words import MISSING, SPACES, key, quoted


class BadCell(ValueError):
    """Names a row by its position. A file's reader catches it, to name the line instead."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"Row {self.row} (counted from 0), {self.problem}"


class Cells:
    """`words` are the distinct values that are not missing, without their outer spaces."""

    def __init__(self, column: pl.Series, na: Sequence[str] = ()) -> None:
        self.column = column
        self._distinct = column.unique().drop_nulls()
        self._written = self._distinct
        self.words = self._distinct.str.strip_chars(SPACES)
        self.leave_out([*MISSING, *map(key, na)])

    def leave_out(self, missing: Sequence[str]) -> None:
        """Take these words for missing, in any letter case, and with or without a final .0."""
        present = ~self.words.str.to_lowercase().str.replace(r"^(-?\d+)\.0$", "$1").is_in(missing)
        self._written, self.words = self._written.filter(present), self.words.filter(present)

    def as_categories(self) -> pl.Series:
        """The column with each word as `words` has it, and null where it is missing."""
        if not self.words.equals(self._written):
            return self.spread(self.words)
        missing = self._distinct.filter(~self._distinct.is_in(self._written.implode()))
        return self.column.set(self._holds(missing), None) if len(missing) else self.column

    def spread(self, values: pl.Series) -> pl.Series:
        """The column, with each word replaced by its entry in `values`."""
        if values.is_empty():
            return pl.Series(self.column.name, dtype=values.dtype).clear(len(self.column))
        return self.column.replace_strict(
            self._written, values, default=None, return_dtype=values.dtype
        )

    def rows_with(self, chosen: pl.Series) -> pl.Series:
        """The rows that hold one of the words marked in `chosen`."""
        return self._holds(self._written.filter(chosen)).arg_true()

    def _holds(self, written: pl.Series) -> pl.Series:
        return self.column.is_in(written.implode()).fill_null(False)

    def refuse(self, chosen: pl.Series, problem: str) -> NoReturn:
        """Raise for the first cell with a chosen word. {} in `problem` stands for that word."""
        row = self.rows_with(chosen)[0]
        word = quoted(self.column[row].strip(SPACES))
        raise BadCell(row, f"column {quoted(self.column.name)}: {problem.replace('{}', word)}")
