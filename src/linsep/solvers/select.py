"""Which solvers a problem gets: the one whose work is likely to be least, and then surer ones.

Each estimate is rough. So a method whose steps are cheap but of unknown number is told what its
rival would cost, and hands over its point once its own rate says that the rival would be sooner.
It yields the candidates that it believes in, and returns that point: `last = yield from ...`.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from linsep.certificates.objective import Objective
from linsep.data.matrix import MATRIX_PRODUCT, SECONDS_A_UNIT, SMALL
from linsep.data.sparse import SparseMatrix
from linsep.data.view import MOST_COPIED
from linsep.runtime.arrays import to_host
from linsep.runtime.cholesky import MOST_AT_ONCE
from linsep.runtime.kernels import LONGEST_COMPILE_SECONDS, Kernel
from linsep.solvers import active_set, kept_hessian, proximal_newton, work
from linsep.solvers.dual_descent import dual_descent, sweep_work
from linsep.solvers.hessians import factor_work
from linsep.solvers.interior_point import interior_point
from linsep.solvers.multipliers import SMOOTHING_SHARE, mean_cost
from linsep.solvers.newton import ARRAY_STEP, Newton
from linsep.solvers.quasi_newton import at_the_class_shares, quasi_newton, step_work
from linsep.solvers.reductions import in_row_span, on_columns, thinned
from linsep.solvers.request import QUOTA, Candidate, Request, Solver, origin
from linsep.solvers.systems import NearDiagonal, is_near_diagonal

# The optimum of a sample of m rows is about d/m from the true one. It is solved to a multiple of
# that, within these limits.
SAMPLE_TOL, LEAST_SAMPLE_TOL, MOST_SAMPLE_TOL = 3.0, 3e-3, 0.5
# With an L1 term and more columns than this, most weights are likely to be 0. So they are if the
# columns outnumber the rows by the second.
MANY_COLUMNS, SPARE_COLUMNS = 1000, 50
# A sample's plane is always taken to be off by at least this much in a score.
LEAST_REACH = 0.01
# Passes over all rows serve the squared hinge only if they look this many times cheaper, since
# their number is less sure.
PASSES_MARGIN = 3.0
# Past this c‖z‖², a wide squared hinge with an L1 term is first solved at a C that is smaller by
# the second figure, to the third.
MOST_COLD_STIFFNESS, C_STEP, C_STEP_TOL = 15.0, 4.0, 3e-2
# The most work for a factor in a problem that is solved exactly: about 250 unknowns.
MOST_EXACT_FACTOR = 8 * SMALL


def candidates(objective: Objective, request: Request) -> Iterator[Candidate]:
    """For one problem. A later solver runs only if the candidates before it were not certified."""
    offers, is_first = _by_shape(objective, request), True
    while True:
        with np.errstate(all="ignore"):  # Set here too, since any thread may ask for the next.
            candidate = next(offers, None)
        if candidate is None and is_first:  # The time ran out between two solvers.
            candidate = origin(objective)
        is_first = False
        if candidate is None:
            return
        yield candidate


def shared_start(objective: Objective, requests: Sequence[Request]) -> tuple[list, bool]:
    """For several two-class problems: a start for each, and whether those are likely to be proved.

    A product with many planes costs little more than with one, so smooth losses step together.
    """
    starts, one, loss = (
        [request.start for request in requests],
        objective.problem(0),
        objective.loss,
    )
    if not loss.is_smooth or objective.penalty.has_l1 or requests[0].exact:
        return starts, False
    if objective.matrix.is_mostly_centre or _spans_cheaply(objective):
        return starts, False
    apart = work.by_quasi_newton(one)
    if loss.is_piecewise_quadratic:
        apart = min(apart, work.by_active_set(one), work.by_descent(one))
    if 2 * work.likely_passes(one) * step_work(objective) > len(requests) * apart:
        return starts, False
    together = replace(requests[0], start=None, budget=requests[0].budget.share("all classes"))
    if len(known := [start.theta for start in starts if start]) == len(starts):
        together = replace(together, start=origin(objective)._replace(theta=np.concatenate(known)))
    try:
        found, is_good = next(quasi_newton(objective, together, len(requests) * apart)), True
    except StopIteration as stop:
        found, is_good = stop.value, False
    for request in requests:
        request.budget.steps = together.budget.steps
    return [found.of_planes(own) for own in loss.planes_by_problem], is_good


def is_solved_exactly(objective: Objective) -> bool:
    """A small problem is solved as closely as doubles allow, since that costs next to nothing."""
    (k, width), n_rows = objective.shape, objective.matrix.n_rows
    return k * n_rows * width <= SMALL and factor_work(k * min(width, n_rows)) <= MOST_EXACT_FACTOR


def by_multipliers(objective: Objective, request: Request) -> Iterator[Candidate]:
    """Newton steps, compiled if they can be, and then the interior point method."""
    loss, start = objective.loss, request.start or origin(objective)
    is_plain_hinge = loss.is_piecewise_quadratic and not loss.is_joint
    sure = work.by_interior_point(objective)
    n_free = (
        _n_free(objective, start)
        if request.start and start.reach < 1 and not work.is_tall(objective)
        else None
    )
    is_near = bool(request.start and (request.exact or n_free or work.is_tall(objective)))

    def lost() -> float:
        if request.exact:
            return work.INTERIOR_STEPS * ARRAY_STEP
        return work.lost_without_active_set(objective, is_near, n_free)

    is_diagonal = is_plain_hinge and not request.exact and is_near_diagonal(objective)
    by_diagonal = work.by_newton(objective) if is_diagonal else math.inf
    if (
        is_plain_hinge
        and work.by_active_set(objective, n_free) < min(2 * sure, by_diagonal)
        and _may_compile(active_set.run_rounds, objective, request, lost)
    ):
        yield from active_set.ActiveSetNewton(objective, request, start, 2 * sure).candidates()
    elif is_diagonal:  # With factors, its steps would be as dear as the interior point's, and more.
        if is_near or by_diagonal < sure:
            yield from Newton(objective, request, start, NearDiagonal, sure).candidates()
    elif not is_plain_hinge or is_near or sure > 4 * work.by_newton(objective):
        yield from Newton(_compact(objective), request, start).candidates()
    if request.budget.exhausted:
        yield start
    elif sure < math.inf:
        yield from interior_point(_compact(objective), request)
    if not request.budget.exhausted and (request.start or is_plain_hinge):
        yield from Newton(_compact(objective), request, origin(objective)).candidates()


def _by_shape(objective: Objective, request: Request) -> Iterator[Candidate]:
    if request.budget.exhausted:
        yield request.start or origin(objective)
        return
    if objective.matrix.is_on_device:
        yield from _on_device(objective, request)
        return
    if _spans_cheaply(objective):
        yield from in_row_span(_by_loss, objective, request)
    if request.budget.exhausted:
        return
    if objective.loss.is_smooth:
        yield from _by_loss(objective, request)
    else:
        yield from _on_few_columns(_by_loss, objective, request)


def _on_device(objective: Objective, request: Request) -> Iterator[Candidate]:
    """No kernel can read the rows, which leaves the methods that are written in arrays."""
    loss, is_smooth = objective.loss, objective.loss.is_smooth and objective.penalty.is_smooth
    if request.start is None and work.is_tall(objective) and (loss.is_smooth or not loss.is_joint):
        start = _from_sample(objective, request, _on_device)
        is_by_margin = loss.is_piecewise_quadratic and not is_smooth
        request = replace(
            request, start=_around_margin(objective, start) if is_by_margin else start
        )
    if is_smooth:
        rival = work.by_newton(objective) if loss.is_piecewise_quadratic else math.inf
        last = yield from quasi_newton(objective, request, rival)
        request = replace(request, start=last)
    is_small_hinge = request.exact and request.start is None and not loss.is_smooth
    if not is_small_hinge:
        yield from Newton(objective, request, request.start or origin(objective)).candidates()
    if not request.budget.exhausted and work.by_interior_point(objective) < math.inf:
        yield from interior_point(objective, request)
    if not request.budget.exhausted and (request.start or is_small_hinge):
        yield from Newton(objective, request, origin(objective)).candidates()


def _by_loss(objective: Objective, request: Request) -> Iterator[Candidate]:
    loss, penalty = objective.loss, objective.penalty
    if loss.is_smooth and penalty.has_l1:
        return _smooth_with_l1(_compact(objective), request)
    if not loss.is_piecewise_quadratic or (loss.is_smooth and _suits_passes(objective, request)):
        return _smooth(objective, request)
    return _piecewise(objective, request)


def _smooth(objective: Objective, request: Request) -> Iterator[Candidate]:
    is_hinge = objective.loss.is_piecewise_quadratic
    matrix = objective.matrix
    if matrix.is_mostly_centre or not (matrix.has_rows_in_order or work.is_tall(objective)):
        objective = _compact(objective)
    if _suits_kernel(objective, request):
        request = replace(request, start=(yield from kept_hessian.kept_hessian(objective, request)))
    request = yield from _smooth_start(objective, request, 1)
    rival = 2 * work.by_active_set(objective) if is_hinge else math.inf
    last = yield from quasi_newton(objective, request, rival)
    if request.budget.exhausted or not is_hinge:
        yield last
    if not request.budget.exhausted:
        yield from by_multipliers(objective, replace(request, start=last))


def _smooth_with_l1(objective: Objective, request: Request) -> Iterator[Candidate]:
    # Each proximal step forms a Hessian anew. Under the squared hinge, `active_set` updates one.
    is_cold_hinge = objective.loss.is_piecewise_quadratic and not (request.start or request.exact)
    if is_cold_hinge and objective.matrix.width < min(MANY_COLUMNS, objective.matrix.n_rows):
        yield from _piecewise(objective, request)
        return
    if is_cold_hinge:
        request = replace(request, start=_from_smaller_C(objective, request))
    request = yield from _smooth_start(objective, request, 3)
    seconds_without = work.HINGE_STEPS * ARRAY_STEP * SECONDS_A_UNIT
    if not request.exact or proximal_newton.descend_with_hessian.pays_off(seconds_without):
        for last in _on_few_columns(_by_proximal_steps, objective, request):
            yield last
            request = replace(request, start=last)
    if not request.budget.exhausted:
        yield from _on_few_columns(by_multipliers, objective, request)


def _from_smaller_C(objective: Objective, request: Request) -> Candidate | None:
    """At a large C, few rows of the squared hinge have curvature, and cold steps go far astray."""
    if mean_cost(objective) * objective.matrix.mean_squares.sum() <= MOST_COLD_STIFFNESS:
        return None
    easier = replace(objective, loss=replace(objective.loss, costs=objective.loss.costs / C_STEP))
    rough = replace(request, tol=C_STEP_TOL, is_for_a_start=True)
    found = next(_smooth_with_l1(easier, rough), origin(objective))
    return found._replace(dual=found.dual * C_STEP)


def _by_proximal_steps(objective: Objective, request: Request) -> Iterator[Candidate]:
    matrix = objective.matrix
    is_suited = kept_hessian.can_solve(objective) and kept_hessian.suits(matrix, matrix.width)
    if is_suited and _may_keep_hessian(objective, request):
        last = yield from kept_hessian.kept_hessian(objective, request)
        request = replace(request, start=last)
    rival = math.inf if matrix.is_dense else work.by_newton(objective)
    yield (yield from proximal_newton.proximal_newton(objective, request, rival))


def _on_few_columns(solver: Solver, objective: Objective, request: Request) -> Iterator[Candidate]:
    if _has_many_zeros(objective):
        return on_columns(solver, objective, request)
    return solver(objective, request)


def _smooth_start(
    objective: Objective, request: Request, dearer: float
) -> Generator[Candidate, None, Request]:
    """Descent, if it may beat a method this many times as dear as `quasi_newton`. Or a sample."""
    if not objective.penalty.has_l1:
        rival = cache(lambda: dearer * work.by_quasi_newton(objective))
        if _suits_descent(objective, request, rival):
            last = yield from dual_descent(objective, request, lambda _: rival())
            # Far from the end, the w of a logistic α can be much worse than none.
            starts = last, request.start or at_the_class_shares(objective)
            return replace(request, start=min(starts, key=lambda one: objective.value(one.theta)))
    if request.start is None and work.is_tall(objective):
        return replace(request, start=_from_sample(objective, request))
    return request


def _piecewise(objective: Objective, request: Request) -> Iterator[Candidate]:
    """The hinge, the squared hinge, and Crammer and Singer's loss."""
    matrix, loss = objective.matrix, objective.loss
    is_tall = work.is_tall(objective) and not loss.is_joint
    if matrix.is_mostly_centre or not (
        is_tall or (matrix.has_rows_in_order and loss.n_planes == 1)
    ):
        objective = _compact(objective)
    # Newton steps are many on a linear program, and dear for a small joint problem.
    is_linear = not loss.is_smooth and not objective.penalty.has_ridge
    is_small_joint = request.exact and loss.is_joint and request.start is None
    if (is_linear or is_small_joint) and work.by_interior_point(objective) < math.inf:
        yield from interior_point(_compact(objective), request)
        yield from Newton(_compact(objective), request, origin(objective)).candidates()
        return

    def rival(n_free: int | None = None) -> float:
        in_arrays = work.in_arrays(objective, n_free)
        return in_arrays if loss.is_joint else min(work.by_active_set(objective, n_free), in_arrays)

    if not request.exact and _suits_descent(objective, request, rival):
        last = yield from dual_descent(objective, request, rival)
        if last.reach < 1 or not is_tall or request.budget.exhausted:
            request = replace(request, start=last)
    if request.start is None and is_tall:
        request = replace(
            request, start=_around_margin(objective, _from_sample(objective, request))
        )
    yield from by_multipliers(objective, request)


