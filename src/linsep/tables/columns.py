"""Which kind a column is, and its cells as values of that kind."""

from dataclasses import dataclass, field

import polars as pl

from linsep.tables.cells import BadCell, Cells
from linsep.tables.dates import Dates
from linsep.tables.numbers import DecimalHints, Numbers
from linsep.tables.options import Kind
from linsep.tables.words import MISSING, NO, PLACEHOLDERS, YES, key, quoted

# Up to this many different words in the smaller half of a column of numbers or dates are slips.
FEW_STRAYS = 3
# So are any words, where there are this many different numbers or dates to each.
STRAY_RATIO = 9
# A scale such as 0, 1, 2, 3+ has no more steps than this.
MOST_GRADES = 10
# A column with no number in this many rows is not worth trying the short cut on.
GLANCE_ROWS = 100

_TRUTHS = dict.fromkeys([*YES, "1"], True) | dict.fromkeys([*NO, "0"], False)
# Room for each in several letter cases. A column with more words is not tested for yes/no.
_MOST_TRUTH_SPELLINGS = 4 * len(_TRUTHS)
_OR_CATEGORICAL = ", or read the column with --categorical"


def kind_of(column: pl.Series) -> Kind:
    """The kind that a column's type says."""
    if column.name.startswith("^") and column.name.endswith("$"):
        raise ValueError(f"polars takes the name {quoted(column.name)} for a pattern. Rename it.")
    dtype = column.dtype
    if dtype == pl.Boolean:
        return "yes/no"
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return "category"
    raise ValueError(
        f"Column {quoted(column.name)} holds {dtype}, not numbers, dates or text. Drop it."
    )


def as_text(column: pl.Series) -> pl.Series:
    kind_of(column)  # Refuses a type that has no text, such as a list.
    if column.dtype in (pl.Duration, pl.Time):
        return column.dt.to_string()
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


@dataclass
class ColumnReader:
    """Reads the columns of one file, and keeps the notation that they turn out to have."""

    na: tuple[str, ...] = ()
    decimal: DecimalHints = field(default_factory=DecimalHints)
    stated_order: str | None = None
    usual_order: str | None = None
    found_decimals: set[str] = field(default_factory=set)
    found_orders: dict[str, str] = field(default_factory=dict)  # By column.

    def read(self, column: pl.Series, kind: Kind | None = None) -> pl.Series:
        """A column whose type says `kind`, or the kind that its cells show."""
        own = kind_of(column)
        if own != "category" and kind in (None, own):
            return self._checked(column) if own == "number" else column
        if own == "category" and column.dtype != pl.String:
            kind = kind or own
        text = as_text(column)
        if kind in (None, "number") and (numbers := self._plain_numbers(text)) is not None:
            return numbers
        cells = Cells(text, self.na)
        categories = cells.as_categories()
        if kind == "category":
            return categories
        cells.leave_out(PLACEHOLDERS)
        values = self._infer(cells) if kind is None else self._insist(cells, kind)
        return categories if values is None else cells.spread(values)

    def _plain_numbers(self, text: pl.Series) -> pl.Series | None:
        """The short cut for a column with nothing to interpret."""
        numbers = self.decimal.cast(text.head(GLANCE_ROWS))
        if numbers.null_count() == len(numbers):
            return None
        numbers = self.decimal.cast(text) if len(text) > GLANCE_ROWS else numbers
        if numbers.null_count() > text.null_count():
            words = text.filter(numbers.is_null()).drop_nulls().unique()
            if not all(key(word) in (*MISSING, *PLACEHOLDERS) for word in words):
                return None
        if not numbers.is_finite().all():
            numbers = numbers.fill_nan(None)
            if numbers.is_infinite().any() or not numbers.count():
                return None
        return self._without_markers(numbers)

    def _checked(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_float() and not column.is_finite().all():
            if (infinite := column.is_infinite()).any():
                problem = f"column {quoted(column.name)}: infinity. Correct it or empty the cell."
                raise BadCell(infinite.arg_true()[0], problem)
            column = column.fill_nan(None)
        return self._without_markers(column) if column.dtype.is_numeric() else column

    def _without_markers(self, numbers: pl.Series) -> pl.Series:
        """Null for each number that --na names, such as -999, however it is written."""
        if not self.na:
            return numbers
        markers = pl.Series(self.na).cast(pl.Float64, strict=False).implode()
        return numbers.set(numbers.cast(pl.Float64).is_in(markers).fill_null(False), None)

    def _infer(self, cells: Cells) -> pl.Series | None:
        if cells.words.is_empty():
            return None
        if _is_yes_or_no(cells.words):
            return _truths(cells)
        if _are_slips(cells, (numbers := Numbers(cells.words)).readable):
            return self._numbers(cells, numbers, _OR_CATEGORICAL)
        if _are_slips(cells, (dates := Dates(cells.words)).readable):
            return self._dates(cells, dates, _OR_CATEGORICAL)
        return None

    def _insist(self, cells: Cells, kind: Kind) -> pl.Series:
        if kind == "date":
            return self._dates(cells, Dates(cells.words))
        if kind == "yes/no":
            return _truths(cells)
        numbers = Numbers(cells.words)
        if not numbers.readable.any() and not _truth_of_each(cells).has_nulls():
            return _truths(cells).cast(pl.Float64)
        return self._numbers(cells, numbers)

    def _numbers(self, cells: Cells, numbers: Numbers, other_fix: str = "") -> pl.Series:
        _refuse_strays(cells, numbers.readable, "a number", other_fix)
        values, mark = numbers.values(cells, self.decimal)
        if mark:
            self.found_decimals.add(mark)
        return self._without_markers(values)

    def _dates(self, cells: Cells, dates: Dates, other_fix: str = "") -> pl.Series:
        _refuse_strays(cells, dates.readable, "a date", other_fix)
        values, order = dates.values(cells, self.stated_order, self.usual_order)
        if order:
            self.found_orders[cells.column.name] = order
        return values


def _are_slips(cells: Cells, readable: pl.Series) -> bool:
    """Whether the words that are not `readable` are too few to make this a column of text."""
    good = int(readable.sum())
    strays = len(readable) - good
    if not good or good >= STRAY_RATIO * strays:
        return bool(good)
    if strays > FEW_STRAYS:
        return False
    stray_rows = len(cells.rows_with(~readable))
    are_grades = (
        good <= MOST_GRADES
        and stray_rows > strays
        and cells.words.filter(~readable).str.contains("[0-9]").all()
    )
    return not are_grades and stray_rows <= len(cells.rows_with(readable))


def _refuse_strays(cells: Cells, readable: pl.Series, wanted: str, other_fix: str = "") -> None:
    if not readable.all():
        fix = f"Correct it, or pass --na {{}} if it means missing{other_fix}."
        cells.refuse(~readable, f"{{}} is not {wanted}. {fix}")


def _is_yes_or_no(spellings: pl.Series) -> bool:
    """A lone letter, such as F, may stand for anything, and digits alone are numbers."""
    if len(spellings) > _MOST_TRUTH_SPELLINGS:
        return False
    words = set(map(key, spellings))
    if not words <= _TRUTHS.keys() or words <= {"0", "1"}:
        return False
    return len({_TRUTHS[word] for word in words}) == 2 or max(map(len, words)) > 1


def _truth_of_each(cells: Cells) -> pl.Series:
    return pl.Series([_TRUTHS.get(key(word)) for word in cells.words], dtype=pl.Boolean)


def _truths(cells: Cells) -> pl.Series:
    truths = _truth_of_each(cells)
    _refuse_strays(cells, truths.is_not_null(), "yes or no")
    return truths
