"""Labelled rows, whatever file they came from."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from linsep.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class Rows:
    X: Any  # A polars frame of source columns, or a matrix of numbers.
    y: np.ndarray
    lines: Ints  # Each row's line in its file.
    weights: Floats | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def counts(self) -> Floats:
        """How much each row counts."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def classes(self) -> list[Any]:
        """Those that a fit would see: a row of weight 0 is no row."""
        return distinct(self.y[self.counts > 0])

    def counted(self) -> "Rows":
        return self if self.counts.all() else self.take(np.flatnonzero(self.counts))

    def take(self, rows: Ints) -> "Rows":
        parts = self.X, self.y, self.lines, self.weights, self.groups
        return Rows(*(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]


def distinct(labels: np.ndarray) -> list[Any]:
    """Sorted. Hashing text labels is many times quicker than NumPy's sort of them."""
    return sorted(set(labels.tolist()))


def positions(labels: np.ndarray, classes: list[Any]) -> Ints:
    """Each label's place in `classes`, which need not be sorted."""
    place = {label: position for position, label in enumerate(classes)}
    return np.fromiter(map(place.__getitem__, labels.tolist()), np.intp, len(labels))


def numbered(columns: Iterable[int], zero_based: bool | None) -> list[str]:
    """Columns that have no name go by the index that their file gives them."""
    return [f"feature {column + (not zero_based)}" for column in columns]
