"""Coordinates in which floats see the rows well. No verdict depends on them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from linsep.certificates.separation.rows import SignedRows
from linsep.runtime.arrays import Floats, Ints, Sparse
from linsep.solvers.separation.nearest import first_batch

# Medians of this many rows remove offsets and scales well enough.
SAMPLE = 128
# A weight this small beside the largest is rounding, and would only name a column for nothing.
NEGLIGIBLE = 1e-15
# Values are clipped here, so that their squares cannot overflow.
LARGEST = 1e150


@dataclass(frozen=True)
class Frame:
    """Each row as y ((x, 1) - centre) / scale, brought to length 1. Sparse rows are not centred."""

    Z: SignedRows
    centre: Floats
    scale: Floats

    def points(self, rows: Ints) -> tuple[Floats, Floats, Ints]:
        """Some rows, the lengths that they had, and the columns that they are given in."""
        columns = self.Z.touched(rows) if self.Z.sparse else np.arange(self.Z.width)
        block = self.Z.block(rows, columns)
        block -= self.Z.signs[rows, None] * self.centre[columns]
        block /= self.scale[columns]
        np.clip(block, -LARGEST, LARGEST, out=block)
        lengths = _positive(np.linalg.norm(block, axis=1))
        block /= lengths[:, None]
        return block, lengths, columns

    def matrix(self) -> tuple[Floats | Sparse, Floats, Ints]:
        """The same for all rows, and sparse if they are."""
        everything = np.arange(len(self.Z))
        if not self.Z.sparse:
            parts = [self.points(rows) for rows in self.Z.chunks(everything)]
            blocks, lengths, _ = zip(*parts, strict=True)
            return np.concatenate(blocks), np.concatenate(lengths), np.arange(self.Z.width)
        columns = self.Z.touched(everything)
        matrix: Sparse = self.Z.matrix()[:, columns]
        matrix.data = np.clip(matrix.data / self.scale[columns][matrix.indices], -LARGEST, LARGEST)
        sizes = _positive(np.sqrt((matrix * matrix).sum(axis=1)))
        return sp.csr_array(sp.diags_array(1 / sizes) @ matrix), sizes, columns

    def plane(self, direction: Floats) -> Floats:
        """A plane of this frame, in the coordinates of the data."""
        largest = np.abs(direction).max()
        theta = np.where(np.abs(direction) > NEGLIGIBLE * largest, direction / largest, 0)
        theta /= self.scale
        theta[-1] -= theta @ self.centre
        return theta


def frame_of(Z: SignedRows) -> Frame:
    """Medians, since one far row would spoil a mean."""
    centre, scale = np.zeros(Z.width), np.ones(Z.width)
    if Z.sparse:
        used = Z.X.data != 0
        columns, logs = Z.X.indices[used], np.log2(np.abs(Z.X.data[used]))
        counts = np.bincount(columns, minlength=Z.width)
        return Frame(Z, centre, np.exp2(np.bincount(columns, logs, Z.width) / _positive(counts)))
    sample = Z.X[first_batch(Z.signs, SAMPLE)].astype(np.float64)
    if Z.constant:
        centre[:-1] = np.sort(sample, axis=0)[len(sample) // 2]
    # The median of those distances from the centre that are not 0.
    distances = np.sort(np.abs(sample - centre[:-1]), axis=0)
    middle = len(sample) - 1 - np.count_nonzero(distances, axis=0) // 2
    scale[:-1] = distances[middle, np.arange(Z.width - 1)]
    flat = np.flatnonzero(scale == 0)
    if flat.size:
        ends = np.array([Z.X.min(axis=0)[flat], Z.X.max(axis=0)[flat]])
        scale[flat] = np.abs(ends - centre[flat]).max(axis=0)
    return Frame(Z, centre, np.minimum(_positive(scale), np.finfo(np.float64).max))


def _positive(sizes: np.ndarray) -> Floats:
    return np.where(sizes > 0, sizes, 1.0)
