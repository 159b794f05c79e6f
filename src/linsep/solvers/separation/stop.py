"""How a search ends when its time is up."""

from linsep.certificates.separation.rows import Tick
from linsep.runtime.budget import Budget
from linsep.solvers.separation.nearest import Estimate


class OutOfTime(Exception):
    """`nearest` holds the rows and weights that came closest to balancing, if any did."""

    nearest: Estimate | None = None


def tick_of(budget: Budget) -> Tick:
    def tick() -> None:
        if budget.out_of_time:
            raise OutOfTime

    return tick
