"""When two pieces of text are the same word, and the words with a meaning of their own."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

SPACES = " \t\n\r\xa0\u202f\u3000"

MISSING = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
# These can be real categories, so they mean "missing" only among numbers, dates and yes/no.
PLACEHOLDERS = ("-", "--", "–", "—", ".", "none", "nat")

YES = ("yes", "y", "true", "t")
NO = ("no", "n", "false", "f")

# How many names a message lists before it counts the rest.
NAMED = 12
# A message cuts a longer cell or name short.
LONGEST_QUOTE = 60

_WHOLE = re.compile(r"-?[0-9]+\.0")


def key(text: str) -> str:
    """What is left without letter case, outer spaces, and the .0 that pandas gives to codes."""
    text = unicodedata.normalize("NFC", text.strip(SPACES)).lower().replace("ς", "σ")
    return text[:-2] if _WHOLE.fullmatch(text) else text


def usual_spellings(counts: Iterable[tuple[str, int]]) -> dict[str, str]:
    """For each key its commonest spelling, and of those the first in sorted order."""
    totals: Counter[str] = Counter()
    for text, count in counts:
        totals[text.strip(SPACES)] += count
    spellings: dict[str, str] = {}
    for text in sorted(totals, key=lambda text: (-totals[text], text)):
        spellings.setdefault(key(text), text)
    return spellings


def match_names(wanted: Collection[str], names: Sequence[str]) -> dict[str, str]:
    """The name that each wanted one stands for: itself, or the only one with the same key."""
    exact = set(names)
    by_key: dict[str, list[str]] = {}
    matches = {name: name for name in wanted if name in exact}
    for name in names:
        if name not in matches:
            by_key.setdefault(key(name), []).append(name)
    for name in wanted:
        if name not in matches and len(by_key.get(key(name), ())) == 1:
            matches[name] = by_key.pop(key(name))[0]
    return matches


def quoted(text: object) -> str:
    text = str(text)
    return repr(text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 3] + "...")


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(map(quoted, names[:NAMED])) + more
