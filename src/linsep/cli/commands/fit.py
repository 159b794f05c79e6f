import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from linsep.cli import console
from linsep.cli.console import Status
from linsep.cli.failures import about
from linsep.cli.flags import (
    DataPath,
    Degree,
    Group,
    Json,
    Metric,
    Positive,
    Reading,
    Roles,
    judging,
)
from linsep.cli.methods import Method, Parameters
from linsep.cli.outputs import check_output
from linsep.cli.values import find_class, number_or_word

if TYPE_CHECKING:
    from linsep.cli.dataset import Dataset
    from linsep.report.training import Recipe


@dataclass(frozen=True)
class Judging:
    cv: Annotated[int | None, judging(min=2, metavar="K", help="Cross-validate on K folds.")] = None
    test: Annotated[str | None, judging(metavar="FILE", help="Rows to judge it on.")] = None
    group: Group = None
    metric: Metric = None
    positive: Positive = None
    threshold: Annotated[
        str | None,
        judging(metavar="X|auto", help="The score from which the later of two classes is chosen."),
    ] = None
    calibrate: Annotated[bool, judging("--calibrate", help="Learn probabilities too.")] = False

    @property
    def cut(self) -> Any:
        return 0.0 if self.threshold is None else number_or_word(self.threshold)

    def check(self, searches_C: bool) -> None:
        if self.cut != "auto" and not (isinstance(self.cut, float) and math.isfinite(self.cut)):
            raise ValueError(f"--threshold must be a number or auto, not {self.threshold!r}.")
        if self.cut == "auto" and self.metric == "auc":
            raise ValueError(
                "--threshold auto cannot maximise auc, which no threshold changes. "
                "Choose another --metric."
            )
        if self.group and not (self.cv or searches_C or self.cut == "auto" or self.calibrate):
            raise ValueError("--group shapes the folds, and there are none. Add --cv 5.")


def fit(
    data: DataPath,
    *,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Save the model here.")
    ] = None,
    method: Method = "svm",
    scale: Annotated[bool, Option("--scale", help="Standardise the numeric columns.")] = False,
    degree: Degree = 1,
    as_json: Json = False,
    roles: Roles,
    checks: Judging,
    parameters: Parameters,
    reading: Reading,
) -> Status:
    """Fit a model to a table, prove it optimal, and save it."""
    check_output(output, data, checks.test, parameters.warm_start)
    checks.check(parameters.C == "auto")
    parameters.check_apply_to(method)

    import linsep
    from linsep.cli import fitting
    from linsep.cli.data import read_labelled, read_training
    from linsep.cli.views import warn_of_suspects

    with console.working("Reading"):
        training = read_training(data, reading, roles, checks.group)
        test = checks.test and read_labelled(checks.test, reading, training.expected(), None)
    recipe = _recipe(training, method, parameters, checks, scale, degree)
    warn_of_suspects(training)
    try:
        with about(training.name):
            fitted = fitting.fit_and_judge(recipe, training, bool(checks.cv))
    except (linsep.NotSeparableError, linsep.SeparationError) as error:
        fitting.print_impossible(error.proof, recipe, training, as_json)
        return Status.NEGATIVE
    if test:
        fitted = fitting.tested(fitted, test)
    if output:
        record = replace(fitted.record, reading_flags=reading.as_typed())
        linsep.save(record.attached_to(fitted.model).saved, output)
    fitting.print_fit(fitted, training, output, as_json)
    certificate = fitted.model.certificate
    return Status.DONE if certificate is None or certificate.certified else Status.NO_PROOF


def _recipe(
    data: "Dataset", method: str, parameters: Parameters, checks: Judging, scale: bool, degree: int
) -> "Recipe":
    from linsep.report.training import DEFAULT_FOLDS, Recipe

    classes = data.classes()
    if checks.threshold is not None and len(classes) > 2:
        raise ValueError(f"--threshold needs two classes, but {data.name} has {len(classes)}.")
    return Recipe(
        parameters.estimator(method, classes),
        scale=scale,
        degree=degree,
        search_C=parameters.C == "auto",
        threshold=checks.cut,
        calibrate=checks.calibrate,
        metric=checks.metric or "accuracy",
        positive=find_class(checks.positive, classes, "--positive"),
        folds=checks.cv or DEFAULT_FOLDS,
        seed=parameters.random_state or 0,
    )
