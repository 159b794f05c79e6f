"""Use a saved model or proof on data, which is read whole or in parts."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

import linsep
from linsep.certificates.separation.result import Separability
from linsep.cli import console
from linsep.cli.data import read_labelled, read_unlabelled
from linsep.cli.dataset import Evaluation, Expected
from linsep.cli.failures import about
from linsep.cli.flags import Reading, Streaming
from linsep.cli.long_scoring import evaluate_long, long_predictions, verify_long
from linsep.cli.runs import open_files, reading_in_parts
from linsep.cli.views import evaluation
from linsep.proofs.verify import Verification
from linsep.report.model import Model
from linsep.report.predictions import Extras, prediction_table
from linsep.report.verdicts import as_proved
from linsep.store.choices import choices_of
from linsep.tables.file_set import FileSet


def evaluate_on(
    model: Model,
    paths: list[str],
    reading: Reading,
    streaming: Streaming,
    label: str | None,
    positive: Any,
) -> Evaluation:
    if not streaming.applies_to(paths):
        data = read_labelled(paths[0], reading, Expected.by(model), label)
        return evaluation(model, data, positive)
    with _in_parts(model, paths, reading, streaming, label) as files:
        return evaluate_long(model, files, reading, label, positive)


def predictions_for(
    model: Model,
    paths: list[str],
    reading: Reading,
    streaming: Streaming,
    keep: list[str],
    extras: Extras,
) -> Generator[pl.DataFrame, None, None]:
    """In the order of the rows, a part at a time."""
    if streaming.applies_to(paths):
        with _in_parts(model, paths, reading, streaming, *keep) as files:
            yield from long_predictions(model, files, reading, keep, extras)
        return
    with console.working("Predicting"):
        X, kept = read_unlabelled(paths[0], reading, Expected.by(model), keep)
        table = prediction_table(model, X, kept, extras)
    yield table


def verify_on(
    saved: Model | Separability,
    paths: list[str],
    reading: Reading,
    streaming: Streaming,
    label: str | None,
    tol: float | None,
) -> tuple[str, Verification]:
    """The data's name, and the outcome."""
    if streaming.applies_to(paths):
        with _in_parts(saved, paths, reading, streaming, label) as files:
            return files.name, verify_long(saved, files, reading, label, tol)
    data = read_labelled(paths[0], reading, Expected.by(saved), label, as_trained=True)
    rows = data.rows
    with about(data.name):
        if isinstance(saved, Model):
            return data.name, linsep.verify(saved.saved, rows.X, rows.y, rows.weights, tol)
        return data.name, linsep.verify(saved, *as_proved(choices_of(saved), rows))


@contextmanager
def _in_parts(
    saved: Model | Separability,
    paths: list[str],
    reading: Reading,
    streaming: Streaming,
    *named: str | None,
) -> Iterator[FileSet]:
    layout = Expected.by(saved).layout
    with reading_in_parts(streaming):
        yield open_files(paths, reading, streaming, [*(layout.kinds if layout else ()), *named])
