"""A smaller problem that stands for a tall one, to find a start."""

from typing import TypeVar

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.joint import JointObjective
from linsep.runtime.arrays import Ints
from linsep.solvers.request import Objective

# A sample holds one row in this many.
THINNING = 8
# A rare class keeps this many rows for each column, or all that it has.
LEAST_ROWS_A_COLUMN = 2
LEAST_ROWS = 100

Kind = TypeVar("Kind", BinaryObjective, JointObjective)


def thinned(objective: Kind, seed: int) -> Kind:
    """A stratified sample, whose caps are raised so that each class keeps its total."""
    random, n_rows, labels = np.random.default_rng(seed), objective.matrix.n_rows, objective.labels
    least = max(LEAST_ROWS, LEAST_ROWS_A_COLUMN * objective.matrix.width)
    sizes = np.array([np.count_nonzero(labels == label) for label in range(labels.max() + 1)])
    rows = _spread(n_rows, n_rows // THINNING, random)
    for label in np.flatnonzero(np.bincount(labels[rows], minlength=sizes.size) < least):
        members = np.flatnonzero(labels == label)
        chosen = members[_spread(members.size, min(least, members.size), random)]
        rows = np.sort(np.append(rows[labels[rows] != label], chosen))
    kept = labels[rows]
    scale = sizes / np.maximum(np.bincount(kept, minlength=sizes.size), 1)
    return objective.take(rows, objective.caps[rows] * scale[kept])


def _spread(size: int, count: int, random: np.random.Generator) -> Ints:
    """One place from each of `count` runs: no sort, and no period in the rows is fallen in with."""
    edges = np.arange(count + 1) * size // max(count, 1)
    return edges[:-1] + (random.random(count) * np.diff(edges)).astype(np.intp)


def is_tall(objective: Objective, rows_a_column: int, least_rows: int) -> bool:
    return objective.matrix.n_rows > max(rows_a_column * objective.matrix.width, least_rows)
