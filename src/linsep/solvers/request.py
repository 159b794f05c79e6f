"""What a solver is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.joint import JointObjective
from linsep.certificates.losses import LOGISTIC
from linsep.runtime.arrays import Floats
from linsep.runtime.budget import Budget

Objective: TypeAlias = BinaryObjective | JointObjective


def likely_objective(objective: Objective, mass: float) -> float:
    """A guess from Σα, to make a gap relative.

    The optimum is at least Σα / 2, and for the hinges seldom far above. A logistic one is about
    three times that.
    """
    return mass * (1.5 if objective.loss is LOGISTIC else 0.5)


class Candidate(NamedTuple):
    """A guess at the optimum, from both sides. Nothing about it is trusted.

    `theta` is a plane in the matrix's centred coordinates. `pull` is the dual point as the force
    of each row on its score: α y for two classes. For joint classes both have a line a class.
    """

    theta: Floats
    pull: Floats
    solver: str


@dataclass(frozen=True)
class Request:
    tol: float
    budget: Budget
    seed: int = 0
    start: Candidate | None = None
    compile_dense_steps: bool = False  # Whether that gains enough to be worth the compiler's time.


# A solver yields a candidate whenever it believes that it is within `tol`, and goes on if asked
# for another. When it can do no better, or the budget runs out, it yields what it has and ends.
Solver: TypeAlias = Callable[[Any, Request], Iterator[Candidate]]
