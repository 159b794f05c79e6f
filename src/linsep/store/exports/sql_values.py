"""SQL for a table's raw cells, in the dialect that SQLite and DuckDB share."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from linsep.tables.options import Kind
from linsep.tables.summaries import SECONDS_A_DAY
from linsep.tables.words import MISSING, NO, PLACEHOLDERS, SPACES, YES, key, quoted

TABLE = "data"
# SQLite's parser runs out of stack at about 30 nested calls.
MOST_NESTED = 10
# No character from here on has a letter case.
CASED_CODES = 0x20000


def literal(value: Any) -> str:
    """A float gets an exponent, without which DuckDB would take it for a DECIMAL."""
    if isinstance(value, str):
        return _enclosed(value, "'")
    if isinstance(value, float):
        digits = repr(float(value))
        return digits if "e" in digits else f"{digits}e0"
    return str(value).upper()


def column(name: str) -> str:
    """With its table, for SQLite takes an unknown quoted name on its own for a string."""
    return TABLE + "." + _enclosed(name, '"')


def _enclosed(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {quoted(text)}.")
    return quote + text.replace(quote, 2 * quote) + quote


def category(cell: str, words: Iterable[str]) -> str:
    """The cell as `key` has it, as far as that matters for matching `words`. NULL is ''."""
    letters = set("".join(words))
    # SQLite's LOWER knows only A to Z.
    swaps = [(capital, small) for capital, small in _capitals() if letters.issuperset(small)]
    text = f"COALESCE(TRIM(CAST({cell} AS TEXT), {literal(SPACES)}), '')"
    if len(swaps) <= MOST_NESTED:
        return f"LOWER({_replaced(text, swaps)})"
    stages = [f"s0 AS (SELECT {text} AS word)"]
    for stage, start in enumerate(range(0, len(swaps), MOST_NESTED)):
        word = _replaced(f"s{stage}.word", swaps[start : start + MOST_NESTED])
        stages.append(f"s{stage + 1} AS (SELECT {word} AS word FROM s{stage})")
    last = f"s{len(stages) - 1}"
    return f"(WITH {', '.join(stages)} SELECT LOWER({last}.word) FROM {last})"


def _replaced(text: str, swaps: Sequence[tuple[str, str]]) -> str:
    for capital, small in swaps:
        text = f"REPLACE({text}, '{capital}', '{small}')"
    return text


@cache
def _capitals() -> list[tuple[str, str]]:
    letters = (chr(code) for code in range(128, CASED_CODES))
    changed = ((letter, key(letter)) for letter in letters if letter.lower() != letter)
    return [("ς", "σ"), *((capital, small) for capital, small in changed if not small.isascii())]


def amount(cell: str, kind: Kind, na: Sequence[str], na_numbers: Sequence[float]) -> str:
    """A number, a yes/no or a date as a double, and NULL where it is missing."""
    word = f"LOWER(TRIM(CAST({cell} AS TEXT)))"
    if kind == "yes/no":
        yes, no = _is_among(word, [*YES, "1", "1.0"]), _is_among(word, [*NO, "0", "0.0"])
        return f"CASE WHEN {yes} THEN 1e0 WHEN {no} THEN 0e0 END"
    value = _days(word) if kind == "date" else double(cell)
    for marker in na_numbers if kind == "number" else ():
        value = f"NULLIF({value}, {literal(marker)})"
    return f"CASE WHEN NOT {_is_among(word, [*MISSING, *PLACEHOLDERS, *na])} THEN {value} END"


def double(cell: str) -> str:
    return f"CAST({cell} AS DOUBLE PRECISION)"


def _is_among(word: str, words: Iterable[str]) -> str:
    """Not IN, since DuckDB plans a join for each list, which takes minutes on a wide table."""
    return f"INSTR({literal('|'.join(['', *words, '']))}, '|' || {word} || '|') > 0"


def _days(text: str) -> str:
    """Days since 1970 of 'YYYY-MM-DD[ HH:MM:SS]', since the engines share no date function.

    Years start in March, which puts the leap day last and makes five months 153 days long.
    1970-01-01 is then day 719,469.
    """

    def part(start: int, length: int = 2) -> str:
        return f"CAST(SUBSTR({text} || ' 00:00:00', {start}, {length}) AS BIGINT)"

    def floored(value: str, divisor: int) -> str:
        return f"({value} - {value} % {divisor}) / {divisor}"

    year = f"({part(1, 4)} - CASE WHEN {part(6)} < 3 THEN 1 ELSE 0 END)"
    leap_days = f"{floored(year, 4)} - {floored(year, 100)} + {floored(year, 400)}"
    month_days = floored(f"(153 * (({part(6)} + 9) % 12) + 2)", 5)
    days = f"365 * {year} + {leap_days} + {month_days} + {part(9)} - 719469"
    second = f"CASE WHEN SUBSTR({text}, 17, 1) = ':' THEN {part(18)} ELSE 0 END"
    seconds = f"({days}) * {SECONDS_A_DAY} + {part(12)} * 3600 + {part(15)} * 60 + {second}"
    return f"({seconds}) / {literal(float(SECONDS_A_DAY))}"
