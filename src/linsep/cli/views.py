"""A data set and a model as several commands present them, in words and as JSON."""

from typing import Any

import numpy as np

from linsep.certificates.certificate import figures
from linsep.cli import console
from linsep.cli.dataset import Dataset, Evaluation
from linsep.cli.failures import about
from linsep.cli.methods import method_of
from linsep.report.model import Model, Scored
from linsep.report.record import Record, fingerprint
from linsep.report.suspects import suspicions
from linsep.report.text import Section, Table, counted, some
from linsep.runtime.arrays import Features

# Past this many columns, those that were read alike share a line.
MOST_LISTED = 32


def data_section(data: Dataset) -> Section:
    by_class = data.class_sizes
    n_rows, n_columns = sum(by_class.values()), data.rows.X.shape[1]
    sizes = [f"{label} ({counted(count, 'row')})" for label, count in by_class.items()]
    of_label = "" if data.choices.label is None else f" of {data.choices.label}"
    parts: list[str | Table] = [
        f"{data.name}: {counted(n_rows, 'row')} of {counted(n_columns, 'column')}.",
        *data.notes,
        f"The classes{of_label} are {some(sizes)}.",
    ]
    if data.choices.weight:
        parts.append(f"Rows are weighted by {data.choices.weight}.")
    if data.choices.dropped:
        parts.append(f"Left out {some(data.choices.dropped)}.")
    if len(data.columns) > MOST_LISTED:
        alike: dict[str, list[str]] = {}
        for name, words in data.columns.items():
            alike.setdefault(words, []).append(name)
        parts += [f"Read as {words}: {some(names)}." for words, names in alike.items()]
    elif data.columns:
        parts.append(Table(["Column", "Read as"], list(data.columns.items())))
    return Section("Data", parts)


def data_figures(data: Dataset) -> dict[str, Any]:
    by_class = data.class_sizes
    return {
        "file": data.name,
        "rows": sum(by_class.values()),
        "unlabelled_rows": data.unlabelled,
        "label": data.choices.label,
        "classes": by_class,
        "columns": data.columns,
        "notes": data.notes,
    }


def model_figures(model: Model, record: Record) -> dict[str, Any]:
    estimator, validation, test = model.estimator, record.validation, record.test
    outcomes = "converged", "n_iter", "n_updates", "n_visits", "margin", "criterion", "residual"
    return {
        "method": method_of(estimator),
        "parameters": estimator.get_params(),
        "description": estimator.describe(),
        "label": model.choices.label,
        "classes": model.classes,
        "scale": model.is_scaled,
        "degree": model.degree,
        "metric": model.metric,
        "positive": model.positive,
        "threshold": model.choices.threshold,
        "calibration": model.choices.calibration,
        "certificate": model.certificate and figures(model.certificate),
        **{
            name: getattr(estimator, f"{name}_")
            for name in outcomes
            if hasattr(estimator, f"{name}_")
        },
        "cross_validation": validation and validation.figures(),
        "test": test and test.figures(),
        "columns": [vars(effect) for effect in record.effects],
    }


def warn_of_suspects(data: Dataset) -> None:
    for suspicion in suspicions(data.rows, data.choices.zero_based):
        console.warn(suspicion)


def judge(model: Model, data: Dataset) -> tuple[Features, Scored]:
    """The model's features and scores for a later file, whose classes may not all be its own."""
    with about(data.name):
        features = model.encode(data.rows.X)
        scored = model.score(features, data.rows)
    n_strange = int(np.count_nonzero(scored.truth >= len(model.classes)))
    strangers = scored.classes[len(model.classes) :]
    check_strangers(data.name, model, strangers, n_strange, len(data.rows))
    return features, scored


def evaluation(model: Model, data: Dataset, positive: Any) -> Evaluation:
    scored = judge(model, data)[1]
    return Evaluation(data.name, scored.quality(positive), fingerprint(scored), data.choices.weight)


def check_strangers(
    name: str, model: Model, labels: list[Any], n_strange: int, n_rows: int
) -> None:
    """`labels` are those of a file that the model never saw."""
    strangers = [repr(one) for one in labels]
    if n_strange == n_rows:
        raise ValueError(
            f"{name} has the labels {some(strangers)}, but the model's classes are "
            f"{some([repr(one) for one in model.classes])}. Relabel it, or check --label."
        )
    if strangers:
        console.warn(
            f"{name}: the model never saw {some(strangers)}, and so gets "
            f"{counted(n_strange, 'row')} wrong."
        )
