"""Solve (S + ridge I) w = b by passes over the rows, for sparse data too large to factor."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, lsqr

from linsep.runtime.arrays import Floats
from linsep.runtime.budget import Budget
from linsep.solvers.classical.columns import column_squares
from linsep.solvers.classical.scatter import Scatter

# These steps cannot find the rank of S, so the "auto" ridge is always there: this share of a
# typical column's squares.
AUTO_SHARE = 1e-4
# They stop at this relative residual, or after this many steps.
TOLERANCE = 1e-9
MOST_STEPS = 20_000
# In wide data, only a column with this many times the typical squares is scaled down.
HEAVY = 2.0**20


class ConjugateGradients:
    """From 0 the steps stay in the range of S, so they find the w that is shortest once scaled.

    Tall data has every column scaled, which saves steps. Wide data has many exact fits to choose
    from, so it keeps its units, but for columns so large that their weights add nothing to ‖w‖.
    """

    def __init__(self, scatter: Scatter, ridge: float | None, budget: Budget) -> None:
        self.scatter, self.budget = scatter, budget
        squares = column_squares(scatter.matrix, scatter.weights)
        typical = float(np.median(squares[squares > 0])) if squares.any() else 1.0
        self.ridge = AUTO_SHARE * typical if ridge is None else ridge
        if scatter.matrix.n_rows < squares.size:
            squares = np.maximum(squares, HEAVY * typical)
        self.scale = 1 / np.sqrt(np.where(squares > 0, squares, typical) + self.ridge)

    def solve(self, b: Floats) -> tuple[Floats, bool]:
        """w, and whether it reached the tolerance."""
        try:
            return self._solve(b)
        except InterruptedError:  # Another thread has failed or met Ctrl-C, and reports that.
            return np.zeros_like(b), False

    def _solve(self, b: Floats) -> tuple[Floats, bool]:
        projected = True
        if not self.ridge and self.scatter.totals.size > 1:  # Only then can b leave the range.
            b, projected = self._in_range(b)

        def times(v: Floats) -> Floats:
            self._count_step()
            w = self.scale * v
            return self.scale * (self.scatter.times(w) + self.ridge * w)

        operator = LinearOperator((b.size, b.size), times, dtype=np.float64)
        v, failed = cg(operator, self.scale * b, rtol=TOLERANCE, maxiter=MOST_STEPS)
        return self.scale * v, projected and not failed

    def _in_range(self, b: Floats) -> tuple[Floats, bool]:
        """The combination of the rows' deviations from their means that is nearest to b."""
        scatter = self.scatter

        def combine(u: Floats) -> Floats:
            self._count_step()
            return scatter.deviation_sum(u)

        shape = (b.size, scatter.matrix.n_rows)
        operator = LinearOperator(shape, combine, rmatvec=scatter.deviations, dtype=np.float64)
        u, _, steps, *_ = lsqr(
            operator, b, atol=TOLERANCE, btol=TOLERANCE, conlim=np.inf, iter_lim=MOST_STEPS
        )
        return combine(u), steps < MOST_STEPS

    def _count_step(self) -> None:
        if not self.budget.spend():
            raise InterruptedError  # The only way out of SciPy's loops.
        self.budget.report("conjugate gradients")
