"""Summarise a training column that is held in memory."""

import numpy as np
import polars as pl

from linsep.tables.columns import as_text, kind_of
from linsep.tables.options import Kind
from linsep.tables.summaries import CategorySummary, NumberSummary, Summary, as_numbers
from linsep.tables.words import quoted, usual_spellings

# More than there are postcodes in the United States. Past this a column is free text or an id.
MOST_LEVELS = 100_000


def summarise(column: pl.Series, scale: bool) -> Summary:
    kind = kind_of(column)
    return _categories(column) if kind == "category" else _numbers(column, kind, scale)


def _categories(column: pl.Series) -> CategorySummary:
    text = as_text(column).alias("word")
    words = text.unique().fill_null("")
    if len(words) > MOST_LEVELS:
        raise ValueError(
            f"Column {quoted(column.name)} has {len(words):,} different values; the limit is "
            f"{MOST_LEVELS:,} categories. It looks like free text or an id: drop it (--drop)."
        )
    spellings = usual_spellings((word, 1) for word in words)
    if len(spellings) < len(words):  # Counting is slower, and matters only among rival spellings.
        spellings = usual_spellings(text.value_counts().fill_null("").rows())
    levels = [spellings[word] for word in sorted(spellings) if word]
    return CategorySummary(column.name, (*levels, *[None] * ("" in spellings)))


def _numbers(column: pl.Series, kind: Kind, scale: bool) -> NumberSummary:
    values = as_numbers(column, kind)
    missing = np.isnan(values)
    present = values[~missing]
    # Halved first, so that the sum of the middle two cannot overflow.
    median = 2 * float(np.median(present / 2, overwrite_input=True)) if present.size else 0.0
    centre, spread = 0.0, 1.0
    if scale and kind != "yes/no":
        centre, spread = _centre_and_spread(np.where(missing, median, values))
    return NumberSummary(column.name, kind, median, bool(missing.any()), centre, spread)


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    if values.min() == values.max():
        return float(values[0]), 1.0
    # A power of two changes no digit, and keeps the squares within range.
    unit = np.ldexp(1.0, np.frexp(np.abs(values).max())[1] - 1)
    scaled = values / unit
    return float(scaled.mean() * unit), float(scaled.std() * unit) or 1.0
