"""The interface that solvers and certificates are written against."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from linsep.data.row_kernels import Rows
from linsep.runtime.arrays import EPSILON, UNDERFLOW, Array, Floats, Ints
from linsep.runtime.budget import UNLIMITED, Budget
from linsep.runtime.workers import Workers, row_chunks

Result = TypeVar("Result")

# Entries in a dense block of rows on its way to BLAS: 2 MB, to stay in cache.
BLOCK = 1 << 18
# Dense input with no more entries than this (1 MB) is copied at once, and solved exactly.
SMALL = 1 << 17

# The columns' centres and sizes are judged from this many rows.
FEW_ROWS = 127
# Steps of the golden ratio cover the rows evenly, and fall in with no period of theirs.
_GOLDEN_STEPS = np.arange(FEW_ROWS) * (5**0.5 - 1) / 2 % 1

# Work is counted in the time that it takes to read a dense entry and use it, about 0.4 ns.
SECONDS_A_UNIT = 4e-10
# A sparse entry costs this much, and a multiply-add within a product of two matrices this little.
SPARSE_ENTRY, MATRIX_PRODUCT = 4.0, 0.15
# The few dozen elementwise operations that go with each score of a pass.
SCORE = 24.0
# What Python adds to each array operation.
CALL = 2e-6 / SECONDS_A_UNIT


class Enclosure(NamedTuple):
    """The exact result lies within `error` of `value`. `magnitude` bounds its terms' sizes."""

    value: Array
    error: Array
    magnitude: Array


