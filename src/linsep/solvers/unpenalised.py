"""The logistic loss with no penalty, on rows that are known to overlap."""

from dataclasses import replace

import numpy as np

from linsep.certificates.binary import uncentred
from linsep.certificates.unpenalised import UnpenalisedObjective
from linsep.solvers.driver import Solution, concluded
from linsep.solvers.newton.method import Newton
from linsep.solvers.newton.solver import origin
from linsep.solvers.polished import EXACT_GAP
from linsep.solvers.request import Request


def solve_unpenalised(objective: UnpenalisedObjective, request: Request) -> Solution:
    """A column that the others determine gets weight 0. Newton's steps run until they stall."""
    whole = objective.whole
    reduced = replace(whole, matrix=whole.matrix.take_columns(objective.columns))
    theta = np.zeros(whole.plane_shape)
    with np.errstate(all="ignore"):
        method = Newton(reduced, origin(reduced), 1.0, request.budget, exact=True)
        any(guess <= EXACT_GAP for guess in method.rounds())
        theta[np.append(objective.columns, -1)] = method.theta
        plane = uncentred(theta, whole.matrix)
        found = Solution(plane, np.zeros(whole.matrix.n_rows), *objective.bounds(plane), "newton")
    return concluded(found, request)
