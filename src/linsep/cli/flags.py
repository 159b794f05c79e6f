"""The arguments and flags that several commands share."""

import os
import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from typer import Argument, Option

_reading = partial(Option, rich_help_panel="Reading the file", show_default=False)
_role = partial(Option, rich_help_panel="Columns", metavar="COLUMN", show_default=False)
judging = partial(Option, rich_help_panel="Judging the model", show_default=False)
_large = partial(Option, rich_help_panel="Large data", show_default=False)
output_flag = partial(Option, "-o", "--output", metavar="FILE")

DEFAULT_MEMORY = "1GB"
LEAST_MEMORY = 10**6
_SIZE = re.compile(r"\s*(?P<number>\d+\.?\d*|\.\d+)\s*(?P<unit>[kmgt])(?P<binary>i?)b?\s*", re.I)

DataPaths = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help="A CSV, TSV, Excel, Parquet or LIBSVM file; - is standard input. Several tables, or "
        "a folder of them, are read in parts, as one.",
    ),
]
DataPath = Annotated[
    str,
    Argument(
        metavar="DATA", help="A CSV, TSV, Excel, Parquet or LIBSVM file; - is standard input."
    ),
]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model saved by `linsep fit`.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
LaterLabel = Annotated[
    str | None, _role("--label", help="The column of true classes, if not named as in training.")
]
Group = Annotated[
    str | None,
    judging(metavar="COLUMN", help="Keep rows that share a value of this column in one fold."),
]
Metric = Annotated[
    Literal["accuracy", "balanced-accuracy", "f1", "auc"] | None,
    judging(metavar="NAME", help="Choose by accuracy (default), balanced-accuracy, f1 or auc."),
]
Positive = Annotated[
    str | None,
    judging(metavar="CLASS", help="The class that F1 speaks of. Of two, by default the later."),
]
Degree = Annotated[
    int,
    Option(
        min=1, metavar="N", help="Add the columns' products up to this degree.", show_default=False
    ),
]


@dataclass(frozen=True)
class Reading:
    """How to read a table. What is not given is inferred from the file."""

    separator: Annotated[
        str | None, _reading(metavar="CHAR", help="Between cells: a character, tab or space.")
    ] = None
    encoding: Annotated[str | None, _reading(metavar="NAME", help="Such as cp1250.")] = None
    na: Annotated[
        list[str] | None, _reading(metavar="WORD", help="Also means missing. Repeat for more.")
    ] = None
    decimal: Annotated[str | None, _reading(metavar="MARK", help="A point or a comma.")] = None
    date_order: Annotated[str | None, _reading(metavar="ORDER", help="dmy or mdy.")] = None
    header: Annotated[
        bool | None, _reading("--header/--no-header", help="Whether a row names the columns.")
    ] = None

    def as_typed(self) -> list[str]:
        """All but --na, which a model remembers."""
        texts = {name: value for name, value in vars(self).items() if isinstance(value, str)}
        header = {None: [], True: ["--header"], False: ["--no-header"]}[self.header]
        return [f"{flag_name(name)}={value}" for name, value in texts.items()] + header


@dataclass(frozen=True)
class Roles:
    """What the columns of a training table are for."""

    label: Annotated[str | None, _role("--label", help="The classes. By default the last.")] = None
    drop: Annotated[list[str] | None, _role(help="Leave it out. Repeat for more.")] = None
    weight: Annotated[str | None, _role(help="How many times each row counts.")] = None
    categorical: Annotated[
        list[str] | None, _role(help="Read numbers as categories. Repeat for more.")
    ] = None


@dataclass(frozen=True)
class Streaming:
    """Whether a table is read a run of rows at a time, and where."""

    memory: Annotated[
        str | None,
        _large(metavar="SIZE", help="Read DATA in parts, to work within this much, such as 1GB."),
    ] = None
    scheduler: Annotated[
        str | None,
        _large(metavar="ADDRESS", help="Read the parts on the workers of this Dask scheduler."),
    ] = None

    def applies_to(self, paths: list[str]) -> bool:
        is_asked = self.memory is not None or self.scheduler is not None
        return is_asked or len(paths) > 1 or os.path.isdir(os.path.expanduser(paths[0]))

    @property
    def n_bytes(self) -> int:
        size = _SIZE.fullmatch(DEFAULT_MEMORY if self.memory is None else self.memory)
        if size is not None:
            unit = (1024 if size["binary"] else 1000) ** ("kmgt".index(size["unit"].lower()) + 1)
            if (n_bytes := int(float(size["number"]) * unit)) >= LEAST_MEMORY:
                return n_bytes
        raise ValueError(
            f"--memory must be a size of at least 1MB, such as 500MB or 2GB, not {self.memory!r}."
        )


def flag_name(parameter: str) -> str:
    return "-C" if parameter == "C" else "--" + parameter.replace("_", "-")
