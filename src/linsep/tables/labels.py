"""The label column: one spelling for each class, in the type that its cells have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from linsep.tables.cells import Cells
from linsep.tables.columns import as_text
from linsep.tables.words import key, listed, quoted, usual_spellings

# Each class is a problem to solve. A label with more values is an amount or an id.
MOST_CLASSES = 1000
# Doubles hold every whole number below this.
EXACT_WHOLE = 2**53
# Among numeric labels, words on one row, or on at most one row in this many, are slips.
RARE_STRAY = 50


def read_labels(
    column: pl.Series, na: Sequence[str], as_written: bool, classes: Any = None
) -> tuple[pl.Series, list[str]]:
    """The labels, null where there is none, and notes. `classes` are those of a fitted model."""
    known = [] if classes is None else np.asarray(classes).tolist()
    if column.dtype == pl.Boolean and all(isinstance(label, bool) for label in known):
        return column, []
    cells = Cells(as_text(column), na)
    check_class_count(f"The label {quoted(column.name)}", len(set(map(key, cells.words))))
    if known and isinstance(known[0], bool):
        truths = {"true": True, "1": True, "false": False, "0": False}
        values = pl.Series([truths.get(key(word)) for word in cells.words], dtype=pl.Boolean)
        if values.has_nulls():
            cells.refuse(values.is_null(), "{} is not one of the model's classes, True and False.")
        return cells.spread(values), []
    as_written = isinstance(known[0], str) if known else as_written
    if not as_written and (numbers := _whole_numbers(cells, insist=bool(known))) is not None:
        return cells.spread(numbers), []
    return _one_spelling(cells, known)


def check_class_count(subject: str, count: int) -> None:
    if count > MOST_CLASSES:
        raise ValueError(
            f"{subject} has {count:,} different values; the limit is {MOST_CLASSES:,} classes. "
            "It looks like an amount or an id: group it into classes, or choose another --label."
        )


def _whole_numbers(cells: Cells, insist: bool) -> pl.Series | None:
    """None if the labels are text. With `insist`, text is an error."""
    # A decimal comma is read too, so that 2,5 is refused as an amount, as 2.5 is.
    plain = cells.words.str.replace("^−", "-").str.replace(",([0-9]{1,2})$", ".$1")
    numbers = plain.cast(pl.Float64, strict=False)
    strays = numbers.is_null()
    if strays.all() and not insist:
        return None
    if strays.any():
        if not insist and len(cells.rows_with(strays)) > max(1, len(cells.column) / RARE_STRAY):
            return None
        cells.refuse(
            strays,
            "{} is not a number like the other labels. Correct it, pass --na {} if it means "
            "missing, or name the label in --categorical.",
        )
    if (fractional := numbers != numbers.round()).any():
        cells.refuse(
            fractional,
            "{} looks like an amount, not a class. Choose another --label, or name this one in "
            "--categorical to make each value a class.",
        )
    return numbers.cast(pl.Int64) if (numbers.abs() < EXACT_WHOLE).all() else None


def _one_spelling(cells: Cells, known: list[Any]) -> tuple[pl.Series, list[str]]:
    words = cells.as_categories()
    counts = words.drop_nulls().alias("word").value_counts().rows()
    spelling = usual_spellings(counts) | {key(str(label)): str(label) for label in known}
    # A model fitted in Python may tell apart classes that differ only in case.
    spelled = {word: word if word in known else spelling[key(word)] for word, _ in counts}
    notes = [
        f"Read the label {listed(sorted(w for w in spelled if w != usual == spelled[w]))} "
        f"as {quoted(usual)}."
        for usual in sorted({usual for word, usual in spelled.items() if word != usual})
    ]
    return words.replace(spelled) if notes else words, notes


def as_array(labels: pl.Series) -> np.ndarray:
    """Text shares one object a class: quick to make, and small however long the labels are."""
    if labels.dtype != pl.String:
        return labels.to_numpy(writable=True)
    classes = labels.unique()
    return classes.to_numpy()[labels.cast(pl.Enum(classes)).to_physical().to_numpy()]
