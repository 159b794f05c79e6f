"""Read a LIBSVM file for a command. The flags that are for tables are errors here."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from linsep.cli import console
from linsep.cli.dataset import Dataset, Expected
from linsep.cli.flags import flag_name
from linsep.report.rows import Rows
from linsep.report.text import counted
from linsep.store.choices import Choices
from linsep.tables.labels import check_class_count
from linsep.tables.libsvm import SparseTable, parse_libsvm
from linsep.tables.source import Source


def training_rows(source: Source, flags: dict[str, Any]) -> Dataset:
    _refuse_table_flags(source, flags)
    return labelled(source.name, parse_libsvm(source), Choices())


def later_rows(
    source: Source, expected: Expected, flags: dict[str, Any], ignore_extra: bool
) -> SparseTable:
    """With the training file's width and index base."""
    if expected.has_encoder:
        raise ValueError(f"{source.name} is a LIBSVM file, but training was on a table's columns.")
    _refuse_table_flags(source, flags)
    known = expected.choices.zero_based
    base: bool | Literal["auto"] = "auto" if known is None else known
    table = parse_libsvm(source, expected.width, base, ignore_extra)
    if table.ignored:
        console.warn(
            f"{source.name}: ignored {counted(table.ignored, 'value')} in columns that the "
            "training file did not have."
        )
    return table


def labelled(name: str, table: SparseTable, choices: Choices) -> Dataset:
    if table.y is None:
        raise ValueError(f"{name} has no labels. Each line must start with its class.")
    check_class_count(f"{name}: the label", np.unique(table.y).size)
    note = f"The format is LIBSVM, with indices from {0 if table.zero_based else 1}."
    choices = replace(choices, zero_based=table.zero_based)
    return Dataset(name, Rows(table.X, table.y, table.lines), choices, [note])


def _refuse_table_flags(source: Source, flags: dict[str, Any]) -> None:
    for name, value in flags.items():
        if value not in (None, [], ()):
            raise ValueError(
                f"{flag_name(name)} is for tables, but {source.name} is in LIBSVM form. Omit it."
            )
