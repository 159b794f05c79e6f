import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from linsep.cli import console
from linsep.cli.console import Status
from linsep.cli.failures import about
from linsep.cli.flags import (
    DataPaths,
    Degree,
    Group,
    Json,
    Metric,
    Positive,
    Reading,
    Roles,
    Streaming,
    judging,
    output_flag,
)
from linsep.cli.methods import METHODS, Method, Parameters
from linsep.cli.outputs import check_output
from linsep.cli.values import find_class, number_or_word

if TYPE_CHECKING:
    from linsep.cli.dataset import Dataset
    from linsep.cli.fitting import Fitted
    from linsep.report.training import Recipe

Plan = Callable[["Dataset"], "Recipe"]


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

    def check_need_no_folds(self, searches_C: bool) -> None:
        asked = {
            "--cv": self.cv,
            "-C auto": searches_C,
            "--threshold auto": self.cut == "auto",
            "--calibrate": self.calibrate,
        }
        if flag := next((flag for flag, is_on in asked.items() if is_on), None):
            raise ValueError(
                f"{flag} needs all the rows at once, but DATA is read in parts. Leave it out, and "
                "judge the model with --test FILE."
            )


def fit(
    data: DataPaths,
    *,
    output: Annotated[str | None, output_flag(help="Save the model here.")] = None,
    method: Method = "svm",
    scale: Annotated[bool, Option("--scale", help="Standardise the numeric columns.")] = False,
    degree: Degree = 1,
    as_json: Json = False,
    roles: Roles,
    checks: Judging,
    parameters: Parameters,
    reading: Reading,
    streaming: Streaming,
) -> Status:
    """Fit a model to a table, prove it optimal, and save it."""
    check_output(output, *data, checks.test, parameters.warm_start)
    checks.check(parameters.C == "auto")
    parameters.check_apply_to(method)

    import linsep
    from linsep.cli import fitting

    plan = partial(_recipe, method, parameters, checks, scale, degree)
    fitted: Fitted | None
    if streaming.applies_to(data):
        checks.check_need_no_folds(parameters.C == "auto")
        _check_works_in_parts(method)
        training, fitted = _fit_in_parts(data, plan, scale, checks.test, roles, reading, streaming)
    else:
        training, fitted = _fit_whole(data[0], plan, checks, roles, reading, as_json)
    if fitted is None:
        return Status.NEGATIVE
    if output:
        record = replace(fitted.record, reading_flags=reading.as_typed())
        linsep.save(record.attached_to(fitted.model).saved, output)
    fitting.print_fit(fitted, training, output, as_json)
    certificate = fitted.model.certificate
    return Status.DONE if certificate is None or certificate.certified else Status.NO_PROOF


def _fit_whole(
    path: str, plan: Plan, checks: Judging, roles: Roles, reading: Reading, as_json: bool
) -> tuple["Dataset", "Fitted | None"]:
    """There is no fit if the method's problem has no solution, which is then printed."""
    import linsep
    from linsep.cli import fitting
    from linsep.cli.data import read_labelled, read_training
    from linsep.cli.views import evaluation, warn_of_suspects

    with console.working("Reading"):
        training = read_training(path, reading, roles, checks.group)
        test = checks.test and read_labelled(checks.test, reading, training.expected(), None)
    recipe = plan(training)
    warn_of_suspects(training)
    try:
        with about(training.name):
            fitted = fitting.fit_and_judge(recipe, training, bool(checks.cv))
    except (linsep.NotSeparableError, linsep.SeparationError) as error:
        fitting.print_impossible(error.proof, recipe, training, as_json)
        return training, None
    if test:
        with console.working("Testing"):
            fitted = fitting.tested(fitted, evaluation(fitted.model, test, fitted.model.positive))
    return training, fitted


def _fit_in_parts(
    paths: list[str],
    plan: Plan,
    scale: bool,
    test: str | None,
    roles: Roles,
    reading: Reading,
    streaming: Streaming,
) -> tuple["Dataset", "Fitted"]:
    from linsep.cli.fitting import tested
    from linsep.cli.long_scoring import evaluate_long
    from linsep.cli.long_training import fit_long, read_long_training
    from linsep.cli.runs import open_files, reading_in_parts
    from linsep.cli.views import warn_of_suspects

    named = [roles.label, roles.weight, *(roles.drop or ()), *(roles.categorical or ())]
    with reading_in_parts(streaming):
        with console.working("Reading"):
            files = open_files(paths, reading, streaming, named)
            test_files = test and open_files([test], reading, streaming, files.columns)
            training = read_long_training(files, reading, roles, scale)
        recipe = plan(training.data)
        warn_of_suspects(training.data)
        fitted = fit_long(recipe, training)
        if test_files:
            with console.working("Testing"):
                model = fitted.model
                found = evaluate_long(model, test_files, reading, None, model.positive)
                fitted = tested(fitted, found)
    return training.data, fitted


def _check_works_in_parts(method: str) -> None:
    import linsep

    if getattr(linsep, METHODS[method])()._needs_all_rows():
        raise ValueError(
            f"--method {method} needs all the rows at once, but DATA is read in parts. Choose "
            "another, such as svm."
        )


def _recipe(
    method: str, parameters: Parameters, checks: Judging, scale: bool, degree: int, data: "Dataset"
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
