"""The table that `linsep predict` writes: one row for each row of the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linsep.report.model import Model
from linsep.report.reasons import NO_COLUMN, find_reasons
from linsep.report.record import Record
from linsep.report.rows import positions
from linsep.runtime.arrays import Features, Ints


@dataclass(frozen=True)
class Extras:
    """The columns that were asked for besides the prediction."""

    scores: bool = False
    probabilities: bool = False
    reasons: int | None = None
    reject_distance: float | None = None

    def check_offered_by(self, model: Model) -> None:
        if self.probabilities and not model.has_probabilities:
            raise ValueError(
                "this model gives scores, which are not probabilities. Use --scores, or fit it "
                "again with --calibrate."
            )
        if self.reasons and not model.has_weights:
            raise ValueError("with several prototypes a class, there are no weights to --explain.")


def prediction_table(
    model: Model, X: Any, kept: dict[str, pl.Series], extras: Extras
) -> pl.DataFrame:
    features = model.encode(X)
    predicted = positions(model.estimator.predict(features), model.classes)
    columns: dict[str, Any] = {"prediction": pl.Series(model.classes).gather(predicted)}
    if extras.reject_distance is not None:
        labels = model.estimator.predict_or_reject(features, extras.reject_distance)
        columns["rejected"] = pl.Series(np.ma.getmaskarray(labels))
        columns["prediction"] = columns["prediction"].scatter(columns["rejected"].arg_true(), None)
    if extras.scores:
        scores = model.class_scores(features)
        is_binary = len(model.classes) == 2
        columns |= {"score": scores[:, 1]} if is_binary else _by_class("score", model, scores)
    if extras.probabilities:
        columns |= _by_class("probability", model, model.probabilities(features))
    if extras.reasons:
        columns |= _reasons(model, features, predicted, extras.reasons)
    # A kept column gives way to one of ours with its name, as when predictions are scored again.
    return pl.DataFrame({_unused(name, columns, kept): kept[name] for name in kept} | columns)


def _by_class(prefix: str, model: Model, values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}_{label}": values[:, place] for place, label in enumerate(model.classes)}


def _reasons(model: Model, features: Features, predicted: Ints, count: int) -> dict[str, Any]:
    sources, pushes = find_reasons(model, features, predicted, count, Record.of(model).mean_row)
    used, inverse = np.unique(sources, return_inverse=True)
    names = [None] * int(used[0] == NO_COLUMN) + model.column_names(used[used != NO_COLUMN])
    columns: dict[str, Any] = {}
    for rank, places in enumerate(inverse.reshape(sources.shape).T):
        columns[f"reason_{rank + 1}"] = pl.Series(names, dtype=pl.String).gather(places)
        pushed = np.where(sources[:, rank] == NO_COLUMN, np.nan, pushes[:, rank])
        columns[f"effect_{rank + 1}"] = pl.Series(pushed, nan_to_null=True)
    return columns


def _unused(name: str, ours: dict[str, Any], kept: dict[str, Any]) -> str:
    renamed = name
    while renamed in ours or (renamed != name and renamed in kept):
        renamed = f"input_{renamed}"
    return renamed
