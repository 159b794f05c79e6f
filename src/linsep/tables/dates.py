"""Dates as people write them: 2024-01-31, 31/01/2024, 1/31/24, 31 Jan 2024, and their times."""

import polars as pl

from linsep.tables.cells import Cells

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_TIME = (
    r"(?:[t, ]+(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:[.,]\d+)?)?"
    r" ?(?<half>am|pm)? ?(?:z|utc|(?<zone>[+-]\d\d)(?::?(?<zone_minute>\d\d))?)?)?"
)
_YEAR, _DAY = r"(?<year>\d{4}|\d\d)", r"(?<day>\d\d?)(?:st|nd|rd|th)?"
_CLEAR_FORMS = [
    r"(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    r"(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d{4})",
    r"(?<day>\d\d)\.(?<month>\d\d)\.(?<year>\d\d)",  # Not 1.2.10, which is a version.
    rf"{_DAY}[-/. ]+(?<month>{_MONTH})[-/., ]+{_YEAR}",
    rf"(?<month>{_MONTH})[-. ]+{_DAY}[-, ]+{_YEAR}",
]
_ORDERED_FORMS = {
    "dmy": rf"(?<day>\d\d?)[-/](?<month>\d\d?)[-/]{_YEAR}",
    "mdy": rf"(?<month>\d\d?)[-/](?<day>\d\d?)[-/]{_YEAR}",
}
_ANY_SHAPE = rf"^(\d{{1,4}}|{_MONTH})\w*[-/. ]+\w+[-/., ]+\d"

# Two-digit years from this one up are 19xx and the others 20xx, as in POSIX.
CENTURY_PIVOT = 69


class Dates:
    """Each word read with the day first, and with the month first; null where it cannot be."""

    def __init__(self, words: pl.Series) -> None:
        words = words.str.to_lowercase()
        clear = pl.Series(dtype=pl.Datetime("us")).clear(len(words))
        self._readings = dict.fromkeys(_ORDERED_FORMS, clear)
        if words.str.contains(_ANY_SHAPE).any():
            for form in _CLEAR_FORMS:
                clear = _fill(clear, words, form)
            self._readings = {
                order: _fill(clear, words, form) for order, form in _ORDERED_FORMS.items()
            }
        self.readable = self._readings["dmy"].is_not_null() | self._readings["mdy"].is_not_null()

    def values(
        self, cells: Cells, stated: str | None, usual: str | None
    ) -> tuple[pl.Series, str | None]:
        """The moment of each word, and the order of day and month if there was one to choose."""
        day_first, month_first = self._readings.values()
        differ = day_first.ne_missing(month_first)
        if not differ.any():
            return _dates_if_whole(day_first), None
        failures = {order: values.null_count() for order, values in self._readings.items()}
        fittest = min(failures, key=failures.__getitem__)
        order = stated or (fittest if any(failures.values()) else usual)
        if order is None:
            cells.refuse(
                differ,
                "{} may have its day or its month first, and the column does not show which. "
                "Pass --date-order dmy or --date-order mdy.",
            )
        values = self._readings[order]
        if values.has_nulls():
            first = "day" if order == "dmy" else "month"
            cells.refuse(
                values.is_null(), f"{{}} is not a date with the {first} first. Correct it."
            )
        return _dates_if_whole(values), order


def _fill(moments: pl.Series, words: pl.Series, form: str) -> pl.Series:
    """Fill the gaps in `moments` from the words that have this form."""
    if not moments.has_nulls():
        return moments
    parts = words.str.extract_groups(f"^{form}{_TIME}$").struct.unnest()
    return moments.fill_null(parts.select(_moment()).to_series())


def _moment() -> pl.Expr:
    def whole(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    century = pl.when(whole("year") >= CENTURY_PIVOT).then(1900).otherwise(2000)
    year = whole("year") + century * (pl.col("year").str.len_chars() == 2)
    month = pl.col("month").str.head(3).replace(_MONTHS, [str(n) for n in range(1, 13)])
    hour = (whole("hour") % 12 + 12 * (pl.col("half") == "pm")).fill_null(whole("hour"))
    text = pl.format(
        "{}-{}-{} {}:{}:{}", year, month, "day", hour, whole("minute"), whole("second")
    )
    west = pl.col("zone").str.starts_with("-").fill_null(False)
    offset = 60 * whole("zone") + whole("zone_minute") * (1 - 2 * west.cast(pl.Int64))
    local = text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    return local - pl.duration(minutes=offset)


def _dates_if_whole(moments: pl.Series) -> pl.Series:
    return moments.dt.date() if (moments.dt.truncate("1d") == moments).all() else moments
