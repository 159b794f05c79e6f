"""What a solver is given, and what it gives back."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from linsep.certificates.objective import Objective
from linsep.data.matrix import SECONDS_A_UNIT
from linsep.runtime.arrays import UNDERFLOW, Array, Floats
from linsep.runtime.budget import Budget

# The error in θ is about the square root of the gap, so an exact solve goes on to this.
EXACT_GAP = 1e-15
# How far the scores of a start are taken to be off, if nothing more is known of it.
USUAL_REACH = 0.5
# A kernel returns after about this much work, so that time limits and Ctrl-C are kept.
QUOTA = 0.2 / SECONDS_A_UNIT
# A method often picks up after a slow start, so it gets this share of its rival's work in any case.
TRIAL_SHARE = 0.2


class Candidate(NamedTuple):
    """A guess at the optimum, from both sides. Nothing about it is trusted.

    `theta` has a row for each plane, in the matrix's centred coordinates. `dual` has the signed
    dual variables u, likewise. A start that knows none has zeros. `reach` is about how far its
    scores may be from the optimum's.
    """

    theta: Floats
    dual: Array
    solver: str
    reach: float = USUAL_REACH

    def of_planes(self, planes: slice) -> "Candidate":
        return self._replace(theta=self.theta[planes], dual=self.dual[planes, :])


@dataclass(frozen=True)
class Request:
    """`exact` asks for the optimum as closely as doubles allow, whatever `tol` is."""

    tol: float
    budget: Budget
    seed: int = 0
    start: Candidate | None = None
    exact: bool = False
    is_for_a_start: bool = False  # No proof will be asked for, so only θ matters.

    @property
    def aim(self) -> float:
        """The gap at which to offer a first candidate."""
        return EXACT_GAP if self.exact else self.tol

    def exactly(self) -> "Request":
        return replace(self, exact=True)


# A solver yields a candidate whenever it believes that it is within `tol`, and goes on if asked
# for another. When it can do no better, or the budget runs out, it yields what it has and ends.
Solver: TypeAlias = Callable[[Objective, Request], Iterator[Candidate]]


class Progress:
    """A method's least gap so far, against its work, and how many candidates were refused."""

    def __init__(self) -> None:
        self.work, self.is_record, self.n_refused = 0.0, True, 0
        self._works: list[float] = []
        self._gaps: list[float] = []

    def note(self, work: float, gap: float) -> None:
        self.work += work
        least = self._gaps[-1] if self._gaps else math.inf
        self.is_record = gap < 0.99 * least
        self._works.append(self.work)
        self._gaps.append(min(least, gap))

    def work_to_go(self, aim: float) -> float:
        """Until the gap is at `aim`, if it falls on as it did in the later half of the work."""
        half = max(bisect_right(self._works, self.work / 2) - 1, 0)
        if not self._gaps or not 0 < self._gaps[-1] < self._gaps[half] < math.inf:
            return math.inf
        fall = math.log(self._gaps[half] / self._gaps[-1])
        return (self.work - self._works[half]) * math.log(max(self._gaps[-1] / aim, 1)) / fall

    def is_beaten(self, aim: float, rival_work: Callable[[], float]) -> bool:
        """Whether another method would be sooner. Its work is asked for only if in doubt."""
        if self.n_refused > 1:  # It misjudges its own gap, so its rate tells nothing.
            return self.work > rival_work()
        to_go = self.work_to_go(aim)
        if len(self._works) < 2 or to_go <= self.work / 2:
            return False
        rival = rival_work()
        return self.work > TRIAL_SHARE * rival and (to_go > rival or self.work > 4 * rival)


def origin(objective: Objective) -> Candidate:
    """The allowed planes that are nearest to 0."""
    theta = objective.penalty.clip(np.zeros(objective.shape))
    return Candidate(theta, objective.loss.xp.zeros_like(objective.loss.targets), "none", math.inf)


def likely_objective(objective: Objective, alpha_sum: float) -> float:
    return objective.loss.objective_per_multiplier * alpha_sum + UNDERFLOW
