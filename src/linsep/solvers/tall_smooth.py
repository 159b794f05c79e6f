"""A smooth loss on tall data: samples take the first Newton steps, and all rows the last few."""

from collections.abc import Iterator
from dataclasses import replace

from linsep.certificates.losses import LOGISTIC
from linsep.solvers.newton.method import MOST_STEPS
from linsep.solvers.newton.solver import newton, origin
from linsep.solvers.request import Candidate, Request
from linsep.solvers.sample import Kind, is_tall, thinned

# A sample's optimum is only near the true one, so there is no use in solving it more closely.
SAMPLE_TOL = 1e-3
# With fewer rows than this, a sample overfits, or saves less than it costs.
ROWS_A_COLUMN = 64
LEAST_ROWS = 8000
# The squared hinge can take many short steps. Past this many, the interior point method is quicker.
PATIENT_STEPS = 100


def newton_from_sample(objective: Kind, request: Request) -> Iterator[Candidate]:
    objective = replace(objective, matrix=objective.matrix.compact())
    if request.start is None and is_tall(objective, ROWS_A_COLUMN, LEAST_ROWS):
        rough = replace(request, tol=SAMPLE_TOL)
        theta = next(newton_from_sample(thinned(objective, request.seed), rough)).theta
        request = replace(request, start=origin(objective)._replace(theta=theta))
    return newton(objective, request, MOST_STEPS if objective.loss is LOGISTIC else PATIENT_STEPS)
