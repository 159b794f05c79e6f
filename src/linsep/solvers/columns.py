"""An L1 penalty on wide data: solve on a working set of columns, and check the rest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from linsep.runtime.arrays import Floats, Ints
from linsep.solvers.balance import balanced_dual
from linsep.solvers.newton.solver import origin
from linsep.solvers.newton.terms import loss_term
from linsep.solvers.request import Candidate, Objective, Request, Solver

LEAST_NEWCOMERS = 200
# While many columns still want in, a rough solution is enough to tell which.
ROUGH_TOL = 1e-3
# Columns this close to entering are taken in too, which saves a later round.
NEARLY = 0.9


def on_columns(solver: Solver, objective: Objective, request: Request) -> Iterator[Candidate]:
    matrix, l1_ratio = objective.matrix, objective.penalty.l1_ratio
    whole = request.start or origin(objective)
    if request.start is None:
        pull = loss_term(objective, whole.pull, 1.0).at(whole.pull).pull
        whole = whole._replace(pull=objective.pull(balanced_dual(objective, pull)))
    force = matrix.transpose_times(whole.pull)
    columns, tol = promising_columns(whole.theta, force, l1_ratio), max(request.tol, ROUGH_TOL)
    while not request.budget.exhausted:
        used = np.append(columns, -1)
        part = replace(objective, matrix=matrix.take_columns(columns))
        start = whole._replace(theta=whole.theta[..., used]) if whole.theta.any() else None
        for found in solver(part, replace(request, tol=tol, start=start)):
            whole = found._replace(theta=np.zeros(objective.plane_shape))
            whole.theta[..., used] = found.theta
            force = matrix.transpose_times(found.pull)
            outside = _strongest(force)
            outside[columns] = 0
            eager = np.count_nonzero(outside > l1_ratio)
            if eager or tol > request.tol:
                break
            yield whole
        else:
            return
        wanted = promising_columns(whole.theta, force, l1_ratio)
        if tol == request.tol:  # From here the set only grows, so that the rounds must end.
            wanted = np.union1d(wanted, columns)
        elif eager <= max(columns.size // 10, 1) or request.budget.steps > 1000:
            tol = request.tol
        columns = wanted
    yield whole


def promising_columns(theta: Floats, force: Floats, l1_ratio: float) -> Ints:
    """The columns in use, and as many again of those whose |Σ u_i x_ij| is nearest to passing ρ."""
    urge, in_use = _strongest(force), _strongest(theta) > 0
    urge[in_use] = np.inf
    columns = np.flatnonzero(urge > NEARLY * l1_ratio)
    most = max(2 * np.count_nonzero(in_use), np.count_nonzero(in_use) + LEAST_NEWCOMERS)
    if columns.size > most:
        columns = np.sort(columns[np.argpartition(-urge[columns], most)[:most]])
    return columns if columns.size else np.argmax(urge, keepdims=True)


def _strongest(lines: Floats) -> Floats:
    """For each column of X, the largest size over the classes."""
    sizes = np.abs(lines[..., :-1])
    return sizes if sizes.ndim == 1 else sizes.max(axis=0)
