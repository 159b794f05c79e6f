"""The HTML report: one page that needs no script, no network and no other file."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import linsep
from linsep.report import sections
from linsep.report.claims import certificate_section
from linsep.report.effects import Effect, rank_columns
from linsep.report.metrics import Quality
from linsep.report.model import Model, Scored
from linsep.report.reasons import NO_COLUMN, find_reasons
from linsep.report.record import Record
from linsep.report.rows import Rows
from linsep.report.text import Table, amount, counted, percent, printable, some
from linsep.runtime.arrays import Features, Ints

try:
    import jinja2

    from linsep.report.boundary import draw_boundary
    from linsep.report.histograms import draw_scores
except ModuleNotFoundError as error:
    raise ImportError(f"The report needs {error.name}: pip install 'linsep[report]'") from None

WORST_ROWS = 10
# A mistake's reasons are the first few of its largest pushes that favour the wrong class.
REASONS_A_ROW = 2
PUSHES_SEARCHED = 15
COLUMNS_SHOWN = 15
COLUMNS_IN_SUMMARY = 3


@dataclass(frozen=True)
class Page:
    model: Model
    file: str
    rows: Rows
    features: Features
    scored: Scored

    @cached_property
    def record(self) -> Record:
        return Record.of(self.model)

    @cached_property
    def seen(self) -> bool:
        return self.record.was_fitted_on(self.scored)

    @cached_property
    def quality(self) -> Quality:
        return self.scored.quality(self.model.positive)

    @cached_property
    def effects(self) -> list[Effect]:
        return self.record.effects or rank_columns(self.model, self.features, self.rows.counts)

    @property
    def subject(self) -> str:
        return self.model.choices.label or "the class"

    @property
    def short_name(self) -> str:
        return Path(self.file).name

    def render(self, model_file: str) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("linsep.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: printable(value) if type(value) is str else value,
        )
        environment.filters.update(percent=percent, amount=amount)
        model, qualities = self.model, self._qualities()
        return environment.get_template("page.html").render(
            page=self,
            version=linsep.__version__,
            model_name=Path(model_file).name,
            summary=self.summary(),
            qualities=qualities,
            quality=sections.quality_section(qualities, baseline_of=next(iter(qualities))),
            classes=sections.classes_table(self.quality),
            scores=draw_scores(model, self.scored),
            boundary=draw_boundary(model, self.rows, self.scored),
            effects=[effect for effect in self.effects[:COLUMNS_SHOWN] if effect.effect],
            effect_meaning=sections.EFFECT_MEANING,
            confusion=sections.confusion_table(self.quality),
            is_matrix=len(self.quality.classes) <= sections.MOST_IN_MATRIX,
            worst=self._worst_rows(),
            description=sections.model_section(model, self.record),
            certificate=certificate_section(model.certificate),
            recheck=self._recheck_command(model_file),
        )

    def figures(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "summary": self.summary(),
            "training_rows": self.seen,
            **self.quality.figures(),
            "columns": [vars(effect) for effect in self.effects],
        }

    def summary(self) -> list[str]:
        quality, n_columns = self.quality, self.model.first_step.n_features_in_
        right, baseline = quality.value("accuracy"), quality.baseline("accuracy")
        commonest = quality.classes[quality.commonest]
        weighted = "" if self.rows.weights is None else ", by weight"
        useless = "" if right > baseline else ", so by this measure the model adds nothing"
        sentences = [
            f"This model predicts {self.subject} from {counted(n_columns, 'column')}. "
            f"On the {counted(quality.rows, 'row')} of {self.short_name}, it is right "
            f"{percent(right)} of the time{weighted}. Always answering “{commonest}” would be "
            f"right {percent(baseline)} of the time{useless}.",
            self._trust(),
        ]
        if leading := [e.column for e in self.effects[:COLUMNS_IN_SUMMARY] if e.effect]:
            sentences.append(f"Its answers depend most on {some(leading)}.")
        return sentences

    def _recheck_command(self, model_file: str) -> str:
        data = self.file if self.seen else self.record.file
        data = "TRAINING_DATA" if data in (None, "standard input") else data
        return shlex.join(["linsep", "verify", model_file, str(data), *self.record.reading_flags])

    def _trust(self) -> str:
        if not self.seen:
            return "That is a fair guide to new rows if the model was fitted on none of these."
        validation, test = self.record.validation, self.record.test
        if test is not None:
            name, right = Path(self.record.test_file or "").name, percent(test.value("accuracy"))
            fairer = f"On the test file {name}, it was right {right} of the time."
        elif validation is not None:
            fairer = f"Cross-validation puts it at {percent(validation.value('accuracy'))}."
        else:
            fairer = "For honest ones, report on other rows, or fit with --cv 5."
        return f"{sections.SEEN} {fairer}"

    def _qualities(self) -> dict[str, Quality]:
        own = {"Training rows" if self.seen else "This file": self.quality}
        return own | sections.held_out_qualities(self.record)

    def _worst_rows(self) -> Table | None:
        """The mistakes that the model was surest of, with the columns that misled it."""
        scored, has_reasons = self.scored, self.model.has_weights
        wrong = np.flatnonzero((scored.truth != scored.predicted) & (scored.weights > 0))
        if not wrong.size:
            return None
        if len(self.model.classes) == 2:
            sureness = np.abs(scored.scores[wrong, 1] - self.model.choices.threshold)
            title, shown = "Score", scored.scores[:, 1]
        else:
            title, shown = "Lead", scored.leads()
            sureness = -shown[wrong]
        worst = wrong[np.argsort(-sureness, kind="stable")[:WORST_ROWS]]
        columns = {
            "Line": self.rows.lines[worst].tolist(),
            "True class": [scored.classes[place] for place in scored.truth[worst]],
            "Predicted": [scored.classes[place] for place in scored.predicted[worst]],
            title: [f"{value:#.3g}" if np.isfinite(value) else "n/a" for value in shown[worst]],
            **({"Mostly because of": self._reasons(worst)} if has_reasons else {}),
        }
        return Table(list(columns), list(zip(*columns.values(), strict=True)))

    def _reasons(self, rows: Ints) -> list[str]:
        predicted, mean = self.scored.predicted[rows], self.record.mean_row
        found = find_reasons(self.model, self.features[rows], predicted, PUSHES_SEARCHED, mean)
        return [
            "; ".join(
                self._cell(int(row), int(column))
                for column in columns[(columns != NO_COLUMN) & (pushes > 0)][:REASONS_A_ROW]
            )
            for row, columns, pushes in zip(rows, found.columns, found.pushes, strict=True)
        ]

    def _cell(self, row: int, column: int) -> str:
        (name,), value = self.model.column_names(np.array([column])), self.rows.X[row, column]
        if value is None:
            return f"{name} is missing"
        return f"{name} = {value:.10g}" if isinstance(value, float) else f"{name} = {value}"
