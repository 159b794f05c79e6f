"""Coordinates in which floats see the rows well. No verdict depends on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from linsep.certificates.separation.facts import column_ranges
from linsep.certificates.separation.rows import SignedRows
from linsep.runtime.arrays import Features, Floats, Ints, Sparse
from linsep.solvers.separation.nearest import first_batch

# Medians of this many rows remove offsets and scales well enough.
SAMPLE = 128
# A weight this small beside the largest is rounding, and would only name a column for nothing.
NEGLIGIBLE = 1e-15
# Values are clipped here, so that their squares cannot overflow.
LARGEST = 1e150


class Points(NamedTuple):
    """Rows in a frame."""

    values: Features
    lengths: Floats  # Before each row was brought to length 1.
    columns: Ints  # Those of Z that `values` holds. The rows are 0 in all others.


@dataclass(frozen=True)
class Frame:
    """Each row as y ((x, 1) - centre) / scale, brought to length 1."""

    Z: SignedRows
    centre: Floats
    scale: Floats

    def points(self, rows: Ints) -> Points:
        """Some rows, dense."""
        columns = self._columns(rows)
        block = self.Z.block(rows, columns)
        block -= self.Z.signs[rows, None] * self.centre[columns]
        block /= self.scale[columns]
        np.clip(block, -LARGEST, LARGEST, out=block)
        lengths = _positive(np.linalg.norm(block, axis=1))
        block /= lengths[:, None]
        return Points(block, lengths, columns)

    def matrix(self) -> Points:
        """All the rows, sparse if Z is."""
        everything = np.arange(len(self.Z))
        columns = self._columns(everything)
        if not self.Z.sparse:
            blocks, lengths, _ = zip(*map(self.points, self.Z.chunks(everything)), strict=True)
            return Points(np.concatenate(blocks), np.concatenate(lengths), columns)
        shift = sp.csr_array(self.Z.signs[:, None]) @ sp.csr_array(self.centre[None])
        matrix: Sparse = (self.Z.matrix() - shift)[:, columns]
        matrix.data = np.clip(matrix.data / self.scale[columns][matrix.indices], -LARGEST, LARGEST)
        sizes = _positive(np.sqrt((matrix * matrix).sum(axis=1)))
        return Points(sp.csr_array(sp.diags_array(1 / sizes) @ matrix), sizes, columns)

    def plane(self, direction: Floats) -> Floats:
        """A plane of this frame, in the coordinates of the data."""
        largest = np.abs(direction).max()
        theta = np.where(np.abs(direction) > NEGLIGIBLE * largest, direction / largest, 0)
        theta /= self.scale
        theta[-1] -= theta @ self.centre
        return theta

    def _columns(self, rows: Ints) -> Ints:
        if not self.Z.sparse:
            return np.arange(self.Z.width)
        return np.union1d(self.Z.touched(rows), np.flatnonzero(self.centre))


def frame_of(Z: SignedRows) -> Frame:
    """Medians, since one far row would spoil a mean.

    A column that is mostly 0 has the median 0, so sparse rows stay sparse.
    """
    centre, scale = np.zeros((2, Z.width))
    sample, columns = Z.X[first_batch(Z.signs, SAMPLE)], np.arange(Z.width - 1)
    if Z.sparse:
        columns = np.flatnonzero(2 * np.bincount(sample.indices) > sample.shape[0])
        sample = sample[:, columns].toarray()
    if Z.constant:
        centre[columns] = np.sort(sample, axis=0)[len(sample) // 2]
    # The median of those distances from the centre that are not 0.
    distances = np.sort(np.abs(sample - centre[columns]), axis=0)
    middle = len(sample) - 1 - np.count_nonzero(distances, axis=0) // 2
    scale[columns] = distances[middle, np.arange(columns.size)]
    if not scale[:-1].all():
        scale[:-1] = np.where(scale[:-1] > 0, scale[:-1], _reach(Z, centre[:-1]))
    return Frame(Z, centre, np.minimum(_positive(scale), np.finfo(np.float64).max))


def _reach(Z: SignedRows, centre: Floats) -> Floats:
    """Each column's greatest distance from its centre."""
    low, high = column_ranges(Z.X)
    return np.maximum(high - centre, centre - low)


def _positive(sizes: np.ndarray) -> Floats:
    return np.where(sizes > 0, sizes, 1.0)
