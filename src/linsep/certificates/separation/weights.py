"""Exact weights that are worked out only when they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from linsep.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class DeferredWeights(Sequence[Fraction]):
    """The weights u, summing to `total`, for which the rows of a matrix Z have Σ u_i z_i = 0.

    Z is held as its non-zero `values` and their `places` (row, column). Before scaling, its last
    rows weigh what `estimate` says; the first ones, as many as there are `equations`, weigh what
    cancels those columns.
    """

    values: Floats
    places: Ints
    equations: Ints
    estimate: Floats
    total: int

    def rounded(self) -> tuple[float, ...]:
        return tuple((self.estimate * (self.total / self.estimate.sum())).tolist())

    @cached_property
    def _fractions(self) -> tuple[Fraction, ...]:
        from linsep.certificates.separation.balance import solve_weights

        points = sp.coo_array((self.values, tuple(self.places))).toarray()
        return solve_weights(points, self.equations, self.estimate, self.total)

    def __len__(self) -> int:
        return self.estimate.size

    def __getitem__(self, index: Any) -> Any:
        return self._fractions[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DeferredWeights):
            names = self.__dataclass_fields__
            return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)
        return self._fractions == other

    def __hash__(self) -> int:
        return hash(len(self))

    def __repr__(self) -> str:
        return f"<{len(self):,} exact weights>"
