"""What the terminal and the page both say of a model and of its quality."""

import math
from collections.abc import Sequence

import numpy as np

from linsep.report.effects import Effect
from linsep.report.metrics import METRIC_TITLES, Quality
from linsep.report.model import Model
from linsep.report.record import Record
from linsep.report.text import Section, Table, amount, percent

COLUMNS_SHOWN = 20
# A confusion matrix of more classes is wider than a screen, so its largest errors are listed.
MOST_IN_MATRIX = 12
CONFUSIONS_LISTED = 20
# The width of the class names, all together, past which the matrix's columns are numbered.
WIDEST_HEADER = 60

SEEN = "These are the rows that the model was fitted on, so the figures flatter it."
EFFECT_MEANING = (
    "A column's effect is how far it moves the score from row to row (a standard deviation). "
    "It describes the model, and is no evidence of a cause."
)


def model_section(model: Model, record: Record) -> Section:
    parts = [f"Method: {type(model.estimator).__name__}.", *model.estimator.describe().split("\n")]
    if record.searched_C:
        merit = METRIC_TITLES[model.metric]
        parts.append(f"C = {model.estimator.C:.6g} had the best cross-validated {_lower(merit)}.")
    if model.is_scaled:
        parts.append("Numeric columns are scaled to a standard deviation of 1 first.")
    if model.degree > 1:
        parts.append(f"The columns are expanded into their products up to degree {model.degree}.")
    if model.choices.calibration is not None:
        parts.append("Probabilities come from Platt's sigmoid, fitted to out-of-fold scores.")
    return Section("Model", parts)


def quality_section(
    qualities: dict[str, Quality],
    remarks: Sequence[str] = (),
    title: str = "Quality",
    baseline_of: str | None = None,
) -> Section:
    """A column for each of `qualities`, then the baseline on one's rows: by default the last's."""
    baseline_of = baseline_of or list(qualities)[-1]
    base = qualities[baseline_of]
    rows = [
        [
            metric_title(metric, base),
            *(with_spread(quality, metric) for quality in qualities.values()),
            figure(base.baseline(metric), metric),
        ]
        for metric in METRIC_TITLES
    ]
    notes = [f"The baseline always answers {base.classes[base.commonest]}, the commonest class."]
    if len({percent(quality.baseline("accuracy")) for quality in qualities.values()}) > 1:
        notes.append(f"Its figures are for the rows of “{baseline_of}”.")
    if any(quality.folds > 1 for quality in qualities.values()):
        notes.append("± is the standard deviation over the folds.")
    table = Table(["Measure", *qualities, "Baseline"], rows)
    return Section(title, [table, " ".join(notes), *remarks])


def against_baseline(quality: Quality, metric: str) -> str:
    value, baseline = quality.value(metric), quality.baseline(metric)
    title = metric_title(metric, quality)
    if math.isnan(value) or math.isnan(baseline):
        return f"{title} is undefined, since these rows lack a class."
    relation = "above" if value > baseline else "no better than"
    return (
        f"{title} is {figure(value, metric)}, {relation} the baseline's {figure(baseline, metric)}."
    )


def held_out_qualities(record: Record) -> dict[str, Quality]:
    found = {"Cross-validated": record.validation, "Test file": record.test}
    return {title: quality for title, quality in found.items() if quality is not None}


def classes_table(quality: Quality) -> Table:
    rows = [
        [
            one["class"],
            amount(one["rows"]),
            *(percent(one[k]) for k in ("precision", "recall", "f1")),
        ]
        for one in quality.by_class()
    ]
    return Table(["Class", "Rows", "Precision", "Recall", "F1"], rows)


def confusion_table(quality: Quality) -> Table:
    names, matrix = [str(one) for one in quality.classes], quality.confusion
    if len(names) > MOST_IN_MATRIX:
        errors = matrix * (1 - np.eye(len(names)))
        largest = np.argsort(-errors, axis=None, kind="stable")[:CONFUSIONS_LISTED]
        pairs = zip(*np.unravel_index(largest, errors.shape), strict=True)
        rows = [[names[i], names[j], amount(errors[i, j])] for i, j in pairs if errors[i, j]]
        return Table(["True class", "Most often taken for", "Rows"], rows)
    header = names
    if len("".join(names)) > WIDEST_HEADER:
        header = [f"({number + 1})" for number in range(len(names))]
        names = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
    rows = [[name, *map(amount, line)] for name, line in zip(names, matrix, strict=True)]
    return Table(["True \\ predicted", *header], rows)


def effects_section(effects: Sequence[Effect], shown: int = COLUMNS_SHOWN) -> Section:
    rows = [[e.column, f"{e.effect:#.3g}", percent(e.share), e.reading] for e in effects[:shown]]
    width = 4 if any(row[3] for row in rows) else 3
    table = Table(["Column", "Effect", "Share", "Direction"][:width], [row[:width] for row in rows])
    title = "Columns by effect" if len(effects) <= shown else f"The {shown} columns of most effect"
    return Section(title, [table, EFFECT_MEANING])


def metric_title(metric: str, quality: Quality) -> str:
    title = METRIC_TITLES[metric]
    if quality.positive is None:
        return f"{title} (mean of classes)" if metric in ("f1", "auc") else title
    is_about_one = metric == "f1" or (metric == "auc" and len(quality.classes) > 2)
    return f"{title} for {quality.classes[quality.positive]}" if is_about_one else title


def with_spread(quality: Quality, metric: str) -> str:
    value, spread = figure(quality.value(metric), metric), quality.spread(metric)
    if math.isnan(spread):
        return value
    return f"{value} ± {spread:.3f}" if metric == "auc" else f"{value} ± {100 * spread:.1f}"


def figure(value: float, metric: str) -> str:
    return f"{value:.3f}" if metric == "auc" and not math.isnan(value) else percent(value)


def _lower(title: str) -> str:
    return title if title.isupper() else title.lower()
