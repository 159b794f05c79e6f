"""The arguments and flags that several commands share."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from typer import Argument, Option

_reading = partial(Option, rich_help_panel="Reading the file", show_default=False)
_role = partial(Option, rich_help_panel="Columns", metavar="COLUMN", show_default=False)
judging = partial(Option, rich_help_panel="Judging the model", show_default=False)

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


def flag_name(parameter: str) -> str:
    return "-C" if parameter == "C" else "--" + parameter.replace("_", "-")
