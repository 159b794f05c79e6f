"""The steps of `linsep fit` between reading the data and saving the model, and its output."""

from dataclasses import dataclass, replace
from typing import Any

import linsep
from linsep.certificates.separation.result import Separability
from linsep.cli import console
from linsep.cli.dataset import Dataset, Evaluation
from linsep.cli.views import data_figures, data_section, model_figures
from linsep.report.claims import certificate_section
from linsep.report.effects import mean_row, rank_columns
from linsep.report.metrics import Quality
from linsep.report.model import Model
from linsep.report.record import Record, fingerprint
from linsep.report.sections import (
    effects_section,
    held_out_qualities,
    model_section,
    quality_section,
)
from linsep.report.text import Section, Table
from linsep.report.training import Recipe, cross_validate, fit_steps, train
from linsep.report.verdicts import Finding
from linsep.store.choices import Choices, with_choices

COLUMNS_SHOWN = 5


@dataclass(frozen=True)
class Fitted:
    model: Model
    record: Record
    training: Quality
    passes: int | None = None  # Over the training files, if they were read in parts.


def fit_and_judge(recipe: Recipe, data: Dataset, validate: bool) -> Fitted:
    rows = data.rows
    with console.working("Choosing C and fitting" if recipe.search_C else "Fitting"):
        model, features = train(recipe, rows, data.choices)
        scored = model.score(features, rows)
        record = Record(
            file=data.name,
            rows=len(rows),
            fingerprint=fingerprint(scored),
            searched_C=recipe.search_C,
            effects=rank_columns(model, features, rows.counts),
            mean_row=mean_row(features, rows.counts) if model.encoder else None,
        )
    del features  # Frees memory for the folds, which encode their own.
    if validate:
        with console.working("Cross-validating"):
            quality, unfinished = cross_validate(recipe, rows)
        if unfinished:
            console.warn(f"The fit did not converge in {unfinished} of the {quality.folds} folds.")
        record = replace(record, validation=quality)
    return Fitted(model, record, scored.quality(model.positive))


def tested(fitted: Fitted, test: Evaluation) -> Fitted:
    if fitted.record.fingerprint == test.fingerprint:
        console.warn(f"{test.name} holds the training rows, so it tests nothing.")
        return fitted
    return replace(fitted, record=replace(fitted.record, test=test.quality, test_file=test.name))


def print_fit(fitted: Fitted, data: Dataset, output: str | None, as_json: bool) -> None:
    model, record, visits = fitted.model, fitted.record, _visits(fitted.model, data)
    if as_json:
        figures = {"data": data_figures(data), **model_figures(model, record)}
        figures |= {"training": fitted.training.figures(), "output": output}
        if fitted.passes is not None:
            figures["passes"] = fitted.passes
        if visits:
            figures["trace"] = visits
        console.print_json(figures)
        return
    if fitted.passes is not None:
        note = f"It was read in parts, {fitted.passes} times over."
        data = replace(data, notes=[*data.notes, note])
    held_out = held_out_qualities(record)
    remark = "Figures on the training rows are optimistic."
    if not held_out:
        flags = "--cv 5 or --test FILE" if fitted.passes is None else "--test FILE"
        remark += f" For honest ones, add {flags}."
    console.show(
        data_section(data),
        *([_trace_section(visits)] if visits else []),
        model_section(model, record),
        certificate_section(model.certificate),
        quality_section({"Training rows": fitted.training, **held_out}, [remark]),
        *([effects_section(record.effects, COLUMNS_SHOWN)] if record.effects else []),
    )
    console.say(f"Saved the model to {output}." if output else "To save the model, add -o FILE.")


def print_impossible(proof: Separability, recipe: Recipe, data: Dataset, as_json: bool) -> None:
    """The method's problem has no solution on this data, which is an answer and no error."""
    steps = fit_steps(data.rows.X, recipe.scale, recipe.degree)[0]
    choices = Choices(zero_based=data.choices.zero_based)
    finding = Finding(with_choices(proof, choices), data.rows, steps=steps)
    if as_json:
        console.print_json({**finding.figures(), "data": data_figures(data), "output": None})
        return
    console.show(data_section(data), finding.section())
    if isinstance(recipe.estimator, linsep.HardMarginSVM):
        console.say("There is no hard margin, so no model. --method svm fits such data.")
    else:
        console.say("There is no finite optimum, so no model. Give -C a finite number.")


def _visits(model: Model, data: Dataset) -> list[dict[str, Any]]:
    trace = getattr(model.estimator, "trace_", None)
    if trace is None:
        return []
    columns = {name: trace[name].tolist() for name in trace.dtype.names}
    columns["line"] = data.rows.lines[trace["row"]].tolist()
    return [dict(zip(columns, visit, strict=True)) for visit in zip(*columns.values(), strict=True)]


def _trace_section(visits: list[dict[str, Any]]) -> Section:
    def written(value: float | list[Any]) -> str:
        if isinstance(value, list):
            return f"({', '.join(map(written, value))})"
        return f"{value + 0:.6g}"  # Adding 0 turns -0 into 0.

    header = ["Problem", "Sweep", "Line", "Signed score", "Updated", "θ = (w, b) afterwards"]
    rows = [
        [
            visit.get("problem", 0) + 1,
            visit["sweep"],
            visit["line"],
            written(visit["signed_score"]),
            "yes" if visit["updated"] else "no",
            written(visit["theta"]),
        ]
        for visit in visits
    ]
    first = 0 if "problem" in visits[0] else 1
    return Section("Visits", [Table(header[first:], [row[first:] for row in rows])])
