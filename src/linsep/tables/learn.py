"""Summarise a training column that is held in memory."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from linsep.runtime.arrays import Floats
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
    check_level_count(column.name, len(words))
    summary = levels_of(column.name, ((word, 1) for word in words))
    if summary.width < len(words):  # Counting is slower, and matters only among rival spellings.
        return levels_of(column.name, text.value_counts().fill_null("").rows())
    return summary


def check_level_count(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise ValueError(
            f"Column {quoted(name)} has {count:,} different values; the limit is "
            f"{MOST_LEVELS:,} categories. It looks like free text or an id: drop it (--drop)."
        )


def levels_of(name: str, counts: Iterable[tuple[str, int]]) -> CategorySummary:
    """From how often each word occurs. The empty word stands for a missing value."""
    spellings = usual_spellings(counts)
    levels = [spellings[word] for word in sorted(spellings) if word]
    return CategorySummary(name, (*levels, *[None] * ("" in spellings)))


def _numbers(column: pl.Series, kind: Kind, scale: bool) -> NumberSummary:
    values = as_numbers(column, kind)
    missing = np.isnan(values)
    present = values[~missing]
    # Halved first, so that the sum of the middle two cannot overflow.
    median = 2 * float(np.median(present / 2, overwrite_input=True)) if present.size else 0.0
    centre, spread = 0.0, 1.0
    if scale and kind != "yes/no":
        centre, spread = mean_and_spread(np.where(missing, median, values))
    return NumberSummary(column.name, kind, median, bool(missing.any()), centre, spread or 1.0)


def mean_and_spread(values: Floats, counts: Floats | None = None) -> tuple[float, float]:
    low, high = values.min(), values.max()
    if low == high:
        return float(low), 0.0
    # A power of two changes no digit, and keeps the squares within range.
    unit = np.ldexp(1.0, np.frexp(max(-low, high))[1] - 1)
    scaled = values / unit
    mean = np.average(scaled, weights=counts)
    variance = np.average(np.square(scaled - mean), weights=counts)
    return float(mean * unit), math.sqrt(variance) * unit
