"""`linsep fit` on a table that is read a run of rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.pipeline import make_pipeline

from linsep.cli import console
from linsep.cli.data import check_roles, note_last_label, note_unlabelled, read_options
from linsep.cli.dataset import Dataset, Expected
from linsep.cli.fitting import Fitted
from linsep.cli.flags import Reading, Roles
from linsep.cli.long_scoring import judged
from linsep.cli.runs import (
    Labelled,
    LabelledReader,
    blocks_of,
    each_run,
    empty_template,
    transformed,
)
from linsep.report.effects import rank_columns
from linsep.report.model import Model
from linsep.report.record import Record, fingerprint_of
from linsep.report.rows import Rows
from linsep.report.training import Recipe, expanded, starting_point
from linsep.store.choices import Choices, with_choices
from linsep.tables.encoder import TableEncoder
from linsep.tables.file_set import FileSet
from linsep.tables.grid import NoRows
from linsep.tables.labels import check_class_count
from linsep.tables.options import ReadOptions
from linsep.tables.read import table_of
from linsep.tables.table import Table, in_words
from linsep.tables.tally import ColumnTally, sample_quota, sampled, summaries, tally
from linsep.tables.words import key, quoted, usual_spellings

# The columns' effects are measured on at most this many cells of the encoded sample.
EFFECT_CELLS = 1 << 21


@dataclass(frozen=True)
class LongTraining:
    """`data.rows` is a sample, whose weights make it stand for all the rows."""

    files: FileSet
    reader: LabelledReader
    encoder: TableEncoder
    data: Dataset


class _Seen(NamedTuple):
    """What the first pass learns from one run."""

    unlabelled: int
    sizes: Counter[Any]
    columns: list[ColumnTally]
    sample: list[Rows]


def read_long_training(files: FileSet, reading: Reading, roles: Roles, scale: bool) -> LongTraining:
    """One pass, which fits the encoder. A second finds the medians of any columns with gaps."""
    check_roles(roles, None)
    options = read_options(reading, roles.categorical)
    top = _top(files, options, roles)
    if roles.label is None:
        note_last_label(files.name, top.label)
    choices = Choices(top.label, roles.weight, None, tuple(roles.drop or ()), top.layout)
    expected = Expected(choices, top.layout, width=None, classes=None, has_encoder=True)
    reader = LabelledReader(options, expected)
    source = files.source(reader, empty_template(0))
    quota = sample_quota(top.X.width, source.n_blocks)
    seen = _together(each_run(source, partial(_see, quota, scale)))
    note_unlabelled(files.name, seen.unlabelled)
    check_class_count(f"{files.name}: the label {quoted(top.label)}", len(seen.sizes))

    def visit(task: Callable[[pl.DataFrame], Any]) -> Any:
        return each_run(source, partial(_on_columns, task))

    encoder = TableEncoder(scale=scale)._adopt(summaries(seen.columns, scale, visit))
    spelling, sizes = _spelling(seen.sizes), Counter[Any]()
    for label, count in seen.sizes.items():
        sizes[spelling[label]] += count
    words = {
        found.name: in_words(
            found.kind, found.n_rows, found.missing, found.n_levels, top.layout.date_order
        )
        for found in seen.columns
    }
    sample = _joined(seen.sample, spelling)
    if not sample.counts.any():
        raise ValueError(f"{files.name}, column {roles.weight!r}: every weight is zero.")
    data = Dataset(files.name, sample, choices, top.notes, words, seen.unlabelled, sizes)
    reader = LabelledReader(options, replace(expected, classes=sorted(sizes)))
    return LongTraining(files, reader, encoder, data)


def fit_long(recipe: Recipe, training: LongTraining) -> Fitted:
    files, sample, encoder = training.files, training.data.rows, training.encoder
    expansion, features = expanded(encoder.transform(sample.X[:1]), recipe.degree)
    steps, width = [encoder, *expansion], features.shape[1]
    estimator = starting_point(recipe.estimator, features)
    blocks = blocks_of(files, training.reader, partial(transformed, steps), empty_template(width))
    with console.working("Fitting"):
        estimator.fit(blocks, None)
    rule = {"metric": recipe.metric, "positive": recipe.positive, "threshold": recipe.threshold}
    choices = replace(training.data.choices, **rule)
    model = Model(with_choices(make_pipeline(*steps, estimator), choices))
    with console.working("Scoring the training rows"):
        found = judged(model, files, training.reader, model.positive)
    sample = sample.take(sampled(len(sample), EFFECT_CELLS // width + 1))
    record = Record(
        file=files.name,
        rows=found.running.sizes.total(),
        fingerprint=fingerprint_of(found.running.hashes),
        effects=rank_columns(model, model.encode(sample.X), sample.counts),
        mean_row=found.feature_sums / found.weight,
    )
    return Fitted(model, record, found.running.quality(model.positive), files.passes)


def _top(files: FileSet, options: ReadOptions, roles: Roles) -> Table:
    """The first run. A column that is empty there takes its kind from the first that fills it."""
    extra = [roles.weight] if roles.weight else []
    top, label, empty = None, roles.label, set[str]()
    for name, run in files.runs():
        try:
            table = table_of(name, run(), options, label=label, drop=roles.drop or (), extra=extra)
        except NoRows:
            continue
        unknown = {c.name for c in table.X if c.dtype == pl.String and not c.count()}
        if top is None:
            top, label, empty = table, table.label, unknown
        kinds = {column: table.layout.kinds.get(column, "category") for column in empty - unknown}
        top = replace(top, layout=replace(top.layout, kinds=top.layout.kinds | kinds))
        if not (empty := empty & unknown):
            break
    if top is None:
        raise ValueError(f"{files.name}: the label is empty in every row.")
    return top


def _see(quota: int, scale: bool, run: Labelled) -> _Seen:
    """The sample also takes a row of each class, so that none is missing from it."""
    if (rows := run.rows) is None:
        return _Seen(run.unlabelled, Counter(), [], [])
    labels = pl.Series("label", rows.y.tolist() if rows.y.dtype == object else rows.y)
    weighty = np.flatnonzero(rows.counts)
    chosen = np.union1d(sampled(len(rows), quota), weighty[labels[weighty].arg_unique().to_numpy()])
    sample = rows.take(chosen)
    sample = replace(sample, weights=sample.counts * (len(rows) / chosen.size))
    sizes = Counter(dict(labels.value_counts().rows()))
    return _Seen(run.unlabelled, sizes, tally(rows.X, quota, scale), [sample])


def _together(runs: Iterable[_Seen]) -> _Seen:
    unlabelled, sizes, columns, sample = 0, Counter[Any](), list[ColumnTally](), []
    for run in runs:
        unlabelled += run.unlabelled
        sizes.update(run.sizes)
        sample += run.sample
        for found, more in zip(columns, run.columns, strict=False):
            found.add(more)
        columns = columns or run.columns
    return _Seen(unlabelled, sizes, columns, sample)


def _on_columns(task: Callable[[pl.DataFrame], Any], run: Labelled) -> Any:
    return None if run.rows is None else task(run.rows.X)


def _spelling(sizes: Counter[Any]) -> dict[Any, Any]:
    """Each run read its labels for itself. If any found text, all are text, in one spelling."""
    if not any(isinstance(label, str) for label in sizes):
        return {label: label for label in sizes}
    usual = usual_spellings((str(label), count) for label, count in sizes.items())
    return {label: usual[key(str(label))] for label in sizes}


def _joined(parts: list[Rows], spelling: dict[Any, Any]) -> Rows:
    X = pl.concat([part.X for part in parts], how="vertical_relaxed")
    y = np.array([spelling[label] for part in parts for label in part.y.tolist()], dtype=object)
    lines = np.concatenate([part.lines for part in parts])
    weights = np.concatenate([part.counts for part in parts])
    return Rows(X, y, lines, weights)
