"""What was typed after a flag, as the value that it stands for."""

import re
from typing import Any

from linsep.report.text import some
from linsep.tables.words import key

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# A class may itself hold = or a comma, as <=50K does, so the number is what ends an entry.
_ENTRY = re.compile(rf"(?P<name>.+?)=\s*(?P<number>{_NUMBER})\s*(?:,|$)")


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def find_class(text: str | None, classes: list[Any], flag: str) -> Any:
    """The class as typed, or else in any letter case or notation: +1 is 1."""
    if text is None:
        return None
    matches = [one for one in classes if str(one) == text] or [
        one for one in classes if key(str(one)) == key(text) or one == number_or_word(text)
    ]
    if not matches:
        raise ValueError(
            f"{flag} names {text!r}, but the classes are {some([repr(one) for one in classes])}."
        )
    return matches[0]


def by_class(text: str, classes: list[Any], flag: str) -> dict[Any, float] | str:
    """From `a=2,b=1`, or from `2,1` in the classes' order. A lone word is left to the estimator."""
    if text.isalpha():
        return text
    numbers = [number_or_word(part) for part in text.split(",")]
    if len(numbers) == len(classes) and all(isinstance(one, float) for one in numbers):
        return dict(zip(classes, map(float, numbers), strict=True))
    if _ENTRY.sub("", text) or not text:
        raise ValueError(
            f"{flag} must be CLASS=NUMBER entries joined by commas, or one number for each of "
            f"{some(classes)}, not {text!r}."
        )
    return {find_class(name, classes, flag): float(number) for name, number in _ENTRY.findall(text)}
