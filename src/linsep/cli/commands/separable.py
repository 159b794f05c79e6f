from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import linsep
from linsep.cli import console
from linsep.cli.console import Status
from linsep.cli.failures import about
from linsep.cli.flags import DataPath, Json, Reading, Roles, output_flag
from linsep.cli.outputs import check_output
from linsep.cli.values import find_class

if TYPE_CHECKING:
    from linsep.cli.dataset import Dataset
    from linsep.report.verdicts import Finding

_STATUS_OF_VERDICT = {"separable": Status.DONE, "undecided": Status.NO_PROOF}


def separable(
    data: DataPath,
    *,
    output: Annotated[str | None, output_flag(metavar="PROOF", help="Save the proof here.")] = None,
    permutations: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Set the margin beside those of N shuffles of the labels."),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="Ask only about this class against the rest.")
    ] = None,
    multi_class: Annotated[
        Literal["ovr", "ovo", "joint"],
        Option(metavar="NAME", help="Of several classes: ovr, ovo (each pair) or joint."),
    ] = "ovr",
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Then answer undecided.")
    ] = None,
    as_json: Json = False,
    roles: Roles,
    reading: Reading,
) -> Status:
    """Decide, exactly, whether a plane can split the classes. Exits with 1 if none can."""
    check_output(output, data)

    from linsep.cli.data import read_training
    from linsep.cli.views import data_figures, data_section, warn_of_suspects
    from linsep.report.verdicts import overall_verdict, summary_section

    with console.working("Reading"):
        training = read_training(data, reading, roles)
    classes = training.classes()
    chosen = find_class(positive, classes, "--positive")
    if chosen is not None and multi_class != "ovr":
        raise ValueError("--positive sets one class against the rest, so leave out --multi-class.")
    scheme = multi_class if len(classes) > 2 and chosen is None else None
    if scheme and (permutations or (output and scheme != "joint")):
        flag, other = ("--permutations", "") if permutations else ("-o", ", or --multi-class joint")
        raise ValueError(
            f"{flag} needs a single question, but {training.name} has {len(classes)} classes. "
            f"Add --positive CLASS{other}."
        )
    warn_of_suspects(training)
    training = replace(training, choices=replace(training.choices, positive=chosen))
    with console.working("Deciding"), about(training.name):
        findings = _decide(training, scheme, permutations, time_limit)

    verdict = overall_verdict(findings)
    saved = output if verdict != "undecided" else None
    if saved:
        linsep.save(findings[0].proof, saved)
    if as_json:
        figures = [finding.figures() for finding in findings]
        whole = figures[0] if len(findings) == 1 else {"verdict": verdict, "by_class": figures}
        console.print_json({**whole, "data": data_figures(training), "output": saved})
    else:
        result = findings[0].section() if len(findings) == 1 else summary_section(findings)
        console.show(data_section(training), result)
        if output:
            console.say(f"Saved the proof to {saved}." if saved else "There is no proof to save.")
    return _STATUS_OF_VERDICT.get(verdict, Status.NEGATIVE)


def _decide(
    data: "Dataset", scheme: Any, permutations: int | None, time_limit: float | None
) -> list["Finding"]:
    from linsep.report.training import fit_steps
    from linsep.report.verdicts import Finding, labels_asked_about
    from linsep.store.choices import with_choices

    rows = data.rows.counted()  # Weights other than 0 cannot change a verdict.
    steps, X = fit_steps(rows.X, scale=False, degree=1)
    choices = replace(data.choices, encoder=steps[0] if steps else None)
    y, shuffles = labels_asked_about(rows.y, choices.positive), None
    if scheme:
        by_class = linsep.separability_by_class(X, y, scheme, weak=True, time_limit=time_limit)
        proofs = list(by_class.values())
    else:
        proofs = [linsep.separability(X, y, weak=True, time_limit=time_limit)]
    if permutations and proofs[0].separable is not None:
        try:
            shuffles = linsep.margin_test(X, y, permutations, time_limit=time_limit)
        except TimeoutError:
            console.warn("The shuffles ran out of time, so only the verdict follows.")
    return [Finding(with_choices(proof, choices), rows, shuffles) for proof in proofs]
