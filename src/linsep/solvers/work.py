"""About how much work each method takes on a problem, in the units of `data.matrix`.

The estimates are right to a factor of two or three where the number of steps is known, and that is
enough: the methods that they choose between usually differ by far more.
"""

import math

from linsep.certificates.objective import Objective
from linsep.data.matrix import CALL, SECONDS_A_UNIT, Matrix
from linsep.solvers import active_set, quasi_newton, systems
from linsep.solvers.dual_descent import sweep_work, tied_curvatures
from linsep.solvers.hessians import factor_work, inverse_work
from linsep.solvers.multipliers import mean_cost
from linsep.solvers.newton import ARRAY_SCORE, array_step_work
from linsep.solvers.preconditioners import preconditioners

# Steps of the method of multipliers from nothing, and of the interior point method.
HINGE_STEPS, SQUARED_HINGE_STEPS, INTERIOR_STEPS = 40, 15, 25
# The passes that a first-order method takes at best.
LEAST_PASSES = 10
# Descent on a hinge takes this many more for each unit of stiffness.
PASSES_A_STIFFNESS = 2.0
# Past this stiffness, rows that are classed well no longer count, and the passes stop growing.
MOST_STIFFNESS = 100
# With more columns than rows, few multipliers come near c, so descent feels little stiffness.
# Steps in the weights, with no Hessian to guide them, feel far more.
WIDE_DUAL_STIFFNESS, WIDE_PRIMAL_STIFFNESS = 3, 1000
# A product of dense rows in single precision takes this share of the time.
SINGLE_SHARE = 0.5
# Where the Hessian is near its diagonal, L-BFGS takes this many, times the stiffness's fourth root.
DIAGONAL_PASSES = 25
# Newton's steps there grow as its cube root between these. The squared hinge's start at half.
LEAST_FELT_STIFFNESS, MOST_FELT_STIFFNESS = 4, 1000
# With fewer rows than this for each unknown, or scores in all, a sample saves less than it costs.
TALL_ROWS_AN_UNKNOWN, TALL_SCORES = 32, 25_000
# A sample's plane is off by about √(d/n), so a few times √(n d) rows may yet cross the margin.
ROWS_IN_DOUBT = 10


def is_tall(objective: Objective) -> bool:
    n_rows, (k, width) = objective.matrix.n_rows, objective.shape
    return n_rows > max(TALL_ROWS_AN_UNKNOWN * k * width, TALL_SCORES / k)


def stiffness(objective: Objective) -> float:
    """A typical c ‖z‖². A first-order method's passes grow with its square root."""
    squares = objective.matrix.typical_squares
    return mean_cost(objective) * float(squares @ objective.penalty.inverse_ridge)


def likely_passes(objective: Objective, most_if_wide: float = WIDE_DUAL_STIFFNESS) -> float:
    most = most_if_wide if objective.matrix.width > objective.matrix.n_rows else MOST_STIFFNESS
    return LEAST_PASSES * math.sqrt(1 + min(stiffness(objective), most))


def by_descent(objective: Objective) -> float:
    """With few rows for each column, the classes nearly separate, and most rows are soon aside."""
    loss, rows_a_column = objective.loss, objective.matrix.n_rows / objective.matrix.width
    if not loss.is_piecewise_quadratic:
        most = math.inf if loss.is_joint else LEAST_PASSES * math.sqrt(1 + rows_a_column)
        return min(likely_passes(objective), most) * sweep_work(objective)
    most = min(MOST_STIFFNESS, 4 * rows_a_column)
    passes = LEAST_PASSES + PASSES_A_STIFFNESS * min(stiffness(objective), most)
    return passes * sweep_work(objective)


def by_quasi_newton(objective: Objective) -> float:
    step = quasi_newton.step_work(objective)
    remembering = 4 * quasi_newton.MEMORY * math.prod(objective.shape)
    if systems.is_near_diagonal(objective):
        passes = DIAGONAL_PASSES * (1 + _untied_stiffness(objective)) ** 0.25
        return passes * (step + remembering) * _after_sample(objective)
    exact = preconditioners(objective)[-1]
    with_hessians = (8 * (step + exact.use) + 4 * exact.work) * _after_sample(objective)
    if objective.matrix.is_dense:
        step -= 2 * (1 - SINGLE_SHARE) * objective.matrix.product_work(objective.loss.n_planes)
    # They start level with descent's, and grow twice as fast.
    passes = 2 * likely_passes(objective, WIDE_PRIMAL_STIFFNESS) - LEAST_PASSES
    return min(with_hessians, passes * (step + remembering))


