"""The rows of one two-class problem."""

from dataclasses import dataclass

from linsep.inputs.schemes import Split
from linsep.inputs.training_set import TrainingSet
from linsep.matrix.base import Matrix
from linsep.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class TwoClassRows:
    matrix: Matrix
    signs: Floats
    weights: Floats
    rows: Ints | None  # Their positions in the training set; None for all of it.
    split: Split


def two_class_rows(training: TrainingSet, matrix: Matrix, split: Split) -> TwoClassRows:
    """`matrix` holds all the training rows, prepared once for every split."""
    rows = split.rows(training.labels)
    if rows is None:
        return TwoClassRows(matrix, split.signs(training.labels), training.weights, None, split)
    signs = split.signs(training.labels[rows])
    return TwoClassRows(matrix.take(rows), signs, training.weights[rows], rows, split)
