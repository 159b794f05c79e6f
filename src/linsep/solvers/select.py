"""From the shape of a problem to the solvers that it gets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from linsep.certificates.losses import HINGE, LOGISTIC, Loss
from linsep.matrix.sparse import SparseMatrix
from linsep.matrix.storage import SMALL
from linsep.solvers.columns import on_columns
from linsep.solvers.near_margin import near_margin
from linsep.solvers.newton.solver import newton
from linsep.solvers.polished import interior_point, polished
from linsep.solvers.request import Candidate, Objective, Request, Solver
from linsep.solvers.span import in_row_span
from linsep.solvers.sparse.dual_descent import dual_descent
from linsep.solvers.sparse.lasso import proximal_newton
from linsep.solvers.systems.choose import MOST_FACTORED, NARROW
from linsep.solvers.tall_smooth import newton_from_sample


@dataclass(frozen=True)
class Shape:
    n_rows: int
    n_columns: int
    n_planes: int
    sparse: bool
    loss: Loss
    l1_ratio: float
    columns_chosen: bool = False  # The columns are a working set already.


def select(shape: Shape) -> list[Solver]:
    """The solvers to try, in order. A later one runs only if those before it fail to certify."""
    unknowns = shape.n_planes * (shape.n_columns + 1)
    if not shape.sparse and not shape.l1_ratio and shape.n_columns > shape.n_rows:
        return [partial(in_row_span, candidates)]
    if shape.n_rows * shape.n_columns * shape.n_planes <= SMALL and unknowns <= NARROW:
        return [polished]
    two_classes, is_wide = shape.n_planes == 1, shape.n_columns >= NARROW
    if shape.l1_ratio and is_wide and not shape.columns_chosen:
        quick = (
            [proximal_newton] if shape.sparse and two_classes and shape.loss is not HINGE else []
        )
        return [*quick, partial(on_columns, partial(candidates, columns_chosen=True))]
    sure: list[Solver] = (
        [interior_point] if shape.loss is not LOGISTIC and unknowns <= MOST_FACTORED else []
    )
    if shape.loss is HINGE and shape.l1_ratio == 1:
        return [*sure, newton]
    if shape.sparse and is_wide:
        by_rows = not shape.l1_ratio and (two_classes or shape.loss is HINGE)
        return [dual_descent if by_rows else newton, *sure]
    if shape.loss is not HINGE:
        return [newton_from_sample, *sure]
    return [near_margin if two_classes else newton, *sure]


def candidates(
    objective: Objective, request: Request, columns_chosen: bool = False
) -> Iterator[Candidate]:
    matrix = objective.matrix
    shape = Shape(
        n_rows=matrix.n_rows,
        n_columns=matrix.width - 1,
        n_planes=math.prod(objective.plane_shape[:-1]),
        sparse=isinstance(matrix, SparseMatrix),
        loss=objective.loss,
        l1_ratio=objective.penalty.l1_ratio,
        columns_chosen=columns_chosen,
    )
    for solver in select(shape):
        yield from solver(objective, request)
        if request.budget.exhausted:
            return
