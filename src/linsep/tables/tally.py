"""Summarise training columns that come a block of rows at a time.

Levels, gaps, means and spreads add up over blocks. A median does not, so it is read from a sample.
Where it fills gaps in the training rows, a second pass makes it exact.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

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

# Runs a function on each block's columns, and gives the results in order.
Visit = Callable[[Callable[[pl.DataFrame], Any]], Iterable[Any]]


@dataclass
class ColumnTally:
    """Values come with the number of rows that each stands for, as a second line."""

    name: str
    kind: Kind
    n_rows: int
    missing: int
    words: Counter[str] = field(default_factory=Counter)
    sample: list[Floats] = field(default_factory=list)
    moments: list[Floats] = field(default_factory=list)  # Two with a block's mean and spread.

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
        gappy, reach = [one for one in gappy if one.name not in found], 8 * reach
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

    def bracket(found: ColumnTally) -> tuple[str, Kind, float, float]:
        counts = np.hstack(found.sample)[1]
        error = float(np.linalg.norm(counts) / counts.sum()) / 2
        ends = _quantile(found, 0.5 - reach * error), _quantile(found, 0.5 + reach * error)
        return found.name, found.kind, *ends

    blocks = list(visit(partial(_count_within, list(map(bracket, gappy)))))
    medians = {}
    for found, parts in zip(gappy, zip(*blocks, strict=True), strict=True):
        values, counts = np.hstack([inside for _, inside in parts])
        order, present = np.argsort(values), found.n_rows - found.missing
        middle = np.array([present - 1, present]) // 2 - sum(below for below, _ in parts)
        if 0 <= middle[0] <= middle[1] < counts.sum():
            pair = values[order][np.cumsum(counts[order]).searchsorted(middle, side="right")]
            medians[found.name] = 2 * float(np.mean(pair / 2))  # Halved, so it cannot overflow.
    return medians


def _count_within(
    brackets: list[tuple[str, Kind, float, float]], X: pl.DataFrame
) -> list[tuple[int, Floats]]:
    """For each column, how many values are below its bracket, and those in it with their counts."""

    def count(name: str, kind: Kind, low: float, high: float) -> tuple[int, Floats]:
        values = _present(X.get_column(name), kind)
        inside = np.unique(values[(values >= low) & (values <= high)], return_counts=True)
        return int(np.count_nonzero(values < low)), np.array(inside)

    return [count(*bracket) for bracket in brackets]
