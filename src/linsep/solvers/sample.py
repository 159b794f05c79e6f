"""A smaller problem that stands for a tall one, to find a start."""

from typing import TypeVar

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.joint import JointObjective
from linsep.solvers.request import Objective

# A sample holds one row in this many.
THINNING = 8
# A rare class keeps this many rows for each column, or all that it has.
LEAST_ROWS_A_COLUMN = 2
LEAST_ROWS = 100

Kind = TypeVar("Kind", BinaryObjective, JointObjective)


def thinned(objective: Kind, seed: int) -> Kind:
    """A stratified sample, whose caps are raised so that each class keeps its total."""
    random = np.random.default_rng(seed)
    least = max(LEAST_ROWS, LEAST_ROWS_A_COLUMN * objective.matrix.width)
    labels, caps = objective.labels, np.zeros(objective.matrix.n_rows)
    for label in range(int(labels.max()) + 1):
        members = np.flatnonzero(labels == label)
        count = max(members.size // THINNING, min(least, members.size))
        # One row from each of `count` runs: no sort, and no period in the rows is fallen in with.
        edges = np.arange(count + 1) * members.size // count
        chosen = members[edges[:-1] + (random.random(count) * np.diff(edges)).astype(np.intp)]
        caps[chosen] = objective.caps[chosen] * (members.size / count)
    rows = np.flatnonzero(caps != 0)
    return objective.take(rows, caps[rows])


def is_tall(objective: Objective, rows_a_column: int, least_rows: int) -> bool:
    return objective.matrix.n_rows > max(rows_a_column * objective.matrix.width, least_rows)
