"""Summarise training columns that come a block of rows at a time.

Levels, gaps, means and spreads add up over blocks. A median does not, so it is read from a sample.
Where it fills gaps in the training rows, a second pass makes it exact.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linsep.runtime.arrays import Floats
from linsep.tables.columns import as_text, kind_of
from linsep.tables.learn import check_level_count, levels_of, mean_and_spread
from linsep.tables.options import Kind
from linsep.tables.summaries import NumberSummary, Summary, as_numbers

# The sample holds about this many cells, within these numbers of rows.
SAMPLE_CELLS = 1 << 21
LEAST_SAMPLE, MOST_SAMPLE = 1000, 50_000
# The true median is first sought within this many standard errors of the sample's.
BRACKET = 6
# Each miss costs a pass, so the next bracket is this many times as wide.
WIDENING = 8

# Runs a function on each block's columns, and gives the results in order.
Visit = Callable[[Callable[[pl.DataFrame], Any]], Iterable[Any]]


@dataclass
class ColumnTally:
    """`sample` and `moments` hold a (2, k) array a block: values, and the rows each stands for.

    A block's moments are the two values mean ± spread, which have its mean and its spread.
    """

    name: str
    kind: Kind
    n_rows: int
    missing: int
    words: Counter[str] = field(default_factory=Counter)
    sample: list[Floats] = field(default_factory=list)
    moments: list[Floats] = field(default_factory=list)

    @property
    def n_levels(self) -> int:
        return len({word.lower() for word in self.words if word})

    def add(self, other: "ColumnTally") -> None:
        self.n_rows += other.n_rows
        self.missing += other.missing
        self.words.update(other.words)
        check_level_count(self.name, len(self.words))
        self.sample += other.sample
        self.moments += other.moments


class _Bracket(NamedTuple):
    """Where a column's median is sought."""

    name: str
    kind: Kind
    low: float
    high: float


class _Bracketed(NamedTuple):
    """A block's values, against a bracket."""

    n_below: int
    inside: Floats  # Of shape (2, k): the distinct values, and their counts.


def sample_quota(n_columns: int, n_blocks: int) -> int:
    """How many of each block's rows to sample."""
    return min(max(SAMPLE_CELLS // n_columns, LEAST_SAMPLE), MOST_SAMPLE) // n_blocks + 2


def sampled(n_rows: int, quota: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(quota, n_rows), replace=False))


def tally(X: pl.DataFrame, quota: int, scale: bool) -> list[ColumnTally]:
    return [_tally(column, quota, scale) for column in X]


def summaries(tallies: Sequence[ColumnTally], scale: bool, visit: Visit) -> list[Summary]:
    medians = {one.name: _quantile(one, 0.5) for one in tallies if one.sample}
    gappy = [one for one in tallies if one.sample and one.missing]
    reach = float(BRACKET)
    while gappy:
        medians |= (found := _exact_medians(gappy, reach, visit))
        gappy, reach = [one for one in gappy if one.name not in found], WIDENING * reach
    return [_summary(one, medians.get(one.name, 0.0), scale) for one in tallies]


def _tally(column: pl.Series, quota: int, scale: bool) -> ColumnTally:
    name, kind = column.name, kind_of(column)
    if kind == "category":
        counts = as_text(column).alias("word").fill_null("").value_counts()
        check_level_count(name, counts.height)
        words = Counter(dict(counts.rows()))
        return ColumnTally(name, kind, len(column), words[""], words)
    values = _present(column, kind)
    found = ColumnTally(name, kind, len(column), len(column) - values.size)
    if values.size:
        found.sample.append(_standing_for(values[sampled(values.size, quota)], values.size))
    if values.size and scale:
        mean, spread = mean_and_spread(values)
        found.moments.append(_standing_for(np.array([mean - spread, mean + spread]), values.size))
    return found


def _present(column: pl.Series, kind: Kind) -> Floats:
    values = as_numbers(column, kind)
    missing = np.isnan(values)
    return values[~missing] if missing.any() else values


def _standing_for(values: Floats, n_rows: int) -> Floats:
    return np.array([values, np.full(values.size, n_rows / values.size)])


def _summary(found: ColumnTally, median: float, scale: bool) -> Summary:
    if found.kind == "category":
        return levels_of(found.name, found.words.items())
    centre, spread = 0.0, 1.0
    if scale and found.kind != "yes/no":
        filled = [np.array([[median], [found.missing]])] * bool(found.missing)
        centre, spread = mean_and_spread(*np.hstack(found.moments + filled))
    return NumberSummary(found.name, found.kind, median, bool(found.missing), centre, spread or 1.0)


def _quantile(found: ColumnTally, share: float) -> float:
    if not 0 < share < 1:
        return math.copysign(math.inf, share - 0.5)
    values, counts = np.hstack(found.sample)
    return float(np.quantile(values, share, weights=counts, method="inverted_cdf"))


def _exact_medians(gappy: list[ColumnTally], reach: float, visit: Visit) -> dict[str, float]:
    """One pass, which counts the values in a bracket. It leaves out a median that lies outside."""
    brackets = [_bracket(found, reach) for found in gappy]
    blocks = list(visit(partial(_count_within, brackets)))
    medians = {}
    for found, parts in zip(gappy, zip(*blocks, strict=True), strict=True):
        values, counts = np.hstack([part.inside for part in parts])
        order, present = np.argsort(values), found.n_rows - found.missing
        middle = np.array([present - 1, present]) // 2 - sum(part.n_below for part in parts)
        if 0 <= middle[0] <= middle[1] < counts.sum():
            pair = values[order][np.cumsum(counts[order]).searchsorted(middle, side="right")]
            medians[found.name] = 2 * float(np.mean(pair / 2))  # Halved, so it cannot overflow.
    return medians


def _bracket(found: ColumnTally, reach: float) -> _Bracket:
    counts = np.hstack(found.sample)[1]
    # The standard error of the share of rows that lie below the sample's median.
    error = float(np.linalg.norm(counts) / counts.sum()) / 2
    low, high = _quantile(found, 0.5 - reach * error), _quantile(found, 0.5 + reach * error)
    return _Bracket(found.name, found.kind, low, high)


def _count_within(brackets: list[_Bracket], X: pl.DataFrame) -> list[_Bracketed]:
    counted = []
    for name, kind, low, high in brackets:
        values = _present(X.get_column(name), kind)
        inside = np.unique(values[(values >= low) & (values <= high)], return_counts=True)
        counted.append(_Bracketed(int(np.count_nonzero(values < low)), np.array(inside)))
    return counted