def by_active_set(objective: Objective, n_free: int | None = None) -> float:
    """From nothing, or from a point that is near and has so many free rows."""
    matrix, is_smooth = objective.matrix, objective.loss.is_smooth
    n_rows, steps = matrix.n_rows, SQUARED_HINGE_STEPS if is_smooth else HINGE_STEPS
    if n_free is None:
        n_free = n_rows // 3 if is_smooth else min(n_rows // 2, matrix.width)
        in_play = min(n_rows, max(2 * n_free, ROWS_IN_DOUBT * math.sqrt(n_rows * matrix.width))) / 2
        ever_free = 2 * in_play
    else:
        steps, in_play, ever_free = steps // 2, min(n_rows, 2 * n_free), 1.5 * n_free
    if not active_set.can_hold(matrix.width, n_free):
        return math.inf
    size, row = min(n_free, matrix.width), matrix.product_work() / n_rows
    step = factor_work(size) + in_play * (2 * row + 50) + 8 * matrix.width
    grams = ever_free * min(matrix.gram_work, size * row / 2)
    return steps * step + grams + 4 * matrix.product_work() + 100 * CALL


def by_newton(objective: Objective, n_free: int | None = None) -> float:
    """Conjugate gradients among the columns read only the free rows, if those are known."""
    matrix, is_smooth = objective.matrix, objective.loss.is_smooth and not objective.penalty.has_l1
    steps = SQUARED_HINGE_STEPS if is_smooth else HINGE_STEPS
    if systems.is_near_diagonal(objective):
        felt = min(max(_untied_stiffness(objective), LEAST_FELT_STIFFNESS), MOST_FELT_STIFFNESS)
        growth = (felt / LEAST_FELT_STIFFNESS) ** (1 / 3) / (2 if is_smooth else 1)
        step = array_step_work(objective, systems.diagonal_work(matrix))
        return steps * growth * step * _after_sample(objective)
    solving, system = systems.step_work(objective)
    if n_free and system is systems.AmongColumns:
        solving *= n_free / matrix.n_rows
    return steps * array_step_work(objective, solving)


def by_interior_point(objective: Objective) -> float:
    matrix, k = objective.matrix, objective.loss.n_planes
    if not objective.loss.is_piecewise_quadratic:
        return math.inf
    return INTERIOR_STEPS * array_step_work(objective, inverse_work(matrix, k))


def in_arrays(objective: Objective, n_free: int | None = None) -> float:
    """By the quicker of the methods that need no kernel."""
    return min(by_newton(objective, n_free), by_interior_point(objective))


def lost_without_active_set(objective: Objective, is_near: bool, n_free: int | None) -> float:
    """From a point that is near, few steps are left, but in arrays each reads all the rows."""
    lost = max(in_arrays(objective, n_free) - by_active_set(objective, n_free), 0)
    step = quasi_newton.step_work(objective) + inverse_work(objective.matrix, 1, n_free or 0)
    return min(lost, HINGE_STEPS / 2 * step) if is_near else lost


def seconds_to_prove(matrix: Matrix, n_planes: int, n_copies: int) -> float:
    """For the last bounds of a fit, when its problems take this many copies of the rows in all."""
    passes = 4 * matrix.product_work(n_planes) + 3 * n_copies * matrix.product_work()
    work = passes + ARRAY_SCORE * n_planes * matrix.n_rows
    return SECONDS_A_UNIT * work / matrix.workers.n_threads


def _after_sample(objective: Objective) -> float:
    """The share of a method's steps that is left if it starts from a sample's optimum."""
    return 0.5 if is_tall(objective) else 1.0


def _untied_stiffness(objective: Objective) -> float:
    """Without the few huge columns, which both descent and a diagonal take in their stride."""
    return mean_cost(objective) * objective.shared(tied_curvatures)[1]
