"""Is the margin wider than shuffled labels would give?"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.losses import HINGE
from linsep.certificates.penalty import Penalty
from linsep.certificates.separation.question import Question
from linsep.estimators.parameters import COUNT, SHARED_RULES
from linsep.matrix.storage import as_matrix
from linsep.proofs.separability import checked_data, require_two_classes
from linsep.runtime.budget import Budget
from linsep.solvers.request import Request
from linsep.solvers.separation.decide import decide
from linsep.solvers.separation.hard_margin import solve_hard_margin

# The gap to which each margin is found.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class MarginTest:
    """The widest margin of the true labels and of each shuffle. It is 0 for inseparable rows.

    `separable_share` is the share of the shuffles that a plane separates. `p_value` is the share
    of all these labellings, the true one included, whose margin may be at least the true one.
    """

    margin: float
    separable_share: float
    p_value: float
    shuffled_margins: tuple[float, ...] = field(repr=False)


def margin_test(
    X: Any, y: Any, permutations: int = 200, random_state: Any = 0, time_limit: float | None = None
) -> MarginTest:
    """A permutation test of the hard margin, for two classes.

    With few rows for the columns any labelling is separable, and only an unusually wide margin
    means something. Margins depend on the units of the columns. If `time_limit` seconds do not
    suffice, this raises `TimeoutError`, since a test cut short by its own results would be biased.
    """
    COUNT.check("permutations", permutations)
    SHARED_RULES["random_state"].check("random_state", random_state)
    rng = np.random.default_rng(random_state)
    with checked_data(X, y, time_limit) as (training, budget):
        require_two_classes(training, "Test one class against the rest, or a pair.")
        question = Question(training.X, training.labels, (0, 1))
        caps = np.full(training.labels.size, np.inf)
        objective = BinaryObjective(as_matrix(training.X), caps, caps, HINGE, Penalty(0.0, True))
        true = _margin(question, objective, budget)
        shuffles = [
            _margin(replace(question, labels=rng.permutation(question.labels)), objective, budget)
            for _ in range(permutations)
        ]
    separable, lower, upper = np.array(shuffles).T
    as_wide = np.count_nonzero(upper >= true[1])
    p_value = (1 + as_wide) / (1 + permutations)
    return MarginTest(true[1], float(separable.mean()), float(p_value), tuple(lower.tolist()))


def _margin(
    question: Question, objective: BinaryObjective, budget: Budget
) -> tuple[bool, float, float]:
    """Whether the rows are separable, and proved bounds on their widest margin."""
    proof, lower, upper = decide(question, budget), 0.0, 0.0
    if proof.separable:
        objective = replace(objective, signs=2.0 * question.labels - 1)
        found = solve_hard_margin(objective, Request(TOLERANCE, budget), proof)
        with np.errstate(divide="ignore"):
            lower, upper = (1 / np.sqrt([2 * found.objective, 2 * found.lower_bound])).tolist()
    if budget.out_of_time:
        raise TimeoutError("The margin test ran out of time. Raise time_limit, or shuffle less.")
    return bool(proof), lower, upper
