from typing import Annotated

from linsep.cli import console
from linsep.cli.failures import about, in_flags
from linsep.cli.flags import DataPath, Group, Json, Metric, Positive, Reading, Roles, judging
from linsep.cli.methods import METHODS, Parameters, takes
from linsep.cli.values import find_class

# On inseparable rows a method that sweeps never stops by itself, and gains nothing by going on. So
# it gets about this many visits to rows, within these limits on its sweeps.
VISITS = 2_000_000
FEWEST_SWEEPS, MOST_SWEEPS = 10, 1000


def compare(
    data: DataPath,
    *,
    as_json: Json = False,
    roles: Roles,
    cv: Annotated[int, judging(min=2, metavar="K", help="The number of folds: 5 by default.")] = 5,
    group: Group = None,
    metric: Metric = None,
    positive: Positive = None,
    reading: Reading,
) -> None:
    """Cross-validate every method on the same folds, with scaled columns."""
    import linsep
    from linsep.cli.data import read_training
    from linsep.cli.views import data_figures, data_section, warn_of_suspects
    from linsep.report.comparison import Comparison
    from linsep.report.folds import make_folds
    from linsep.report.training import Recipe, cross_validate

    with console.working("Reading"):
        training = read_training(data, reading, roles, group)
    classes = training.classes()
    chosen = find_class(positive, classes, "--positive")
    warn_of_suspects(training)
    with about(training.name):
        make_folds(training.rows, cv, Recipe.seed)  # Or bad folds would be blamed on each method.

    sweeps = min(max(VISITS // len(training.rows), FEWEST_SWEEPS), MOST_SWEEPS)
    comparison = Comparison(metric or "accuracy", sweeps)
    for method in METHODS:
        does_sweep = takes(method, "shuffle")
        parameters = Parameters(max_iter=sweeps if does_sweep else None)
        recipe = Recipe(
            parameters.estimator(method, classes), scale=True, positive=chosen, folds=cv
        )
        try:
            with console.working(f"Cross-validating {method}"):
                comparison.results[method] = cross_validate(recipe, training.rows)
        except linsep.NotSeparableError:
            comparison.refusals[method] = "the classes are not separable"
        except ValueError as error:
            comparison.refusals[method] = in_flags(str(error))
    if not comparison.results:
        raise ValueError(f"{training.name}: {comparison.refusals['svm']}")
    if as_json:
        console.print_json({"data": data_figures(training), **comparison.figures()})
    else:
        console.show(data_section(training), comparison.section())
