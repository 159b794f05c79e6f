"""The interface that solvers and certificates are written against."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from linsep.runtime.arrays import Floats, Ints
from linsep.runtime.workers import Workers

# A product that underflows is off by less than this, whatever its relative error.
UNDERFLOW = float(np.finfo(np.float64).tiny)


class Enclosure(NamedTuple):
    """The exact result lies within `error` of `value`, entry by entry."""

    value: Floats
    error: Floats


class Matrix(ABC):
    """The rows z = (x - centre, constant), so that a score is z·θ with θ = (w, b + w·centre).

    `constant` is 1, or 0 for a model with no intercept. Every product is computed in float64.
    """

    def __init__(self, n_rows: int, centre: Floats, constant: float, workers: Workers) -> None:
        self.n_rows = n_rows
        self.width = centre.size + 1
        self.centre = centre
        self.constant = constant
        self.workers = workers

    @property
    @abstractmethod
    def n_stored(self) -> int:
        """How many numbers a pass over the rows reads."""

    @abstractmethod
    def times(self, theta: Floats) -> Floats:
        """Z θ."""

    @abstractmethod
    def transpose_times(self, u: Floats) -> Floats:
        """Zᵀu. Rows whose u is zero cost next to nothing."""

    @abstractmethod
    def gram(self, weights: Floats) -> Floats:
        """Zᵀ diag(weights) Z, whole. Rows whose weight is zero cost next to nothing."""

    @abstractmethod
    def take(self, rows: Ints) -> "Matrix":
        """A copy of some rows, in the storage that suits them."""

    @abstractmethod
    def to_array(self, rows: Ints) -> Floats:
        """Some rows of Z as a new dense array."""

    @abstractmethod
    def enclose_times(self, theta: Floats) -> Enclosure:
        """Z θ, allowing for all rounding, that of the centring included."""

    @abstractmethod
    def enclose_transpose_times(self, u: Floats) -> tuple[Enclosure, Floats]:
        """Zᵀu, allowing for all rounding, and an upper bound on |Z|ᵀ|u|."""
