"""What the encoder knows of each column, and how that turns the column into numbers.

Nothing here looks at training data: `learn.py` makes the summaries.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from linsep.runtime.arrays import Floats, Ints
from linsep.tables.columns import ColumnReader, as_text
from linsep.tables.options import Kind
from linsep.tables.words import MISSING, key

SECONDS_A_DAY = 86_400
UNSEEN = -1


class Strip(NamedTuple):
    """One entry a row: where it goes among a summary's columns, and its value."""

    places: Ints | int
    values: np.ndarray


@dataclass(frozen=True)
class NumberSummary:
    """A number, a date or a yes/no, encoded as (value - centre) / spread.

    A missing value is the median. `flagged` adds a column that is 1 where it was missing.
    """

    name: str
    kind: Kind
    median: float
    flagged: bool
    centre: float = 0.0
    spread: float = 1.0

    @property
    def width(self) -> int:
        return 1 + self.flagged

    def feature_names(self, name: str) -> list[str]:
        return [name, f"{name} is missing"][: self.width]

    def encode(self, column: pl.Series) -> list[Strip]:
        values = as_numbers(column, self.kind)
        missing = np.isnan(values)
        if missing.any():
            values = np.where(missing, self.median, values)
        if (self.centre, self.spread) != (0, 1):
            values = (values - self.centre) / self.spread
        return [Strip(0, values), Strip(1, missing)][: self.width]


@dataclass(frozen=True)
class CategorySummary:
    """One column for each level. The level None is "missing", and comes last."""

    name: str
    levels: tuple[str | None, ...]
    kind: ClassVar[Kind] = "category"

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def places(self) -> dict[str, int]:
        """The column of each key. A word such as NA is "missing" unless it is a level."""
        missing = self.width - 1 if self.levels[-1] is None else UNSEEN
        own = {key(level): place for place, level in enumerate(self.levels) if level is not None}
        return dict.fromkeys(MISSING, missing) | own

    def feature_names(self, name: str) -> list[str]:
        return [f"{name} is missing" if v is None else f"{name}={v}" for v in self.levels]

    def encode(self, column: pl.Series) -> list[Strip]:
        """Most cells are spelled as their level is, so only the others need a key."""
        text = as_text(column)
        spelled = pl.Enum([level for level in self.levels if level is not None])
        exact = text.cast(spelled, strict=False).to_physical().cast(pl.Int32)
        found = exact.fill_null(UNSEEN).to_numpy(writable=True)
        if exact.has_nulls():
            others, places = text.filter(exact.is_null()).fill_null(""), self.places
            place_of = {word: places.get(key(word), UNSEEN) for word in others.unique()}
            found[found == UNSEEN] = others.replace_strict(place_of).to_numpy()
        return [Strip(np.maximum(found, 0), found != UNSEEN)]


Summary = NumberSummary | CategorySummary


def as_numbers(column: pl.Series, kind: Kind) -> Floats:
    """NaN where missing. Dates are days since 1970 in UTC, and times are days, to the second."""
    column = ColumnReader().read(column, kind)
    if column.dtype in (pl.Date, pl.Datetime):
        seconds = column.dt.epoch("s")
    elif column.dtype in (pl.Duration, pl.Time):
        seconds = column.cast(pl.Duration).dt.total_seconds()
    else:
        return column.cast(pl.Float64).to_numpy()
    return seconds.cast(pl.Float64).to_numpy() / SECONDS_A_DAY