def _from_sample(objective: Objective, request: Request, solver: Solver = _by_loss) -> Candidate:
    sample = thinned(objective, request.seed)
    tol = SAMPLE_TOL * math.prod(sample.shape) / sample.matrix.n_rows
    tol = (
        LEAST_SAMPLE_TOL
        if objective.loss.is_smooth
        else min(max(tol, LEAST_SAMPLE_TOL), MOST_SAMPLE_TOL)
    )
    rough = replace(request, tol=tol, exact=False, is_for_a_start=True)
    return origin(objective)._replace(theta=next(solver(sample, rough)).theta)


def _around_margin(objective: Objective, start: Candidate) -> Candidate:
    """With the multipliers that its scores imply. A row on the margin gets α = c/2."""
    matrix, loss = objective.matrix, objective.loss
    dual = objective.scores(start.theta)
    dual *= loss.targets
    dual = 1 - dual
    in_doubt = min(work.ROWS_IN_DOUBT * math.sqrt(matrix.width / matrix.n_rows), 0.5)
    distances = np.sort(np.abs(to_host(dual[0, :: matrix.n_rows // 2000 | 1])))
    reach = max(float(distances[int(in_doubt * distances.size)]), LEAST_REACH)
    if loss.is_smooth:
        dual *= 2
    else:
        dual *= 0.5 / (SMOOTHING_SHARE * reach)
        dual += 0.5
    dual = loss.xp.clip(dual, 0.0, loss.most_share)
    dual *= loss.costs
    dual *= loss.targets
    return start._replace(dual=dual, reach=reach)


def _spans_cheaply(objective: Objective) -> bool:
    """Whether passes over n columns in place of d would repay the Gram matrix of the rows."""
    matrix, penalty, n_rows = objective.matrix, objective.penalty, objective.matrix.n_rows
    if n_rows * n_rows >= matrix.n_stored or isinstance(matrix, SparseMatrix) or penalty.has_l1:
        return False
    n_kept = int(np.count_nonzero(penalty.has_corner | (penalty.ridge == 0)))
    forming = MATRIX_PRODUCT * n_rows * matrix.n_stored / 2 + 3 * factor_work(n_rows)
    saved = (
        2 * work.HINGE_STEPS * objective.loss.n_planes * n_rows * (matrix.width - n_rows - n_kept)
    )
    return forming <= min(saved, 4 * QUOTA)


def _suits_descent(objective: Objective, request: Request, rival_work: Callable[[], float]) -> bool:
    matrix, penalty = objective.matrix, objective.penalty
    if request.exact or not penalty.has_ridge:
        return False
    if is_near_diagonal(objective):  # If such rows nearly separate, descent is at its best.
        by_rival = work.by_newton if objective.loss.is_piecewise_quadratic else work.by_quasi_newton
        return work.LEAST_PASSES * sweep_work(objective) < by_rival(objective)
    if isinstance(matrix, SparseMatrix) and matrix.width > MOST_AT_ONCE:
        return True  # Even to estimate a factorisation would cost as much as a few sweeps.
    is_readable = isinstance(matrix, SparseMatrix) or (
        matrix.has_rows_in_order if penalty.is_plain else 8 * matrix.n_stored <= MOST_COPIED
    )
    return is_readable and work.by_descent(objective) < rival_work()


def _suits_passes(objective: Objective, request: Request) -> bool:
    """For the squared hinge. Every row inside the margin is free, so few can be set aside."""
    if request.exact or not work.is_tall(objective) or is_near_diagonal(objective):
        return False
    matrix = objective.matrix
    if matrix.is_dense and matrix.n_rows * matrix.gram_work > PASSES_MARGIN * step_work(objective):
        return True  # Their Hessian needs only a sample of the rows.
    return PASSES_MARGIN * work.by_quasi_newton(objective) < work.by_active_set(objective)


def _suits_kernel(objective: Objective, request: Request) -> bool:
    """For a smooth objective that is so small that NumPy's calls would be most of the work."""
    if not (request.exact and objective.matrix.is_small) or objective.loss.is_joint:
        return False
    is_narrow = factor_work(objective.matrix.width) <= MOST_EXACT_FACTOR
    return is_narrow and _may_keep_hessian(objective, request)


def _may_keep_hessian(objective: Objective, request: Request) -> bool:
    lost = work.LEAST_PASSES * step_work(objective)
    return _may_compile(kept_hessian.newton_along, objective, request, lambda: lost)


def _has_many_zeros(objective: Objective) -> bool:
    matrix = objective.matrix
    return objective.penalty.has_l1 and matrix.width > min(
        MANY_COLUMNS, matrix.n_rows + SPARE_COLUMNS
    )


def _may_compile(
    kernel: Kernel, objective: Objective, request: Request, lost_work: Callable[[], float]
) -> bool:
    """No fit waits for the compiler until the work that is lost without it would repay that.

    Only a small one goes without a stored kernel, so a larger one has one model in all processes.
    """
    storage = objective.matrix.storage
    is_compiled = kernel.is_compiled(storage)
    if is_compiled and not request.exact:
        return True
    if not is_compiled and request.budget.seconds_left < LONGEST_COMPILE_SECONDS:
        return False
    return kernel.pays_off(SECONDS_A_UNIT * lost_work(), storage)


def _n_free(objective: Objective, start: Candidate) -> int:
    return objective.loss.curved_rows(objective.loss.curvature(start.dual)).size


def _compact(objective: Objective) -> Objective:
    return replace(objective, matrix=objective.matrix.compact())
