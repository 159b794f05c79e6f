"""What a user may say about a file, and what a model remembers of its training file."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "date", "yes/no", "category"]


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a matter to be inferred from the file."""

    separator: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = ()  # Words that mean "missing", besides the usual ones.
    categorical: tuple[str, ...] = ()
    decimal: str | None = None  # "." or ",": how to read 1.234 and 1,234.
    date_order: str | None = None  # "dmy" or "mdy": how to read 01/02/2024.
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order must be dmy or mdy, not {self.date_order!r}.")


@dataclass(frozen=True)
class Layout:
    """How a training file was read. A later file may be too short to show these for itself."""

    kinds: dict[str, Kind]
    na: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