class Matrix(ABC):
    """The rows z = (x - centre, constant), so that a score is z·θ with θ = (w, b + w·centre).

    `constant` is 1, or 0 for a model with no intercept. A product takes one vector, or a matrix
    that has one in each of its rows, as several planes do. Its result has the same form.
    """

    # Whether products need no copy of a part, and whether each row's entries lie side by side.
    is_in_place = has_rows_in_order = True
    # Whether it is dense, although `compact` would store it sparsely.
    is_mostly_centre = False
    # Whether it is out of a kernel's reach, and the entries in a dense block of its rows.
    is_on_device, block_entries = False, BLOCK
    # The type of the first array that `rows_among` gives for many rows: see `Kernel`.
    storage = "float64"

    def __init__(self, n_rows: int, centre: Floats, constant: float, workers: Workers) -> None:
        self.n_rows = n_rows
        self.width = centre.size + 1
        self.centre = centre
        self.constant = constant
        self.workers = workers
        self.memo: dict[Any, Any] = {}  # See `Objective.shared`.

    @property
    def n_stored(self) -> int:
        """How many numbers a pass over the rows reads."""
        return self.n_rows * self.width

    @property
    def is_small(self) -> bool:
        """Whether Python's own overhead outweighs the arithmetic of a pass."""
        return self.n_stored <= SMALL

    @property
    def is_dense(self) -> bool:
        """Whether solvers read every entry: it is not compressed, and `compact` would not be."""
        return not self.is_mostly_centre

    def product_work(self, n_planes: int = 1) -> float:
        """The work of `times` or `transpose_times`."""
        return self.n_stored * (1 + MATRIX_PRODUCT * (n_planes - 1))

    @property
    def gram_work(self) -> float:
        """The work of `gram` for each row that has a weight."""
        return self.width * (3 + MATRIX_PRODUCT * self.width / 2)

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """The rows without the constant, for a kernel to read."""

    def rows_among(self, rows: Ints) -> tuple[Rows, Ints]:
        """Where a kernel can read some rows soonest, and their places there."""
        return self.rows, rows

    @cached_property
    def squared_row_norms(self) -> Array:
        """‖x_i - centre‖², without the constant."""
        return self.squares_times(np.append(np.ones(self.width - 1), 0))

    @cached_property
    def mean_squares(self) -> Floats:
        """The mean of z_ij², for each column j."""
        return self.gram_diagonal(self.to_rows(np.full(self.n_rows, 1 / max(self.n_rows, 1))))

    @cached_property
    def spreads(self) -> Floats:
        """About each column's mean square. A few rows will do, if they show none to be rare."""
        if self.typical_squares[:-1].min(initial=np.inf) > self.typical_squares[:-1].mean() / 10:
            return self.typical_squares[:-1]
        return self.mean_squares[:-1]

    @cached_property
    def typical_squares(self) -> Floats:
        """About `mean_squares`, if a few rows tell that much sooner."""
        if self.n_stored <= SMALL:
            return self.mean_squares
        return self.take(evenly_spaced(self.n_rows)).mean_squares

    @cached_property
    def median_square(self) -> float:
        """That of `typical_squares`, which a few huge columns do not move."""
        return float(np.sort(self.typical_squares)[self.width // 2])

    @cached_property
    def leverages(self) -> Array:
        """Each row's ‖z‖² with all columns scaled alike. It is large for one of a rare category."""
        return self.squares_times(1 / (self.mean_squares + UNDERFLOW))

    def scaled(self, scales: Floats) -> "Matrix":
        """A copy with each column of X times its scale."""
        return self.take(np.arange(self.n_rows)).scaled(scales)

    def row_gram(self, weights: Floats) -> Floats:
        """Z diag(weights) Zᵀ, for few rows."""
        scaled = self.to_array(np.arange(self.n_rows))
        scaled *= np.sqrt(weights)
        return scaled @ scaled.T

    def to_rows(self, values: np.ndarray) -> Array:
        """Put an array that has an entry for each row where the rows are."""
        return values

    def compact(self) -> "Matrix":
        """The same rows, in the storage that is quickest over many passes."""
        return self

    def in_cache(self) -> "Matrix":
        """For a part: the same rows, centred and widened once for several products."""
        return self

    def for_enclosures(self, n_planes: int) -> "Matrix":
        """For a part: the same rows, in the form that is quickest for both `enclose` products."""
        return self.in_cache()

    def single(self) -> "Matrix":
        """The rows in single precision, if that is quicker. It may serve a search, but no proof."""
        return self

    def parts(self, n_planes: int = 1) -> list[tuple[slice, Self]]:
        """Runs of rows, for threads to share and for the cache to hold. Nothing is copied."""
        runs = self._runs(self.product_work(n_planes) + SCORE * n_planes * self.n_rows)
        return [(run, self._part(run)) for run in runs] if len(runs) > 1 else [(runs[0], self)]

    @abstractmethod
    def times(self, theta: Floats) -> Array:
        """Z θ."""

    @abstractmethod
    def transpose_times(self, u: Array) -> Floats:
        """Zᵀu."""

    @abstractmethod
    def gram_diagonal(self, weights: Array) -> Floats:
        """Σ weights_i z_ij², for each column j."""

    @abstractmethod
    def squares_times(self, weights: Floats) -> Array:
        """Σ weights_j z_ij², for each row i."""

    @abstractmethod
    def gram(self, weights: Array, budget: Budget = UNLIMITED) -> Floats:
        """Zᵀ diag(weights) Z, whole. Rows whose weight is zero cost next to nothing."""

    @abstractmethod
    def take(self, rows: Ints) -> "Matrix":
        """A copy of some rows, in the storage that suits them."""

    @abstractmethod
    def take_columns(self, columns: Ints) -> "Matrix":
        """A copy of some columns of X, with the constant after them."""

    @abstractmethod
    def to_array(self, rows: Ints) -> Array:
        """Some rows of Z as a new dense array."""

    def enclose_times(self, thetas: Floats) -> Enclosure:
        """Z θ for each row of `thetas`, allowing for all rounding, that of the centring too."""
        return self.in_cache().enclose_times(thetas)

    def enclose_transpose_times(self, u: Array) -> Enclosure:
        """Zᵀu for each row of `u`, allowing for all rounding."""
        return self.in_cache().enclose_transpose_times(u)

    @abstractmethod
    def _part(self, run: slice) -> Self: ...

    def _runs(self, work: float) -> list[slice]:
        return row_chunks(self.n_rows, work, most=self.n_rows)

    def _sum_parts(self, term: Callable[[slice, Self], Floats], n_planes: int) -> Floats:
        """A few chunks each add up their own parts, so that few results are held at once."""
        parts = self.parts(n_planes)

        def chunk_total(chunk: slice) -> Floats:
            return reduce(np.add, (term(*part) for part in parts[chunk]))

        return reduce(np.add, self.workers.map(chunk_total, row_chunks(len(parts), np.inf)))


def evenly_spaced(n_rows: int) -> Ints:
    return np.arange(n_rows) if n_rows <= FEW_ROWS else (_GOLDEN_STEPS * n_rows).astype(np.intp)


# With u = ε/2, a value that passes through k roundings is off by at most k·u / (1 - k·u),
# relatively. This counts ε for each rounding. That is twice the need, and the spare half covers
# the second-order terms and the rounding of the bound itself.
def enclose_sum(value: Array, magnitude: Array, roundings: float | Ints, terms: int) -> Enclosure:
    """A sum of `terms` products, each rounded at most so often, whose sizes sum to `magnitude`."""
    magnitude *= 1 + (terms + 2) * EPSILON
    error = magnitude * (roundings * EPSILON)
    error += terms * UNDERFLOW
    return Enclosure(value, error, magnitude)
