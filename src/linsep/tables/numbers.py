"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, (12), 12%."""

from dataclasses import dataclass

import polars as pl

from linsep.tables.cells import Cells

_UNIT = r"\s*[%\p{Sc}]\s*"
_GROUP_MARKS = r" \xa0\x{202f}\x{2009}'’"


@dataclass(frozen=True)
class DecimalHints:
    """How to read 1.234 and 1,234, from the strongest hint to the weakest.

    A column's own clear cells, such as 1,5, rank between `stated` and `usual`.
    """

    stated: str | None = None
    usual: str | None = None
    trust_point: bool = True  # Whether 1.234 is a decimal where nothing says so.

    def cast(self, text: pl.Series) -> pl.Series:
        """The cells that are plainly numbers, at a fraction of the cost of `Numbers`."""
        mark = self.stated or self.usual
        if mark == "," or not (mark or self.trust_point):
            text = text.str.replace(".", "?", literal=True)
        if mark == ",":
            text = text.str.replace(",", ".", literal=True)
        return text.cast(pl.Float64, strict=False)


class Numbers:
    """Each word read with a decimal point, and with a decimal comma; null where it cannot be."""

    def __init__(self, words: pl.Series) -> None:
        self._units = words.str.extract(r"([%\p{Sc}])")
        bare = words.str.replace(_UNIT, "").str.replace("^[−–]", "-")
        bare = bare.str.replace(r"^\((.*)\)$", "-$1")
        self._point, self._comma = _read(bare, ".", ","), _read(bare, ",", ".")
        self.readable = self._point.is_not_null() | self._comma.is_not_null()

    def evident_mark(self) -> str | None:
        """The decimal mark, if some words allow only that one and none allow only the other."""
        point = (self._point.is_not_null() & self._comma.is_null()).any()
        comma = (self._comma.is_not_null() & self._point.is_null()).any()
        return None if point == comma else "." if point else ","

    def values(self, cells: Cells, hints: DecimalHints) -> tuple[pl.Series, str | None]:
        """The value of each word, and the decimal mark if there was one to choose."""
        mark = hints.stated or self.evident_mark() or hints.usual
        doubtful = (self._point != self._comma).fill_null(False)
        if hints.trust_point:
            doubtful &= cells.words.str.contains(",", literal=True)
        if mark is None and doubtful.any():
            cells.refuse(
                doubtful,
                "{} may have a decimal mark or a thousands mark, and the file does not show which. "
                "Name the decimal mark with --decimal . or --decimal ,",
            )
        first, second = (self._comma, self._point) if mark == "," else (self._point, self._comma)
        values = first.fill_null(second)
        if not values.is_finite().all():
            cells.refuse(~values.is_finite(), "{} is not finite. Correct it or empty the cell.")
        return values / 100 if self._is_percent(cells, values) else values, mark

    def _is_percent(self, cells: Cells, values: pl.Series) -> bool:
        units = set(self._units.drop_nulls())
        # A bare 5 is 5 dollars among dollars, but among percentages it could be 5% or 500%.
        if "%" in units and (self._units.is_null() & (values != 0)).any():
            units.add("")
        if len(units) > 1:
            written = self._units.fill_null("")
            rarest = min(sorted(units), key=lambda unit: len(cells.rows_with(written == unit)))
            cells.refuse(written == rarest, "{} has another unit than the rest. Use one unit.")
        return units == {"%"}


def _read(words: pl.Series, decimal: str, thousands: str) -> pl.Series:
    group = f"[{thousands}{_GROUP_MARKS}]"
    # Groups of two before the last are the Indian form, 1,23,456.
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(({group}[0-9]{{3}})*|(,[0-9]{{2}})+){group}[0-9]{{3}}"
    digits = f"({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    fits = words.str.contains(f"^(?i)[+-]?(({digits})(e[+-]?[0-9]+)?|inf|infinity)$")
    plain = words.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~fits, None)
