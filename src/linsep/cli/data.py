"""Read the data files that the commands name. Each is read whole."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from linsep.cli import console, libsvm_data
from linsep.cli.dataset import Dataset, Expected
from linsep.cli.flags import Reading, Roles
from linsep.report.rows import Rows, positions
from linsep.report.text import counted
from linsep.runtime.arrays import Floats, Ints
from linsep.store.choices import Choices
from linsep.tables.libsvm import is_libsvm
from linsep.tables.options import Layout, ReadOptions
from linsep.tables.read import read_data
from linsep.tables.source import read_source
from linsep.tables.table import Table
from linsep.tables.words import key


def read_training(path: str, reading: Reading, roles: Roles, group: str | None = None) -> Dataset:
    check_roles(roles, group)
    source = read_source(path)
    if is_libsvm(source):
        return libsvm_data.training_rows(source, {**vars(reading), **vars(roles), "group": group})
    table = read_data(
        source,
        read_options(reading, roles.categorical),
        label=roles.label,
        drop=roles.drop or (),
        extra=[name for name in (roles.weight, group) if name],
    )
    if roles.label is None:
        note_last_label(source.name, table.label)
    choices = Choices(table.label, roles.weight, group, tuple(roles.drop or ()), table.layout)
    data = _labelled(table, table.X, choices)
    groups = None if group is None else _groups(table, group)
    return replace(data, rows=replace(data.rows, groups=groups), columns=table.columns)


def read_labelled(
    path: str, reading: Reading, expected: Expected, label: str | None, as_trained: bool = False
) -> Dataset:
    """A later file with its true classes. The weights are used where it has their column.

    `as_trained` is for checking a proof, so nothing may be absent or spare.
    """
    source = read_source(path)
    if is_libsvm(source):
        flags = {**vars(reading), "label": label}
        sparse = libsvm_data.later_rows(source, expected, flags, ignore_extra=not as_trained)
        return libsvm_data.labelled(source.name, sparse, expected.choices)
    label, weight = label or expected.choices.label, expected.choices.weight
    table = read_data(
        source,
        read_options(reading),
        label=label,
        extra=[weight] if weight and as_trained else (),
        like=expected.layout,
        classes=expected.classes,
    )
    if label is None:
        note_last_label(source.name, table.label, expected.layout)
    weight = weight if weight and table.has(weight) else None
    choices = replace(expected.choices, label=table.label, weight=weight)
    return _labelled(table, columns_for(table.name, table.X, expected), choices)


def read_unlabelled(
    path: str, reading: Reading, expected: Expected, keep: list[str]
) -> tuple[Any, dict[str, pl.Series]]:
    """Every row of a later file, and the columns named in `keep` as they were written."""
    source = read_source(path)
    if is_libsvm(source):
        flags = {**vars(reading), "keep": keep}
        return libsvm_data.later_rows(source, expected, flags, ignore_extra=True).X, {}
    table = read_data(source, read_options(reading), label=False, extra=keep, like=expected.layout)
    note_ignored_label(table.X.columns, expected)
    return features_to_score(table, expected, keep)


def check_roles(roles: Roles, group: str | None) -> None:
    if roles.label is not None and roles.label in (roles.weight, group):
        raise ValueError(f"{roles.label!r} is the label, so it cannot be the weight or the group.")


def note_last_label(name: str, last: str | None, layout: Layout | None = None) -> None:
    """`layout` is a model's, none of whose own columns can be the label."""
    if layout and last in layout.kinds:
        raise ValueError(f"{name}: name the column of true classes with --label.")
    console.note(f"The label is the last column, {last!r}. To change that: --label.")


def note_ignored_label(columns: list[str], expected: Expected) -> None:
    if _ends_in_label(columns, expected):
        console.note(f"Taking the last column, {columns[-1]!r}, for a label, and ignoring it.")


def note_unlabelled(name: str, count: int) -> None:
    if count:
        console.note(f"{name}: left out {counted(count, 'row')} with no label.")


def _ends_in_label(columns: list[str], expected: Expected) -> bool:
    return expected.layout is None and len(columns) - 1 == expected.width


def features_to_score(
    table: Table, expected: Expected, keep: list[str]
) -> tuple[Any, dict[str, pl.Series]]:
    X = table.X
    if _ends_in_label(X.columns, expected):
        X = X.drop(X.columns[-1])
    return columns_for(table.name, X, expected), {name: table.text(name) for name in keep}


def read_options(reading: Reading, categorical: list[str] | None = None) -> ReadOptions:
    lists = {"na": tuple(reading.na or ()), "categorical": tuple(categorical or ())}
    return ReadOptions(**{**vars(reading), **lists})


def _labelled(table: Table, X: Any, choices: Choices) -> Dataset:
    assert table.y is not None
    note_unlabelled(table.name, table.unlabelled)
    weights = None if choices.weight is None else weights_in(table, choices.weight)
    if weights is not None and not weights.any():
        raise ValueError(f"{table.name}, column {choices.weight!r}: every weight is zero.")
    rows = Rows(X, table.y, table.lines, weights)
    return Dataset(table.name, rows, choices, table.notes, unlabelled=table.unlabelled)


def weights_in(table: Table, column: str) -> Floats:
    weights = table.numbers(column)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise ValueError(
            f"{table.place(row)}, column {column!r}: the weight {weights[row]:g} is negative. "
            "A weight must be 0 or more."
        )
    return weights


def _groups(table: Table, column: str) -> Ints:
    names = [key(cell or "") for cell in table.text(column)]
    if "" in names:
        raise ValueError(
            f"{table.place(names.index(''))}, column {column!r}: the group is missing. Fill it in."
        )
    return positions(np.array(names, dtype=object), sorted(set(names)))


def columns_for(name: str, X: pl.DataFrame, expected: Expected) -> Any:
    """A model fitted in Python may have no names for its columns, and no encoder."""
    if expected.layout is None and expected.width not in (None, X.width):
        raise ValueError(
            f"{name} has {counted(X.width, 'column')} besides any label, but the model takes "
            f"{expected.width:,}, by position."
        )
    if expected.has_encoder:
        return X
    for column in X:
        if column.has_nulls() or not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            raise ValueError(
                f"{name}, column {column.name!r}: the model has no TableEncoder, so it needs a "
                "number in every cell."
            )
    X = X.cast(pl.Float64)
    return X if expected.layout else X.to_numpy()
